/* Kernels that really are wrong or refused, on the device `opencl`. test_opencl.py runs this. */
#include "backend/gpu/gpu.h"
#include "support/testing.h"

#include <qmill/plan.h>

#include <string.h>

static char warnings[2048];

static void note_warning(const char *text, void *user) {
    (void)user;
    strncat(warnings, text, sizeof warnings - strlen(warnings) - 1);
}

/* IQ4_NL's blocks are laid out as Q4_0's are, and mean something else. */
static void spoil(const qm_device *device, const char *name) {
    for (size_t i = 0; i < device->table.count; i++) {
        if (strcmp(device->table.entries[i].name, name) == 0) {
            qm_gpu_kernel *kernel = (qm_gpu_kernel *)device->table.entries[i].code;
            kernel->recipes[QM_GPU_ANY_LAYOUT].type = QM_TYPE_IQ4_NL;
        }
    }
}

static qm_tensor upload(qm_device *device, qm_type type, size_t length, size_t rows,
                        const void *data, size_t bytes) {
    qm_buffer *buffer = NULL;
    assert_ok(qm_buffer_create(device, bytes, &buffer));
    assert_ok(qm_buffer_write(buffer, 0, data, bytes));
    return qm_tensor_view(buffer, 0, type, length, rows, 1);
}

/* OpenCL's driver, with the faults that a test asks for. */
static qm_gpu_driver faulty_driver;
static uint32_t most_groups;
static size_t largest_buffer;
static bool forgets_additions;

static qm_status launch_badly(void *context, void *queue, const qm_gpu_launch *launch, void *done) {
    qm_gpu_launch changed = *launch;
    changed.arguments.adds &= !forgets_additions;
    return launch->arguments.scales_at != 0 && launch->groups > most_groups
               ? QM_FAIL(QM_ERR_DEVICE, "too many work-groups")
               : qm_opencl_driver.launch(context, queue, &changed, done);
}

static qm_status allocate_little(void *context, size_t bytes, void **memory) {
    return bytes > largest_buffer ? QM_FAIL(QM_ERR_MEMORY, "too large a buffer")
                                  : qm_opencl_driver.allocate(context, bytes, memory);
}

/* A program that adds a product to sums. Every row of its weights is 32 threes. */
typedef struct layer {
    qm_device *device;
    qm_program *program;
    qm_tensor tensors[4];
} layer;

enum { WEIGHTS, X, PRODUCT, SUMS, ROWS = 400, TOKENS = 200 };

static layer make_layer(size_t tokens) {
    static uint8_t threes[ROWS][18];
    static float counting[TOKENS][32];
    static const float zeros[TOKENS][ROWS];
    for (size_t row = 0; row < ROWS; row++) {
        threes[row][1] = 0x3C; /* a scale of 1, and codes of 11 */
        memset(threes[row] + 2, 0xBB, 16);
    }
    for (size_t i = 0; i < TOKENS * 32; i++) {
        counting[i / 32][i % 32] = i % 32 == 31 ? 127 : (float)(i % 32); /* so, exact as bytes */
    }
    const qm_device_options options = {.size = sizeof options, .log = note_warning};
    layer made = {0};
    assert_ok(qm_device_open("opencl", &options, &made.device));
    faulty_driver = qm_opencl_driver;
    faulty_driver.launch = launch_badly;
    faulty_driver.allocate = allocate_little;
    qm_gpu_of(made.device)->driver = &faulty_driver;
    most_groups = UINT32_MAX;
    largest_buffer = SIZE_MAX;
    forgets_additions = false;
    warnings[0] = '\0';

    qm_tensor *t = made.tensors;
    t[WEIGHTS] = upload(made.device, QM_TYPE_Q4_0, 32, ROWS, threes, sizeof threes);
    t[X] = upload(made.device, QM_TYPE_F32, 32, tokens, counting, sizeof counting);
    t[PRODUCT] = upload(made.device, QM_TYPE_F32, ROWS, tokens, zeros, sizeof zeros);
    t[SUMS] = upload(made.device, QM_TYPE_F32, ROWS, tokens, zeros, sizeof zeros);
    const qm_op product = {sizeof product, QM_OP_MATMUL, &t[PRODUCT], {&t[WEIGHTS], &t[X]}};
    const qm_op add = {sizeof add, QM_OP_ADD, &t[SUMS], {&t[SUMS], &t[PRODUCT]}};
    assert_ok(qm_program_create(made.device, &made.program));
    assert_ok(qm_program_add(made.program, &product));
    assert_ok(qm_program_add(made.program, &add));
    return made;
}

/* The first run tests the kernels, and the others may fuse them. */
static void run_and_expect(layer *l, const char *warning) {
    for (size_t i = 0; i < 3; i++) {
        assert_ok(qm_program_run(l->program));
    }
    float sums[ROWS];
    assert_ok(qm_buffer_read(l->tensors[SUMS].buffer, 0, sums, sizeof sums));
    assert_float_equal(sums[ROWS - 1], 3 * 3 * (465 + 127), 0);
    assert_non_null(strstr(warnings, warning));
    assert_null(strstr(strstr(warnings, warning) + 1, warning));
    qm_program_release(l->program);
    for (size_t i = 0; i < QM_COUNT(l->tensors); i++) {
        qm_buffer_release(l->tensors[i].buffer);
    }
    qm_device_close(l->device);
}

static void a_wrong_product_gives_way_to_the_next_entry(void **state) {
    (void)state;
    layer l = make_layer(1);
    spoil(l.device, "opencl/matmul/q4_0/vector1");
    run_and_expect(&l, "opencl/matmul/q4_0/vector1 is disabled");
}

static void a_launch_that_is_refused_at_its_real_size_takes_the_next_entry(void **state) {
    (void)state;
    layer l = make_layer(1);
    most_groups = 40;
    run_and_expect(&l, "vector1 gives way to generic/matmul/q4_0/float");
}

static void a_product_that_gets_no_workspace_takes_an_entry_that_needs_none(void **state) {
    (void)state;
    layer l = make_layer(TOKENS);
    largest_buffer = TOKENS * 384 - 1;
    run_and_expect(&l, "tile32 gives way to generic/matmul/q4_0/float");
}

static void fusion_that_changes_a_result_is_given_up(void **state) {
    (void)state;
    layer l = make_layer(1);
    forgets_additions = true;
    run_and_expect(&l, "'fusion' is disabled");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrong_product_gives_way_to_the_next_entry),
        cmocka_unit_test(a_launch_that_is_refused_at_its_real_size_takes_the_next_entry),
        cmocka_unit_test(a_product_that_gets_no_workspace_takes_an_entry_that_needs_none),
        cmocka_unit_test(fusion_that_changes_a_result_is_given_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

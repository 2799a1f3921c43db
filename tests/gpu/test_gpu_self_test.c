/* A product that really is wrong, on the device `opencl`. test_opencl.py runs this. */
#include "backend/gpu/gpu.h"
#include "support/testing.h"

#include <qmill/op.h>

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

static qm_tensor upload(qm_device *device, qm_type type, size_t length, const void *data,
                        size_t bytes) {
    qm_buffer *buffer = NULL;
    assert_ok(qm_buffer_create(device, bytes, &buffer));
    assert_ok(qm_buffer_write(buffer, 0, data, bytes));
    return qm_tensor_view(buffer, 0, type, length, 1, 1);
}

static void a_wrong_product_gives_way_to_the_next_entry(void **state) {
    (void)state;
    const qm_device_options options = {.size = sizeof options, .log = note_warning};
    qm_device *device = NULL;
    assert_ok(qm_device_open("opencl", &options, &device));
    spoil(device, "opencl/matmul/q4_0/vector1");

    uint8_t threes[18] = {0x00, 0x3C}; /* a scale of 1, and codes of 11 */
    memset(threes + 2, 0xBB, 16);
    float counting[32];
    for (size_t i = 0; i < 32; i++) {
        counting[i] = (float)(i + 1);
    }
    float product = 0;
    const qm_tensor weights = upload(device, QM_TYPE_Q4_0, 32, threes, sizeof threes);
    const qm_tensor x = upload(device, QM_TYPE_F32, 32, counting, sizeof counting);
    const qm_tensor out = upload(device, QM_TYPE_F32, 1, &product, sizeof product);
    assert_ok(qm_op_run(device, &(qm_op){sizeof(qm_op), QM_OP_MATMUL, &out, {&weights, &x}}));
    assert_ok(qm_buffer_read(out.buffer, 0, &product, sizeof product));
    assert_float_equal(product, 3 * 528, 0);
    assert_non_null(strstr(warnings, "opencl/matmul/q4_0/vector1 is disabled"));

    qm_buffer_release(weights.buffer);
    qm_buffer_release(x.buffer);
    qm_buffer_release(out.buffer);
    qm_device_close(device);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_wrong_product_gives_way_to_the_next_entry)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

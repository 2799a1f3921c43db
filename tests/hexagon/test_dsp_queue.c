/* The DSP checks what it receives. These tests write to its queue themselves. */
#include "backend/hexagon/host/hexagon.h"
#include "base/random.h"
#include "support/testing.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PARCEL_BYTES = 64 << 10, DATA_BYTES = 32 << 10 };

typedef struct rig {
    qm_device *device;
    qm_hexagon *hexagon;
    qm_shared parcel;
    qm_shared data;
    qm_dsp_program *program;
    qm_dsp_step *step;
} rig;

static int set_up(void **state) {
    rig *r = *state = calloc(1, sizeof *r);
    assert_ok(qm_device_open("hexagon-sim", NULL, &r->device));
    r->hexagon = r->device->state;
    assert_ok(qm_shared_create(r->hexagon, PARCEL_BYTES, &r->parcel));
    assert_ok(qm_shared_create(r->hexagon, DATA_BYTES, &r->data));
    r->program = (qm_dsp_program *)r->parcel.memory;
    r->step = r->program->steps;
    return 0;
}

static int tear_down(void **state) {
    rig *r = *state;
    qm_shared_free(r->hexagon, &r->parcel);
    qm_shared_free(r->hexagon, &r->data);
    qm_device_close(r->device);
    free(r);
    return 0;
}

static qm_status ask(const rig *r, qm_dsp_request request) {
    qm_dsp_reply reply;
    assert_ok(qm_link_send(r->hexagon->link, &request));
    assert_ok(qm_link_receive(r->hexagon->link, 30000, &reply));
    return qm_fail((qm_status)reply.status, "%s", reply.error);
}

static qm_status define(const rig *r) {
    return ask(r, (qm_dsp_request){QM_DSP_DEFINE, r->parcel.handle, .slot = 1});
}

static qm_operand operand(uint64_t offset, qm_type type, size_t columns, size_t rows) {
    const qm_tensor view = qm_tensor_view(NULL, offset, type, columns, rows, 1);
    return qm_operand_of(&view);
}

/* A sound program of one product, with packed Q4_0 weights. Returns its list of handles. */
static uint32_t *write_product(const rig *r) {
    *r->program = (qm_dsp_program){.step_count = 1, .buffer_count = 1};
    *r->step = (qm_dsp_step){.op.kind = QM_OP_MATMUL};
    r->step->op.in[0] = operand(0, QM_TYPE_Q4_0, 64, 5);
    r->step->op.in[0].lanes = QM_HVX_LANES;
    r->step->op.in[1] = operand(8192, QM_TYPE_F32, 64, 2);
    r->step->op.out = operand(DATA_BYTES - 40, QM_TYPE_F32, 5, 2);
    uint32_t *handles = (uint32_t *)&r->step[1];
    handles[0] = r->data.handle;
    return handles;
}

static void requests_that_make_no_sense_are_refused(void **state) {
    const rig *r = *state;
    const uint32_t parcel = r->parcel.handle;
    assert_fails(ask(r, (qm_dsp_request){99}), QM_ERR_ARGUMENT, "no request 99");
    assert_fails(ask(r, (qm_dsp_request){QM_DSP_START, parcel}), QM_ERR_ARGUMENT, "once");
    assert_fails(ask(r, (qm_dsp_request){QM_DSP_RUN, .slot = 9}), QM_ERR_ARGUMENT, "no slot 9");
    assert_fails(ask(r, (qm_dsp_request){QM_DSP_RUN, .slot = 2}), QM_ERR_ARGUMENT, "no program");
    assert_fails(ask(r, (qm_dsp_request){QM_DSP_DEFINE, 77}), QM_ERR_MEMORY, "buffer 77");
    assert_fails(ask(r, (qm_dsp_request){QM_DSP_LOAD, parcel, UINT32_MAX}), QM_ERR_ARGUMENT, "fit");
}

static void programs_that_would_do_harm_are_refused(void **state) {
    rig *r = *state;
    qm_op_desc *op = &r->step->op;
    write_product(r);
    assert_ok(define(r));
    r->program->step_count = UINT32_MAX;
    assert_fails(define(r), QM_ERR_ARGUMENT, "does not fit");
    write_product(r)[0] = QM_DSP_BUFFERS;
    assert_fails(define(r), QM_ERR_MEMORY, "not given buffer");
    write_product(r);
    op->out.offset += 4;
    assert_fails(define(r), QM_ERR_ARGUMENT, "out takes 40 bytes");
    op->out.offset = UINT64_C(1) << 32; /* which is 0 as a size_t there */
    assert_fails(define(r), QM_ERR_ARGUMENT, "offset 4294967296");
    write_product(r);
    op->in[0].lanes = 8;
    assert_fails(define(r), QM_ERR_ARGUMENT, "not packed as");
    write_product(r);
    r->step->kernel = 1;
    assert_fails(define(r), QM_ERR_ARGUMENT, "not one for this op");
    const uint32_t task_entry = QM_DSP_ENTRIES - (QM_OP_KINDS - QM_OP_TASK);
    *r->step = (qm_dsp_step){.op.kind = QM_OP_TASK, .kernel = task_entry, .module = 1};
    assert_fails(define(r), QM_ERR_ARGUMENT, "no module 1");
}

static void a_program_goes_when_its_buffer_does(void **state) {
    rig *r = *state;
    const qm_dsp_request again = {QM_DSP_RUN, .slot = 1};
    write_product(r);
    assert_ok(define(r));
    assert_ok(ask(r, again));
    qm_shared_free(r->hexagon, &r->data);
    assert_fails(ask(r, again), QM_ERR_ARGUMENT, "no program");
}

static void mangled_programs_are_refused_or_run_safely(void **state) {
    static const uint32_t words[] = {0,  1,  2,   3,       8,       12,        31,
                                     32, 64, 256, 1 << 16, 1 << 30, INT32_MAX, UINT32_MAX};
    const rig *r = *state;
    const uint32_t word_count = (sizeof *r->program + sizeof *r->step) / sizeof(uint32_t) + 1;
    uint64_t random = 7;
    size_t refused = 0;
    for (int round = 0; round < 4000; round++) {
        write_product(r);
        for (int i = 0; i <= round % 3; i++) {
            const uint32_t at = qm_random_below(&random, round % 2 ? word_count : 80);
            ((uint32_t *)r->program)[at] = words[qm_random_below(&random, QM_COUNT(words))];
        }
        refused += define(r) != QM_OK;
    }
    assert_in_range(refused, 1000, 3900);
}

static void mangled_modules_are_refused_or_loaded_safely(void **state) {
    const rig *r = *state;
    static uint8_t object[PARCEL_BYTES - QM_DSP_ENTRY_BYTES];
    FILE *file = fopen(TASKS_PATH, "rb");
    assert_non_null(file);
    const uint32_t bytes = (uint32_t)fread(object, 1, sizeof object, file);
    fclose(file);
    memcpy(r->parcel.memory, "report_team", sizeof "report_team");
    uint8_t *sent = r->parcel.memory + QM_DSP_ENTRY_BYTES;
    uint64_t random = 7;
    size_t refused = 0;
    for (int round = 0; round < 500; round++) {
        memcpy(sent, object, bytes);
        for (int i = 0; i < 8; i++) {
            sent[qm_random_below(&random, bytes)] = (uint8_t)qm_random_next(&random);
        }
        const uint32_t length = round % 10 == 0 ? qm_random_below(&random, bytes) : bytes;
        refused += ask(r, (qm_dsp_request){QM_DSP_LOAD, r->parcel.handle, length}) != QM_OK;
    }
    assert_in_range(refused, 50, 490);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(requests_that_make_no_sense_are_refused, set_up, tear_down),
        cmocka_unit_test_setup_teardown(programs_that_would_do_harm_are_refused, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_program_goes_when_its_buffer_does, set_up, tear_down),
        cmocka_unit_test_setup_teardown(mangled_programs_are_refused_or_run_safely, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(mangled_modules_are_refused_or_loaded_safely, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

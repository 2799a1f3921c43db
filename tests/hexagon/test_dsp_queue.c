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
    assert_ok(qm_arenas_map(r->hexagon));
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
    r->hexagon->link.driver.flush(r->parcel.memory, PARCEL_BYTES);
    return qm_hexagon_call(r->hexagon, request, NULL, &(qm_dsp_reply){0});
}

static qm_status define(const rig *r) {
    return ask(r, (qm_dsp_request){QM_DSP_DEFINE, r->parcel.span, .slot = 1});
}

static qm_operand operand(uint64_t offset, qm_type type, size_t columns, size_t rows) {
    const qm_tensor view = qm_tensor_view(NULL, offset, type, columns, rows, 1);
    return qm_operand_of(&view);
}

/* A sound program of one product, with packed Q4_0 weights. Returns its list of spans. */
static qm_dsp_span *write_product(const rig *r) {
    *r->program = (qm_dsp_program){.step_count = 1, .buffer_count = 1};
    *r->step = (qm_dsp_step){.op.kind = QM_OP_MATMUL, .kernel = QM_HMX_FORMATS};
    r->step->op.in[0] = operand(0, QM_TYPE_Q4_0, 64, 5);
    r->step->op.in[0].lanes = QM_HVX_LANES;
    r->step->op.in[1] = operand(8192, QM_TYPE_F32, 64, 2);
    r->step->op.out = operand(DATA_BYTES - 40, QM_TYPE_F32, 5, 2);
    qm_dsp_span *spans = (qm_dsp_span *)&r->step[1];
    spans[0] = r->data.span;
    return spans;
}

static void requests_that_make_no_sense_are_refused(void **state) {
    const rig *r = *state;
    assert_fails(ask(r, (qm_dsp_request){99}), QM_ERR_ARGUMENT, "no request 99");
    assert_fails(ask(r, (qm_dsp_request){QM_DSP_START}), QM_ERR_ARGUMENT, "once");
    assert_fails(ask(r, (qm_dsp_request){QM_DSP_RUN, .slot = 9}), QM_ERR_ARGUMENT, "no slot 9");
    assert_fails(ask(r, (qm_dsp_request){QM_DSP_RUN, .slot = 2}), QM_ERR_ARGUMENT, "no program");
    assert_fails(ask(r, (qm_dsp_request){QM_DSP_DEFINE, {77}}), QM_ERR_MEMORY, "arena 77");
    const qm_dsp_span endless = {r->parcel.span.arena, QM_HVX_BYTES, UINT32_MAX};
    assert_fails(ask(r, (qm_dsp_request){QM_DSP_LOAD, endless}), QM_ERR_ARGUMENT, "fit");
}

static void programs_that_would_do_harm_are_refused(void **state) {
    rig *r = *state;
    qm_op_desc *op = &r->step->op;
    write_product(r);
    assert_ok(define(r));
    r->program->step_count = UINT32_MAX;
    assert_fails(define(r), QM_ERR_ARGUMENT, "does not fit");
    write_product(r)->arena = QM_DSP_ARENAS;
    assert_fails(define(r), QM_ERR_MEMORY, "not given arena");
    write_product(r)->offset += 4;
    assert_fails(define(r), QM_ERR_ARGUMENT, "not aligned");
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

static void a_program_goes_when_its_arena_does(void **state) {
    rig *r = *state;
    const qm_dsp_request again = {QM_DSP_RUN, .slot = 1};
    write_product(r);
    assert_ok(define(r));
    assert_ok(ask(r, again));
    assert_ok(ask(r, (qm_dsp_request){QM_DSP_UNMAP, r->data.span}));
    assert_fails(ask(r, again), QM_ERR_ARGUMENT, "no program");
}

/* Copies from the start of the data to their middle, and gives the byte there. */
static uint8_t copy_on_dsp(const rig *r, bool invalidates) {
    write_product(r);
    *r->step =
        (qm_dsp_step){.op.kind = QM_OP_COPY, .kernel = QM_DSP_ENTRIES - (QM_OP_KINDS - QM_OP_COPY)};
    r->step->op.in[0] = operand(0, QM_TYPE_F32, 8, 1);
    r->step->op.out = operand(DATA_BYTES / 2, QM_TYPE_F32, 8, 1);
    assert_ok(define(r));
    r->hexagon->link.driver.invalidate(r->data.memory + DATA_BYTES / 2, invalidates);
    return r->data.memory[DATA_BYTES / 2];
}

static void the_hosts_cache_gives_stale_data_without_upkeep(void **state) {
    const rig *r = *state;
    r->data.memory[0] = 7;
    assert_int_equal(copy_on_dsp(r, true), 0);
    r->hexagon->link.driver.flush(r->data.memory, 1);
    assert_int_equal(copy_on_dsp(r, false), 0);
    assert_int_equal(copy_on_dsp(r, true), 7);
}

static void memory_that_fastrpc_was_not_told_of_cannot_be_mapped(void **state) {
    const rig *r = *state;
    const qm_driver *driver = &r->hexagon->link.driver;
    void *memory = driver->allocate(QM_RPC_SYSTEM_HEAP, QM_RPC_CACHED, 1 << 20);
    const qm_dsp_request request = {
        QM_DSP_MAP, {0, 0, 1 << 20}, .descriptor = driver->descriptor_of(memory)};
    assert_fails(ask(r, request), QM_ERR_MEMORY, "no addresses");
    driver->free(memory);
}

static void mangled_programs_are_refused_or_run_safely(void **state) {
    static const uint32_t words[] = {0,  1,  2,   3,       8,       12,        31,
                                     32, 64, 256, 1 << 16, 1 << 30, INT32_MAX, UINT32_MAX};
    const rig *r = *state;
    const uint32_t word_count =
        (sizeof *r->program + sizeof *r->step + sizeof(qm_dsp_span)) / sizeof(uint32_t);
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
        qm_dsp_request request = {QM_DSP_LOAD, r->parcel.span};
        request.span.bytes = QM_DSP_ENTRY_BYTES + length;
        refused += ask(r, request) != QM_OK;
    }
    assert_in_range(refused, 50, 490);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(requests_that_make_no_sense_are_refused, set_up, tear_down),
        cmocka_unit_test_setup_teardown(programs_that_would_do_harm_are_refused, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_program_goes_when_its_arena_does, set_up, tear_down),
        cmocka_unit_test_setup_teardown(the_hosts_cache_gives_stale_data_without_upkeep, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(memory_that_fastrpc_was_not_told_of_cannot_be_mapped,
                                        set_up, tear_down),
        cmocka_unit_test_setup_teardown(mangled_programs_are_refused_or_run_safely, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(mangled_modules_are_refused_or_loaded_safely, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

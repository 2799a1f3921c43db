/* An op that writes two operands: its values, and that everything else knows of both. */
#include "op/op.h"
#include "runtime/program.h"
#include "support/testing.h"

enum { TAPS = 3, SEQUENCES = 2, TOKENS = 4 };

/* One channel. The taps are powers of ten, so an output's digits are the inputs that made it. */
static struct memory {
    float x[TOKENS];
    float taps[TAPS];
    float state[SEQUENCES][TAPS - 1];
    int32_t sequences[TOKENS];
    float out[TOKENS];
} memory;

static qm_device *device;
static qm_buffer *buffer;
static qm_tensor x, taps, state, sequences, out;
static const qm_op convolve = {
    sizeof(qm_op), QM_OP_CONVOLVE, &out, {&x, &taps, &state, &sequences}};

static int set_up(void **unused) {
    (void)unused;
    memory = (struct memory){{5, 6, 7, 8}, {100, 10, 1}, {{1, 2}, {3, 4}}, {0, 1, 0, 0}};
    assert_ok(qm_device_open(NULL, NULL, &device));
    assert_ok(qm_buffer_wrap(device, &memory, sizeof memory, &buffer));
    x = qm_tensor_view(buffer, offsetof(struct memory, x), QM_TYPE_F32, 1, TOKENS, 1);
    taps = qm_tensor_view(buffer, offsetof(struct memory, taps), QM_TYPE_F32, 1, TAPS, 1);
    state =
        qm_tensor_view(buffer, offsetof(struct memory, state), QM_TYPE_F32, 1, TAPS - 1, SEQUENCES);
    sequences =
        qm_tensor_view(buffer, offsetof(struct memory, sequences), QM_TYPE_I32, TOKENS, 1, 1);
    out = qm_tensor_view(buffer, offsetof(struct memory, out), QM_TYPE_F32, 1, TOKENS, 1);
    return 0;
}

static int tear_down(void **unused) {
    (void)unused;
    qm_buffer_release(buffer);
    qm_device_close(device);
    return 0;
}

static void each_sequence_carries_on_from_its_state(void **unused) {
    (void)unused;
    assert_ok(qm_op_run(device, &convolve));
    assert_memory_equal(memory.out, ((float[]){125, 346, 257, 578}), sizeof memory.out);
    assert_memory_equal(memory.state, ((float[]){7, 8, 4, 6}), sizeof memory.state);
    assert_ok(qm_op_run(device, &convolve));
    assert_memory_equal(memory.out, ((float[]){785, 466, 857, 578}), sizeof memory.out);
}

static void a_bad_sequence_leaves_the_state_alone(void **unused) {
    (void)unused;
    memory.sequences[3] = SEQUENCES;
    assert_fails(qm_op_run(device, &convolve), QM_ERR_ARGUMENT, "slot 2 is out of range");
    assert_memory_equal(memory.state, ((float[]){1, 2, 3, 4}), sizeof memory.state);
}

static void an_updated_input_is_checked_as_an_output_is(void **unused) {
    (void)unused;
    state.stride[2] = 0;
    assert_fails(qm_op_run(device, &convolve), QM_ERR_ARGUMENT, "the rows of state overlap");
    state = qm_tensor_view(buffer, x.offset, QM_TYPE_F32, 1, TAPS - 1, SEQUENCES);
    assert_fails(qm_op_run(device, &convolve), QM_ERR_ARGUMENT, "state overlaps x");
}

static bool conflicts_with_a_reader_of(const qm_tensor *read) {
    static float elsewhere[8];
    qm_tensor copy = *read;
    copy.offset = 0;
    qm_program *program = NULL;
    assert_ok(qm_buffer_wrap(device, elsewhere, sizeof elsewhere, &copy.buffer));
    assert_ok(qm_program_create(device, &program));
    assert_ok(qm_program_add(program, &convolve));
    assert_ok(qm_program_add(program, &(qm_op){sizeof(qm_op), QM_OP_COPY, &copy, {read}}));
    const bool conflict =
        qm_ops_conflict(&program->steps[0].op, &program->steps[1].op, program->bindings.regions);
    qm_program_release(program);
    qm_buffer_release(copy.buffer);
    return conflict;
}

static void whoever_reads_an_updated_input_depends_on_the_op(void **unused) {
    (void)unused;
    assert_true(conflicts_with_a_reader_of(&state));
    assert_false(conflicts_with_a_reader_of(&taps));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(each_sequence_carries_on_from_its_state, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_bad_sequence_leaves_the_state_alone, set_up, tear_down),
        cmocka_unit_test_setup_teardown(an_updated_input_is_checked_as_an_output_is, set_up,
                                        tear_down),
        cmocka_unit_test_setup_teardown(whoever_reads_an_updated_input_depends_on_the_op, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

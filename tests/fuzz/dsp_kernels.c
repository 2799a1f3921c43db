/* These compute nothing. They touch each piece of memory that the real ones are given, and insist
 * on its alignment, since HVX would round a misaligned address down. */
#include "dsp_kernels.h"

#include "backend/hexagon/dsp/dsp.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_CALLS = 4096, MOST_CALLS_AFTER_FAILURE = 1 << 20 };

static atomic_int calls;

void stand_in_reset(void) {
    atomic_store(&calls, 0);
}

qm_status stand_in_task(qm_worker *worker, const void *arguments) {
    (void)arguments;
    const int made = atomic_fetch_add(&calls, 1);
    if (made > MOST_CALLS + MOST_CALLS_AFTER_FAILURE) {
        abort();
    }
    if (made >= MOST_CALLS) {
        qm_team_fail(worker->team, qm_fail(QM_ERR_LIMIT, "the task has run often enough"));
    }
    return QM_OK;
}

static void read_ends(const void *memory, size_t bytes, size_t alignment) {
    const volatile uint8_t *first = memory;
    if ((uintptr_t)memory % alignment != 0) {
        abort();
    }
    (void)first[0];
    (void)first[bytes - 1];
}

static void quantize(const qm_activation_format *format, const float *x, size_t count,
                     uint8_t *activations) {
    read_ends(x, qm_round_up(count, format->block_size) * sizeof *x, sizeof *x);
    memset(activations, 0, qm_div_up(count, QM_HVX_CHUNK) * sizeof(qm_hvx_chunk));
}

static void multiply(const qm_kernel_call *call) {
    read_ends(call->weights, 1, 1);
    for (size_t t = 0; t < call->tokens; t++) {
        read_ends(call->x[t] + call->x_offset, sizeof(qm_hvx_chunk), _Alignof(qm_hvx_chunk));
        read_ends(call->sums + t * call->sums_per_token, QM_HVX_BYTES, QM_HVX_BYTES);
    }
}

void qm_hvx_add_functions(qm_matmul_code *code) {
    code->gemv = multiply;
    code->quantize = quantize;
}

void qm_hvx_find_vectors(qm_vector_code *code) {
    *code = qm_vectors_portable;
}

/* The port has no HMX, so no program reaches these kernels. */
void qm_hmx_add_functions(qm_matmul_code *code) {
    (void)code;
}

void qm_hmx_use_rooms(uint8_t *vtcm) { /* NOLINT(readability-non-const-parameter) */
    (void)vtcm;
}

qm_status qm_hmx_status(void) {
    return QM_OK;
}

qm_status qm_hmx_test_itself(void) {
    abort();
}

/* The loops of matmul.h, compiled for each format. */
#include "backend/hexagon/dsp/dsp.h"
#include "backend/hexagon/dsp/hvx/activations.h"
#include "backend/hexagon/dsp/hvx/matmul.h"

static void multiply_q4_0(const qm_kernel_call *call) {
    multiply(&qm_format_q4_0, call);
}

static void multiply_q4_1(const qm_kernel_call *call) {
    multiply(&qm_format_q4_1, call);
}

static void multiply_q5_0(const qm_kernel_call *call) {
    multiply(&qm_format_q5_0, call);
}

static void multiply_q5_1(const qm_kernel_call *call) {
    multiply(&qm_format_q5_1, call);
}

static void multiply_q8_0(const qm_kernel_call *call) {
    multiply(&qm_format_q8_0, call);
}

static void multiply_q2_k(const qm_kernel_call *call) {
    multiply(&qm_format_q2_k, call);
}

static void multiply_q3_k(const qm_kernel_call *call) {
    multiply(&qm_format_q3_k, call);
}

static void multiply_q4_k(const qm_kernel_call *call) {
    multiply(&qm_format_q4_k, call);
}

static void multiply_q5_k(const qm_kernel_call *call) {
    multiply(&qm_format_q5_k, call);
}

static void multiply_q6_k(const qm_kernel_call *call) {
    multiply(&qm_format_q6_k, call);
}

static void multiply_iq4_nl(const qm_kernel_call *call) {
    multiply(&qm_format_iq4_nl, call);
}

static void multiply_iq4_xs(const qm_kernel_call *call) {
    multiply(&qm_format_iq4_xs, call);
}

static void multiply_mxfp4(const qm_kernel_call *call) {
    multiply(&qm_format_mxfp4, call);
}

static void multiply_nvfp4(const qm_kernel_call *call) {
    multiply(&qm_format_nvfp4, call);
}

static void multiply_tq3_1s(const qm_kernel_call *call) {
    multiply(&qm_format_tq3_1s, call);
}

static void multiply_tq4_1s(const qm_kernel_call *call) {
    multiply(&qm_format_tq4_1s, call);
}

static void multiply_tq1_0(const qm_kernel_call *call) {
    multiply(&qm_format_tq1_0, call);
}

static void multiply_tq2_0(const qm_kernel_call *call) {
    multiply(&qm_format_tq2_0, call);
}

static void multiply_iq1_s(const qm_kernel_call *call) {
    multiply(&qm_format_iq1_s, call);
}

static void multiply_iq1_m(const qm_kernel_call *call) {
    multiply(&qm_format_iq1_m, call);
}

static void multiply_iq2_xxs(const qm_kernel_call *call) {
    multiply(&qm_format_iq2_xxs, call);
}

static void multiply_iq2_xs(const qm_kernel_call *call) {
    multiply(&qm_format_iq2_xs, call);
}

static void multiply_iq2_s(const qm_kernel_call *call) {
    multiply(&qm_format_iq2_s, call);
}

static void multiply_iq3_xxs(const qm_kernel_call *call) {
    multiply(&qm_format_iq3_xxs, call);
}

static void multiply_iq3_s(const qm_kernel_call *call) {
    multiply(&qm_format_iq3_s, call);
}

void qm_hvx_add_functions(qm_matmul_code *code) {
    static void (*const kernels[])(const qm_kernel_call *) = {
        [QM_TYPE_Q4_0] = multiply_q4_0,       [QM_TYPE_Q4_1] = multiply_q4_1,
        [QM_TYPE_Q5_0] = multiply_q5_0,       [QM_TYPE_Q5_1] = multiply_q5_1,
        [QM_TYPE_Q8_0] = multiply_q8_0,       [QM_TYPE_Q2_K] = multiply_q2_k,
        [QM_TYPE_Q3_K] = multiply_q3_k,       [QM_TYPE_Q4_K] = multiply_q4_k,
        [QM_TYPE_Q5_K] = multiply_q5_k,       [QM_TYPE_Q6_K] = multiply_q6_k,
        [QM_TYPE_IQ4_NL] = multiply_iq4_nl,   [QM_TYPE_IQ4_XS] = multiply_iq4_xs,
        [QM_TYPE_MXFP4] = multiply_mxfp4,     [QM_TYPE_NVFP4] = multiply_nvfp4,
        [QM_TYPE_TQ3_1S] = multiply_tq3_1s,   [QM_TYPE_TQ4_1S] = multiply_tq4_1s,
        [QM_TYPE_TQ1_0] = multiply_tq1_0,     [QM_TYPE_TQ2_0] = multiply_tq2_0,
        [QM_TYPE_IQ1_S] = multiply_iq1_s,     [QM_TYPE_IQ1_M] = multiply_iq1_m,
        [QM_TYPE_IQ2_XXS] = multiply_iq2_xxs, [QM_TYPE_IQ2_XS] = multiply_iq2_xs,
        [QM_TYPE_IQ2_S] = multiply_iq2_s,     [QM_TYPE_IQ3_XXS] = multiply_iq3_xxs,
        [QM_TYPE_IQ3_S] = multiply_iq3_s,
    };
    code->gemv = kernels[code->type];
    code->quantize = qm_hvx_quantize;
}

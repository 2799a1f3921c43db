#include "backend/cpu/kernels/set.h"

extern const qm_matmul_code FOR_THIS_ISA(qm_f32);
extern const qm_matmul_code FOR_THIS_ISA(qm_f16);
extern const qm_matmul_code FOR_THIS_ISA(qm_bf16);
extern const qm_matmul_code FOR_THIS_ISA(qm_q4_0);
extern const qm_matmul_code FOR_THIS_ISA(qm_q4_1);
extern const qm_matmul_code FOR_THIS_ISA(qm_q5_0);
extern const qm_matmul_code FOR_THIS_ISA(qm_q5_1);
extern const qm_matmul_code FOR_THIS_ISA(qm_q8_0);
extern const qm_matmul_code FOR_THIS_ISA(qm_q2_k);
extern const qm_matmul_code FOR_THIS_ISA(qm_q3_k);
extern const qm_matmul_code FOR_THIS_ISA(qm_q4_k);
extern const qm_matmul_code FOR_THIS_ISA(qm_q5_k);
extern const qm_matmul_code FOR_THIS_ISA(qm_q6_k);
extern const qm_matmul_code FOR_THIS_ISA(qm_iq4_nl);
extern const qm_matmul_code FOR_THIS_ISA(qm_iq4_xs);
extern const qm_matmul_code FOR_THIS_ISA(qm_mxfp4);
extern const qm_matmul_code FOR_THIS_ISA(qm_tq3_1s);
extern const qm_matmul_code FOR_THIS_ISA(qm_tq4_1s);
extern const qm_matmul_code FOR_THIS_ISA(qm_tq2_0);
extern const qm_matmul_code FOR_THIS_ISA(qm_tq1_0);
extern const qm_matmul_code FOR_THIS_ISA(qm_nvfp4);
extern const qm_matmul_code FOR_THIS_ISA(qm_iq1_s);
extern const qm_matmul_code FOR_THIS_ISA(qm_iq1_m);
extern const qm_matmul_code FOR_THIS_ISA(qm_iq2_xxs);
extern const qm_matmul_code FOR_THIS_ISA(qm_iq2_xs);
extern const qm_matmul_code FOR_THIS_ISA(qm_iq2_s);
extern const qm_matmul_code FOR_THIS_ISA(qm_iq3_xxs);
extern const qm_matmul_code FOR_THIS_ISA(qm_iq3_s);

static const qm_matmul_code *const matmuls[] = {
    &FOR_THIS_ISA(qm_f32),
    &FOR_THIS_ISA(qm_f16),
    &FOR_THIS_ISA(qm_bf16),
    &FOR_THIS_ISA(qm_q4_0),
    &FOR_THIS_ISA(qm_q4_1),
    &FOR_THIS_ISA(qm_q5_0),
    &FOR_THIS_ISA(qm_q5_1),
    &FOR_THIS_ISA(qm_q8_0),
    &FOR_THIS_ISA(qm_q2_k),
    &FOR_THIS_ISA(qm_q3_k),
    &FOR_THIS_ISA(qm_q4_k),
    &FOR_THIS_ISA(qm_q5_k),
    &FOR_THIS_ISA(qm_q6_k),
    &FOR_THIS_ISA(qm_iq4_nl),
    &FOR_THIS_ISA(qm_iq4_xs),
    &FOR_THIS_ISA(qm_mxfp4),
    &FOR_THIS_ISA(qm_tq3_1s),
    &FOR_THIS_ISA(qm_tq4_1s),
    &FOR_THIS_ISA(qm_tq2_0),
    &FOR_THIS_ISA(qm_tq1_0),
    &FOR_THIS_ISA(qm_nvfp4),
    &FOR_THIS_ISA(qm_iq1_s),
    &FOR_THIS_ISA(qm_iq1_m),
    &FOR_THIS_ISA(qm_iq2_xxs),
    &FOR_THIS_ISA(qm_iq2_xs),
    &FOR_THIS_ISA(qm_iq2_s),
    &FOR_THIS_ISA(qm_iq3_xxs),
    &FOR_THIS_ISA(qm_iq3_s),
    NULL,
};

const qm_kernel_set FOR_THIS_ISA(qm_kernels) = {
    .matmuls = matmuls,
    .vectors = &FOR_THIS_ISA(qm_vectors),
    .peaks = &FOR_THIS_ISA(qm_peaks),
};

#include "backend/cpu/kernels/set.h"

/* cmake/cpu_formats.cmake lists the files in formats/. */
extern const qm_matmul_code *const FOR_THIS_ISA(qm_matmuls)[];

const qm_kernel_set FOR_THIS_ISA(qm_kernels) = {
    .matmuls = FOR_THIS_ISA(qm_matmuls),
    .vectors = &FOR_THIS_ISA(qm_vectors),
    .peaks = &FOR_THIS_ISA(qm_peaks),
};

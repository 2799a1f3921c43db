/* The kernels that one compilation of kernels/ gives, for one instruction set. */
#ifndef QM_BACKEND_CPU_KERNEL_SET_H
#define QM_BACKEND_CPU_KERNEL_SET_H

#include "stage/matmul_code.h"
#include "stage/vector_code.h"

/* Loops that measure what a core can do. Their results only keep the work from being dropped. */
typedef struct qm_peak_code {
    uint32_t integer_multiply_adds; /* in one round */
    uint32_t float_multiply_adds;
    uint32_t (*integer)(uint64_t rounds);
    uint32_t (*floating)(uint64_t rounds);
    uint32_t (*read)(const uint8_t *memory, size_t bytes); /* a multiple of 4096 */
} qm_peak_code;

typedef struct qm_kernel_set {
    const qm_matmul_code *const *matmuls; /* ends with NULL */
    const qm_vector_code *vectors;
    const qm_peak_code *peaks;
} qm_kernel_set;

/* The best set that a CPU device uses. */
const qm_kernel_set *qm_cpu_kernel_set(const qm_device *device);

#endif

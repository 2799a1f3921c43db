/* The instruction sets that this CPU and its operating system can run. */
#ifndef QM_BASE_CPU_FEATURES_H
#define QM_BASE_CPU_FEATURES_H

#include <stddef.h>
#include <stdint.h>

enum {
    QM_CPU_AVX2 = 1 << 0, /* with FMA and F16C */
    QM_CPU_AVX_VNNI = 1 << 1,
    QM_CPU_AVX512 = 1 << 2, /* F, BW, DQ and VL */
    QM_CPU_AVX512_VNNI = 1 << 3,
    QM_CPU_AMX = 1 << 4, /* for bytes, with AVX-512 VNNI */
    QM_CPU_NEON_DOTPROD = 1 << 5,
    QM_CPU_NEON_I8MM = 1 << 6,
};

uint32_t qm_cpu_features(void);

enum { QM_CPU_NAME_BYTES = 49 };

void qm_cpu_name(char name[QM_CPU_NAME_BYTES]);

#endif

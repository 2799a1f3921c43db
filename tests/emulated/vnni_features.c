/* Takes the place of the library's own file at link time. */
#include "base/cpu_features.h"

#include <stdio.h>

uint32_t qm_cpu_features(void) {
    return QM_CPU_AVX2 | QM_CPU_AVX_VNNI | QM_CPU_AVX512_VNNI | QM_CPU_AMX;
}

void qm_cpu_name(char name[QM_CPU_NAME_BYTES]) {
    snprintf(name, QM_CPU_NAME_BYTES, "a model of VNNI");
}

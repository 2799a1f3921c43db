#include "compiler/target.h"

#include "base/common.h"
#include "base/cpu_features.h"

#include <string.h>

enum { SCRATCH = 256 << 10 };

/* The CPUs come first, from the best to the one that runs anywhere. */
static const ir_target targets[] = {
#if defined(__x86_64__)
    {"avx512", 16, SCRATCH, QM_CPU_AVX2 | QM_CPU_AVX512_VNNI,
     .flags = {"-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mfma", "-mf16c"}},
    {"avx2", 8, SCRATCH, QM_CPU_AVX2, .flags = {"-mavx2", "-mfma", "-mf16c"}},
#endif
    {"portable", 4, SCRATCH},

    /* QEMU runs no HVX float, and -mhvx=v66 keeps the compiler from making any. */
    {"hexagon-sim", 32, SCRATCH, .dsp = true, .scalar_floats = true,
     .flags = {"-mv73", "-mhvx=v66"}},
    {"hexagon-v73", 32, SCRATCH, .dsp = true, .flags = {"-mv73", "-mhvx", "-mhvx-qfloat"}},
    {"hexagon-v75", 32, SCRATCH, .dsp = true, .flags = {"-mv75", "-mhvx", "-mhvx-qfloat"}},
    {"hexagon-v79", 32, SCRATCH, .dsp = true, .flags = {"-mv79", "-mhvx", "-mhvx-qfloat"}},
};

static const ir_target *best_with(uint32_t features) {
    const ir_target *target = targets;
    while ((target->cpu_features & ~features) != 0) {
        target++;
    }
    return target;
}

const ir_target *ir_target_for_isa(const char *isa) {
    if (strcmp(isa, "portable") == 0) {
        return best_with(0);
    }
    const bool has_256_bits = strcmp(isa, "avx2") == 0 || strcmp(isa, "avx-vnni") == 0;
    return best_with(has_256_bits ? QM_CPU_AVX2 : qm_cpu_features());
}

qm_status ir_find_target(const char *name, const ir_target **target) {
    char known[128] = "host";
    *target = strcmp(name, "host") == 0 ? best_with(qm_cpu_features()) : NULL;
    for (size_t i = 0; i < QM_COUNT(targets); i++) {
        *target = strcmp(name, targets[i].name) == 0 ? &targets[i] : *target;
        strncat(known, ", ", sizeof known - strlen(known) - 1);
        strncat(known, targets[i].name, sizeof known - strlen(known) - 1);
    }
    if (*target == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "there is no target '%s'; there are %s", name, known);
    }
    return QM_OK;
}

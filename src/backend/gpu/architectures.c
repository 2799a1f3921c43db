#include "backend/gpu/architectures.h"

#include <stdio.h>
#include <string.h>

/* A shape is {threads, rows, tokens, step_pieces, crew_rows, crew_tokens, resident_groups}. */

/* Few registers and little local memory, for hardware on which nobody has measured anything. */
static const qm_gpu_product conservative[] = {
    {"tile32", QM_GPU_GEMM, 8, {128, 64, 32, 4, 16, 32}},
    {"vector4", QM_GPU_GEMV, 2, {128, 8, 4, 1, .resident_groups = 4}},
    {"vector1", QM_GPU_GEMV, 0, {128, 8, 1, 2}},
    {0},
};

static const qm_gpu_arch architectures[] = {
    {"opencl", 32, 32 << 10, 8, conservative},  {"sm_80", 32, 48 << 10, 8, conservative},
    {"sm_90", 32, 48 << 10, 8, conservative},   {"gfx90a", 64, 64 << 10, 8, conservative},
    {"gfx1030", 32, 64 << 10, 8, conservative}, {"gfx1100", 32, 64 << 10, 8, conservative},
    {"gfx1201", 32, 64 << 10, 8, conservative}, {"xe", 16, 64 << 10, 8, conservative},
};

const qm_gpu_arch *qm_gpu_arch_at(size_t index) {
    return index < QM_COUNT(architectures) ? &architectures[index] : NULL;
}

static const qm_gpu_arch *find(const char *name) {
    for (size_t i = 0; i < QM_COUNT(architectures); i++) {
        if (strcmp(architectures[i].name, name) == 0) {
            return &architectures[i];
        }
    }
    return NULL;
}

qm_status qm_gpu_arch_named(const char *name, const qm_gpu_arch **arch) {
    *arch = find(name);
    if (*arch != NULL) {
        return QM_OK;
    }
    char names[128];
    size_t length = 0;
    for (size_t i = 0; i < QM_COUNT(architectures) && length < sizeof names; i++) {
        length += (size_t)snprintf(names + length, sizeof names - length, "%s%s", i ? ", " : "",
                                   architectures[i].name);
    }
    return QM_FAIL(QM_ERR_ARGUMENT, "there is no table for '%s', only for %s", name, names);
}

const qm_gpu_arch *qm_gpu_arch_for(const char *hardware) {
    static const char *const relatives[][2] = {
        {"sm_", "sm_80"},     {"gfx9", "gfx90a"},   {"gfx10", "gfx1030"},
        {"gfx11", "gfx1100"}, {"gfx12", "gfx1201"},
    };
    const qm_gpu_arch *arch = find(hardware);
    for (size_t i = 0; arch == NULL && i < QM_COUNT(relatives); i++) {
        if (strncmp(hardware, relatives[i][0], strlen(relatives[i][0])) == 0) {
            arch = find(relatives[i][1]);
        }
    }
    return arch ? arch : &architectures[0];
}

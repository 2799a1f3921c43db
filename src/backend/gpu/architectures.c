#include "backend/gpu/architectures.h"

#include <stdio.h>
#include <string.h>

/* The tiles follow from each family's registers and local memory: nobody has timed them. A shape is
 * {threads, rows, tokens, step_pieces, crew_rows, crew_tokens, resident_groups}. */

/* For hardware of which nothing is known. */
static const qm_gpu_tile modest_products[] = {{8, {128, 64, 32, 4, 16, 32}}, {0}};

/* A thread has 128 registers of Xe's. */
static const qm_gpu_tile xe_products[] = {
    {33, {256, 64, 64, 4, 16, 32}},
    {8, {128, 64, 32, 4, 16, 32}},
    {0},
};

/* Plain fragments are large, so 32 sums fill a thread's registers. */
static const qm_gpu_tile dot_products[] = {
    {33, {256, 128, 64, 4, 32, 32, 1}},
    {8, {128, 64, 32, 4, 16, 32, 2}},
    {0},
};

static const qm_gpu_tile ampere_products[] = {
    {65, {256, 128, 128, 4, 64, 32, 1}},
    {8, {128, 64, 32, 4, 16, 32, 3}},
    {0},
};

static const qm_gpu_tile hopper_products[] = {
    {65, {256, 128, 128, 4, 64, 32, 1}},
    {8, {128, 128, 32, 4, 32, 32, 2}},
    {0},
};

static const qm_gpu_tile cdna_products[] = {
    {65, {256, 128, 128, 4, 64, 64, 1}},
    {8, {128, 64, 32, 4, 32, 32, 2}},
    {0},
};

/* A lane of RDNA 3 holds twice the words of a fragment that one of RDNA 4 does. */
static const qm_gpu_tile rdna3_products[] = {
    {33, {256, 128, 64, 4, 16, 64, 2}},
    {8, {128, 64, 32, 4, 16, 32, 4}},
    {0},
};

static const qm_gpu_tile rdna4_products[] = {
    {33, {256, 128, 64, 4, 32, 32, 2}},
    {8, {128, 64, 32, 4, 16, 32, 4}},
    {0},
};

/* Here the rows are positions, the tokens are queries, and the pieces make the longest head. */
static const qm_gpu_tile nvidia_attention[] = {
    {512, {128, 64, 64, 2, .resident_groups = 2}},
    {512, {128, 32, 64, 4, .resident_groups = 1}},
    {512, {128, 16, 64, 8, .resident_groups = 1}},
    {0},
};

static const qm_gpu_tile cdna_attention[] = {
    {512, {256, 64, 64, 2}},
    {512, {256, 32, 64, 4}},
    {512, {128, 16, 32, 8}},
    {0},
};

static const qm_gpu_tile rdna_attention[] = {{512, {128, 32, 64, 2}}, {512, {128, 32, 64, 4}}, {0}};

static const qm_gpu_arch architectures[] = {
    {"opencl", QM_GPU_NO_UNIT, 32, 32 << 10, 256, modest_products},
    {"sm_61", QM_GPU_NO_UNIT, 32, 48 << 10, 512, dot_products},
    {"sm_80", QM_GPU_MMA, 32, 99 << 10, 1024, ampere_products, nvidia_attention},
    {"sm_90", QM_GPU_MMA, 32, 227 << 10, 2048, hopper_products, nvidia_attention},
    {"gfx90a", QM_GPU_CDNA, 64, 64 << 10, 1024, cdna_products, cdna_attention},
    {"gfx1030", QM_GPU_NO_UNIT, 32, 64 << 10, 512, dot_products},
    {"gfx1100", QM_GPU_RDNA3, 32, 64 << 10, 512, rdna3_products, rdna_attention},
    {"gfx1201", QM_GPU_RDNA4, 32, 64 << 10, 512, rdna4_products, rdna_attention},
    {"xe", QM_GPU_NO_UNIT, 16, 64 << 10, 512, xe_products},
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
        {"sm_5", "sm_61"},     {"sm_6", "sm_61"},   {"sm_7", "sm_61"},   {"sm_10", "sm_90"},
        {"sm_", "sm_80"},      {"gfx94", "gfx90a"}, {"gfx95", "gfx90a"}, {"gfx11", "gfx1100"},
        {"gfx120", "gfx1201"}, {"gfx", "gfx1030"},
    };
    const qm_gpu_arch *arch = find(hardware);
    for (size_t i = 0; arch == NULL && i < QM_COUNT(relatives); i++) {
        if (strncmp(hardware, relatives[i][0], strlen(relatives[i][0])) == 0) {
            arch = find(relatives[i][1]);
        }
    }
    return arch ? arch : &architectures[0];
}

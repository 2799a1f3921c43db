/* The CPU's kernel table: every compiled instruction set, best first, then the generic kernel. */
#include "backend/cpu/cpu.h"
#include "backend/cpu/kernel_set.h"
#include "op/def.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

extern const qm_kernel_set qm_kernels_portable;
extern const qm_kernel_set qm_kernels_avx2;
extern const qm_kernel_set qm_kernels_avx_vnni;
extern const qm_kernel_set qm_kernels_avx512;
extern const qm_kernel_set qm_kernels_avx512_vnni;
extern const qm_kernel_set qm_kernels_amx;
extern const qm_kernel_set qm_kernels_neon_dotprod;
extern const qm_kernel_set qm_kernels_neon_i8mm;

typedef struct level {
    const char *name;
    uint32_t features;
    const qm_kernel_set *kernels;
} level;

static const level levels[] = {
#if defined(QM_HAVE_AMX)
    {"amx", QM_CPU_AMX, &qm_kernels_amx},
#endif
#if defined(QM_HAVE_AVX512_VNNI)
    {"avx512-vnni", QM_CPU_AVX512_VNNI, &qm_kernels_avx512_vnni},
#endif
#if defined(QM_HAVE_AVX_VNNI)
    {"avx-vnni", QM_CPU_AVX_VNNI, &qm_kernels_avx_vnni},
#endif
#if defined(QM_HAVE_AVX512)
    {"avx512", QM_CPU_AVX512, &qm_kernels_avx512},
#endif
#if defined(QM_HAVE_AVX2)
    {"avx2", QM_CPU_AVX2, &qm_kernels_avx2},
#endif
#if defined(QM_HAVE_NEON_I8MM)
    {"neon-i8mm", QM_CPU_NEON_DOTPROD | QM_CPU_NEON_I8MM, &qm_kernels_neon_i8mm},
#endif
#if defined(QM_HAVE_NEON_DOTPROD)
    {"neon-dotprod", QM_CPU_NEON_DOTPROD, &qm_kernels_neon_dotprod},
#endif
    {"portable", 0, &qm_kernels_portable},
};

enum { LEVELS = QM_COUNT(levels) };

static qm_status add_matmul_entry(qm_table *table, const char *isa, qm_kernel entry,
                                  const char *variant) {
    snprintf(entry.name, sizeof entry.name, "%s/%s/%s/%s", isa, qm_op_name(entry.op),
             qm_type_name(entry.type), variant);
    return qm_table_add(table, &entry);
}

static qm_status add_matmul_entries(qm_table *table, const char *isa, qm_kernel entry,
                                    const qm_matmul_code *code) {
    entry.type = code->type;
    entry.lanes = code->lanes;
    entry.activations = code->activations;
    entry.code = code;
    qm_kernel gemv = entry;
    gemv.schedule = &qm_gemv_schedule;
    qm_kernel gemm = entry;
    gemm.schedule = &qm_gemm_schedule;
    gemm.least_tokens = code->gemm.least_tokens;
    gemm.is_tuned = !entry.slow;
    static const qm_op_kind ops[] = {QM_OP_MATMUL, QM_OP_MATMUL_ID};
    for (size_t i = 0; i < QM_COUNT(ops); i++) {
        gemm.op = gemv.op = ops[i];
        QM_TRY(add_matmul_entry(table, isa, gemm, "gemm"));
        QM_TRY(add_matmul_entry(table, isa, gemv, "gemv"));
    }
    return QM_OK;
}

/* `entry` has what all the entries of the level share. */
static qm_status add_level(qm_table *table, const level *isa, qm_kernel entry) {
    for (const qm_matmul_code *const *code = isa->kernels->matmuls; *code != NULL; code++) {
        QM_TRY(add_matmul_entries(table, isa->name, entry, *code));
    }
    entry.type = QM_EVERY_TYPE;
    entry.lanes = QM_EVERY_LAYOUT;
    entry.code = isa->kernels->vectors;
    for (uint32_t kind = 0; kind < QM_OP_KINDS; kind++) {
        entry.op = kind;
        entry.schedule = qm_vector_schedule_of(kind);
        snprintf(entry.name, sizeof entry.name, "%s/%s", isa->name, qm_op_name(kind));
        QM_TRY(entry.schedule ? qm_table_add(table, &entry) : QM_OK);
    }
    return QM_OK;
}

/* An op that has no kernel gets a generic entry. So does one whose definition checks its indices,
 * which can therefore run as its reference when its kernels are skipped. */
static qm_status add_generic_entries(qm_table *table) {
    const qm_kernel task = {.name = "user/task", .op = QM_OP_TASK, .type = QM_EVERY_TYPE};
    qm_kernel entry = {.type = QM_EVERY_TYPE, .lanes = QM_EVERY_LAYOUT, .slow = true};
    for (uint32_t kind = 0; kind < QM_OP_KINDS; kind++) {
        const bool has_kernel = kind == QM_OP_TASK || qm_vector_schedule_of(kind) != NULL;
        if (has_kernel && qm_op_defs[kind]->check_indices == NULL) {
            continue;
        }
        entry.op = kind;
        entry.schedule = qm_op_is_matmul(kind) ? &qm_dequantizing_schedule : &qm_reference_schedule;
        snprintf(entry.name, sizeof entry.name, "generic/%s", qm_op_name(kind));
        QM_TRY(qm_table_add(table, &entry));
    }
    return qm_table_add(table, &task);
}

static bool can_run(const level *isa, uint32_t features) {
    return (isa->features & features) == isa->features;
}

/* The names of the levels that run with these features, lowest first. */
static void list_levels(uint32_t features, char *text, size_t size) {
    size_t length = 0;
    for (size_t i = LEVELS; i-- > 0;) {
        if (can_run(&levels[i], features)) {
            length += (size_t)snprintf(text + length, size - length, "%s%s", length ? " " : "",
                                       levels[i].name);
        }
    }
}

static qm_status find_level(const char *name, size_t *index) {
    for (*index = 0; *index < LEVELS; ++*index) {
        if (name == NULL || strcasecmp(name, levels[*index].name) == 0) {
            return QM_OK;
        }
    }
    char known[64];
    list_levels(UINT32_MAX, known, sizeof known);
    return QM_FAIL(
        QM_ERR_ARGUMENT,
        "unknown instruction set '%s' in QMILL_ISA or the device's options; this build has: %s",
        name, known);
}

qm_status qm_cpu_make_table(qm_device *device) {
    qm_cpu *cpu = device->state;
    const uint32_t features = qm_cpu_features();
    list_levels(features, cpu->features, sizeof cpu->features);
    device->info.features = cpu->features;

    size_t cap = 0;
    QM_TRY(find_level(device->options.isa, &cap));
    for (size_t i = 0; i < LEVELS; i++) {
        qm_kernel entry = {0};
        if (!can_run(&levels[i], features)) {
            entry.unusable = "this CPU lacks its instruction set";
        } else if (i < cap) {
            entry.unusable = "its instruction set is above the cap";
        } else if (device->info.isa == NULL) {
            device->info.isa = levels[i].name;
        } else {
            entry.slow = true;
        }
        entry.for_other_cpus = entry.unusable != NULL;
        QM_TRY(add_level(&device->table, &levels[i], entry));
    }
    return add_generic_entries(&device->table);
}

const qm_kernel_set *qm_cpu_kernel_set(const qm_device *device) {
    size_t index = 0;
    return find_level(device->info.isa, &index) == QM_OK ? levels[index].kernels : NULL;
}

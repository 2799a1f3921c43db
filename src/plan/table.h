/* A device's kernels as data, best first. */
#ifndef QM_PLAN_TABLE_H
#define QM_PLAN_TABLE_H

#include "op/activations.h"
#include "stage/schedule.h"

enum { QM_KERNEL_NAME_BYTES = 48 };

#define QM_EVERY_TYPE UINT32_MAX
#define QM_EVERY_LAYOUT UINT32_MAX

typedef struct qm_kernel {
    char name[QM_KERNEL_NAME_BYTES];
    qm_op_kind op;
    qm_type type; /* of the first input */

    /* The guard. The scratch that a kernel needs comes from its schedule's tiling. */
    const char *_Atomic unusable; /* why it can never launch on this device, or NULL */
    bool for_other_cpus;    /* unusable for want of its instruction set, which is no fallback */
    uint32_t least_tokens;  /* below this a later entry is faster */
    bool is_tuned;          /* `qmill tune` measures its least_tokens */
    uint32_t lanes;         /* the packed layout that it reads, besides plain rows */
    uint32_t depth_step;    /* divides the row length; 0 for any */
    uint32_t alignment;     /* of the first input's offset and strides; 0 for any */
    bool needs_whole_pages; /* in attention's cache */

    /* Optional: why the entry is not meant for an op, or NULL. That is no fallback either. */
    const char *(*declines)(const qm_op_desc *op, const void *code);

    bool slow;      /* far slower than the device can be: taking it is worth a warning */
    bool bits_vary; /* it repeats its result from run to run, but not across layouts or tiles */
    float roundoff; /* the relative error that it adds by rounding to F16 or BF16 */
    qm_activation_format activations;
    const qm_schedule *schedule;
    const void *code;

    atomic_uint_fast64_t launches;
    atomic_uint_fast64_t fallbacks;
    atomic_uint_fast64_t warned_types; /* a bit for each type id */
} qm_kernel;

/* Entries are grouped by op: those of op k are from starts[k] up to starts[k + 1]. */
typedef struct qm_table {
    qm_kernel *entries;
    size_t count;
    size_t capacity;
    size_t starts[QM_OP_KINDS + 1];
} qm_table;

/* Puts a copy of the entry after the others for its op. */
qm_status qm_table_add(qm_table *table, const qm_kernel *entry);
void qm_table_free(qm_table *table);

/* GEMV and GEMM kernels were released as ".../stream" and ".../panel", and "hvx/OP" as
 * "scalar/OP". Options that choose kernels by name accept those names too. Any other name is copied
 * unchanged. */
void qm_kernel_former_name(const char *name, char former[QM_KERNEL_NAME_BYTES]);

/* Makes unusable each entry whose name contains one of the comma-separated `parts`. */
qm_status qm_table_skip(qm_table *table, const char *parts);

/* The best usable matmul entry that has a packed layout for a type, or NULL. */
const qm_kernel *qm_table_packer(const qm_table *table, qm_type type);

#endif

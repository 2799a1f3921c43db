/* What `qmill tune` measures for a CPU, and the text file that keeps it. None of it can change a
 * result. */
#ifndef QM_BACKEND_CPU_TUNING_H
#define QM_BACKEND_CPU_TUNING_H

#include "base/system.h"
#include "plan/table.h"

/* How the file starts. */
#define QM_TUNING_MARK "qmill tuning"

enum { QM_TUNING_PATH_BYTES = 4096, QM_TUNED_TYPES = 64 };

typedef struct qm_tuning {
    uint32_t threads;
    uint32_t l1_bytes; /* that tiles are cut for */
    uint32_t l2_bytes;
    uint32_t gemv_tile_bytes;
    uint32_t gemm_least_tokens[QM_TUNED_TYPES]; /* by type; 0 keeps the kernel's own */
} qm_tuning;

typedef struct qm_tuning_file {
    char path[QM_TUNING_PATH_BYTES]; /* "" if there is no place for it */
    char heading[192];               /* names the release and the machine that it is good for */
} qm_tuning_file;

qm_tuning qm_tuning_default(const qm_topology *topology);

/* $QMILL_TUNING, or a file for this machine in the user's configuration folder. */
void qm_tuning_find(const char *cpu_name, const char *isa, const qm_topology *topology,
                    qm_tuning_file *file);

/* A file that is missing is no failure. One that is stale or damaged leaves `tuning` as it was. */
qm_status qm_tuning_read(const qm_tuning_file *file, qm_tuning *tuning, bool *found);
qm_status qm_tuning_write(const qm_tuning_file *file, const qm_tuning *tuning);

/* Sets the switch points of a CPU's table. */
void qm_tuning_apply(const qm_tuning *tuning, qm_table *table);

#endif

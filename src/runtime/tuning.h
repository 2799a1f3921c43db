/* What `qmill tune` measures for a device, and the text file that keeps it. On a CPU, none of it
 * can change a result. */
#ifndef QM_RUNTIME_TUNING_H
#define QM_RUNTIME_TUNING_H

#include "plan/table.h"

#include <qmill/device.h>

/* How the file starts. */
#define QM_TUNING_MARK "qmill tuning"

enum { QM_TUNING_PATH_BYTES = 4096, QM_TUNING_MACHINE_BYTES = 128, QM_TUNED_TYPES = 64 };

/* A GPU has only the last. */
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
    bool is_in_use;
} qm_tuning_file;

/* The path of a file that has tuned its device, or NULL. */
static inline const char *qm_tuning_in_use(const qm_tuning_file *file) {
    return file->is_in_use ? file->path : NULL;
}

/* $QMILL_TUNING, or a file for this machine in the user's configuration folder. A device with a
 * `suffix` puts that after $QMILL_TUNING, so that it has a file of its own. */
void qm_tuning_find(const char *machine, const char *suffix, qm_tuning_file *file);

/* Reads the device's file, and sets the switch points of its table. A file that is missing leaves
 * `tuning` as it was. So does one that is stale or damaged, with a warning. */
void qm_tuning_load(qm_device *device, qm_tuning *tuning);
qm_status qm_tuning_write(const qm_tuning_file *file, const qm_tuning *tuning);

/* Sets the switch points of a table. */
void qm_tuning_apply(const qm_tuning *tuning, qm_table *table);

#endif

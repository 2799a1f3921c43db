/* The walk over a device's kernel table. */
#ifndef QM_CLI_CHECK_SWEEP_H
#define QM_CLI_CHECK_SWEEP_H

#include "cli/check/trial.h"

#include <regex.h>

/* When a case counts as hung. On other devices than the CPU, it may have to build its kernels. */
enum { CHECK_CPU_SECONDS = 30, CHECK_DEVICE_SECONDS = 300 };

typedef struct check_request {
    const char *device;
    const char *arch;      /* as in qm_device_options */
    const char *op;        /* NULL for all */
    const regex_t *filter; /* matches "ENTRY CASE"; NULL for all */
    const char *variant;   /* NULL for all */
    uint32_t threads;
    unsigned timeout; /* seconds for one case, after which SIGALRM ends the process */
    bool best_only;
    bool quiet;
    bool describes_device;
    size_t shard;    /* of every `shards` entries, take only the one at this index */
    size_t shards;   /* 0 or 1 for all entries */
    double deadline; /* in qm_seconds_now(), after which it skips what is left; 0 for none */
} check_request;

/* Plain data, so that one process can carry on from where another died. */
typedef struct check_progress {
    size_t next_entry;
    size_t passed;
    size_t failed;
    size_t skipped;
    bool in_entry;
    check_activity activity;
} check_progress;

/* Checks the entries from progress->next_entry on, and prints a line for each case. A failed case
 * is counted; the status tells only whether the device could be opened. */
qm_status check_sweep(const check_request *request, check_progress *progress);

/* Counts and prints a failure of the current activity. */
void check_report_failure(check_progress *progress, const char *reason);

#endif

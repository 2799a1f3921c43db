/* Checks and times, in a few minutes, a GPU that has not run qmill before. */
#ifndef QM_CLI_BENCH_SURVEY_H
#define QM_CLI_BENCH_SURVEY_H

#include "cli/compute.h"

typedef struct cli_survey {
    const cli_compute *settings; /* the device, which must not be open */
    const char *model_path;      /* NULL for random weights */
    unsigned seconds;            /* for all of it */
} cli_survey;

/* Takes a cli_survey, prints its findings, and returns an exit code. */
int cli_run_survey(const void *survey);

/* agreement.c: prints how far the device's logits are from the CPU's, and fails if too far. */
qm_status cli_compare_with_cpu(cli_compute *compute, const char *model_path);

#endif

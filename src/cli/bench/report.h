/* The results of trials, as a table or as llama-bench's JSON. */
#ifndef QM_CLI_BENCH_REPORT_H
#define QM_CLI_BENCH_REPORT_H

#include "cli/bench/trial.h"
#include "cli/json_output.h"

typedef struct cli_bench_report {
    bool as_json;
    const char *model_name;
    const char *peer; /* its command, or NULL */
    bool started;
    json_t *results; /* printed when the report is finished */
} cli_bench_report;

void cli_bench_report_add(cli_bench_report *report, const qm_device *device, const qm_model *model,
                          const cli_trial *trial);
qm_status cli_bench_report_finish(cli_bench_report *report);

#endif

/* The options, the device and the model that the computing commands share. */
#ifndef QM_CLI_COMPUTE_H
#define QM_CLI_COMPUTE_H

#include "cli/args.h"
#include "cli/profile.h"
#include "cli/trace.h"

#include <qmill/model.h>

/* Start from a zeroed struct. */
typedef struct cli_compute {
    const char *device_name;
    const char *arch;
    bool only_plans; /* then an architecture needs no device */
    int64_t threads;
    const char *cpu_mask;
    size_t scratch_bytes;
    bool no_repack;
    bool strict;
    bool profile;
    const char *trace_path;
    const char *key_type;
    const char *value_type;
    cli_option options[10];
    cli_option cache_options[3];

    qm_device *device;
    qm_gguf *file;
    qm_model *model;
    cli_profile *totals;
    cli_trace *trace;
} cli_compute;

/* -t, --device and the like, as a table to splice into a command's own. */
const cli_option *cli_compute_options(cli_compute *compute);

/* -ctk and -ctv, for the commands that run a model. */
const cli_option *cli_cache_options(cli_compute *compute);

/* A context's options, with the cache types that were asked for. A `batch` of 0 is the default. */
qm_context_options cli_context_options(const cli_compute *compute, size_t capacity, size_t batch);

/* Opens the device, and starts recording for --profile and --trace. */
qm_status cli_compute_open(cli_compute *compute);

/* Opens the device and the file, and checks the model, which then has only its info. So a command
 * can refuse the rest of its input before it waits for the weights. */
qm_status cli_compute_outline(cli_compute *compute, const char *model_path);

/* Replaces the outline with the whole model, for such a context. This is not recorded. */
qm_status cli_compute_load(cli_compute *compute, const qm_context_options *context);

/* Pauses or resumes recording, for the work submitted from now on. */
void cli_compute_record(cli_compute *compute, bool on);

/* Releases whatever was opened, after the command's own contexts are gone. Reports `status`, or the
 * profile and the trace if they were asked for, and returns the exit code. */
int cli_compute_finish(cli_compute *compute, qm_status status);

#endif

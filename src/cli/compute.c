#include "cli/compute.h"

#include "base/common.h"
#include "cli/console.h"

#include <string.h>

const cli_option *cli_compute_options(cli_compute *compute) {
    const cli_option options[] = {
        {"-t, --threads", "N", "threads (default: the cores that this process may use)",
         .integer = &compute->threads, .least = 1, .most = 1024},
        {"-dev, --device", "NAME", "where to compute (default: cpu)",
         .text = &compute->device_name},
        {"--scratch", "BYTES", "cap the scratchpad, such as 256K; results stay the same",
         .bytes = &compute->scratch_bytes},
        {"--no-repack", NULL, "read the weights in place: starts at once, and runs slower",
         .flag = &compute->no_repack},
        {"--strict", NULL, "fail rather than fall back to a slow kernel", .flag = &compute->strict},
        {"--profile", NULL, "print where the time went", .flag = &compute->profile},
        {"--trace", "FILE", "write a Chrome trace of every op", .text = &compute->trace_path},
        {0},
    };
    _Static_assert(sizeof options == sizeof compute->options, "the table has this many rows");
    return memcpy(compute->options, options, sizeof options);
}

static void print_warning(const char *message, void *user) {
    (void)user;
    cli_error("warning: %s", message);
}

qm_status cli_compute_open(cli_compute *compute) {
    const qm_device_options options = {
        .size = sizeof options,
        .threads = (uint32_t)compute->threads,
        .scratch_bytes = compute->scratch_bytes,
        .no_repack = compute->no_repack,
        .strict = compute->strict,
        .log = print_warning,
    };
    return qm_device_open(compute->device_name, &options, &compute->device);
}

qm_status cli_compute_load(cli_compute *compute, const char *model_path) {
    QM_TRY(cli_compute_open(compute));
    QM_TRY(qm_gguf_open(model_path, &compute->file));
    return qm_model_load(compute->device, compute->file, &compute->model);
}

int cli_compute_finish(cli_compute *compute, qm_status status) {
    const int code = cli_exit_code(status);
    qm_model_release(compute->model);
    qm_device_close(compute->device);
    qm_gguf_close(compute->file);
    return code;
}

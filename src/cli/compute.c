#include "cli/compute.h"

#include "backend/gpu/gpu.h"
#include "cli/console.h"
#include "model/decoder/decoder.h"

#include <qmill/stream.h>

#include <stdlib.h>
#include <string.h>

const cli_option *cli_compute_options(cli_compute *compute) {
    const cli_option options[] = {
        {"-t, --threads", "N", "threads (default: the cores that this process may use)",
         .integer = &compute->threads, .least = 1, .most = 1024},
        {"-C, --cpu-mask", "HEX", "the CPUs that they may run on, such as 0xF0",
         .text = &compute->cpu_mask},
        {"-dev, --device", "NAME", "where to compute (default: cpu)",
         .text = &compute->device_name},
        {"--arch", "NAME", "a GPU's table, such as sm_90 (default: its own)",
         .text = &compute->arch},
        {"--scratch", "BYTES", "cap the scratchpad, such as 256K",
         .bytes = &compute->scratch_bytes},
        {"--no-repack", NULL, "read the weights in place: starts at once, and runs slower",
         .flag = &compute->no_repack},
        {"--strict", NULL, "fail rather than fall back to a slow kernel", .flag = &compute->strict},
        {"--profile", NULL, "print where the time went", .flag = &compute->profile},
        {"--trace", "FILE", "write a Chrome trace of every op", .text = &compute->trace_path,
         .file = CLI_OUTPUT},
        {0},
    };
    _Static_assert(sizeof options == sizeof compute->options, "the table has this size");
    return memcpy(compute->options, options, sizeof options);
}

const cli_option *cli_cache_options(cli_compute *compute) {
    const cli_option options[] = {
        {"-ctk, --cache-type-k", "TYPE", "the KV cache's keys: f16 (default), f32 or q8_0",
         .text = &compute->key_type, .choices = "f16|f32|q8_0"},
        {"-ctv, --cache-type-v", "TYPE", "its values, likewise", .text = &compute->value_type,
         .choices = "f16|f32|q8_0"},
        {0},
    };
    _Static_assert(sizeof options == sizeof compute->cache_options, "the table has this size");
    return memcpy(compute->cache_options, options, sizeof options);
}

static qm_cache_type cache_type_named(const char *name) {
    if (name == NULL || strcmp(name, "f16") == 0) {
        return QM_CACHE_F16;
    }
    return strcmp(name, "f32") == 0 ? QM_CACHE_F32 : QM_CACHE_Q8_0;
}

qm_context_options cli_context_options(const cli_compute *compute, size_t capacity, size_t batch) {
    return (qm_context_options){
        .size = sizeof(qm_context_options),
        .capacity = (uint32_t)qm_min(capacity, UINT32_MAX),
        .batch = (uint32_t)batch,
        .key_type = cache_type_named(compute->key_type),
        .value_type = cache_type_named(compute->value_type),
    };
}

static void record_span(const qm_span *span, void *user) {
    const cli_compute *compute = user;
    if (compute->totals != NULL) {
        cli_profile_add(compute->totals, span);
    }
    if (compute->trace != NULL) {
        cli_trace_add(compute->trace, span);
    }
}

void cli_compute_record(cli_compute *compute, bool on) {
    const bool wanted = compute->totals != NULL || compute->trace != NULL;
    qm_device_profile(compute->device, on && wanted ? record_span : NULL, compute);
}

qm_status cli_compute_open(cli_compute *compute) {
    const qm_device_options options = {
        .size = sizeof options,
        .threads = (uint32_t)compute->threads,
        .scratch_bytes = compute->scratch_bytes,
        .no_repack = compute->no_repack,
        .strict = compute->strict,
        .log = cli_warn,
        .arch = compute->arch,
        .cpu_mask = compute->cpu_mask,
    };
    if (compute->arch != NULL && compute->device_name == NULL) {
        QM_TRY(compute->only_plans
                   ? qm_device_create(&qm_absent_gpu_backend, &options, &compute->device)
                   : QM_FAIL(QM_ERR_ARGUMENT, "--arch needs a GPU, such as --device opencl"));
    } else {
        QM_TRY(qm_device_open(compute->device_name, &options, &compute->device));
    }
    if (compute->profile) {
        QM_TRY(cli_profile_create(&compute->totals));
    }
    if (compute->trace_path != NULL) {
        const qm_device_info *info = qm_device_get_info(compute->device);
        QM_TRY(cli_trace_open(compute->trace_path, info, &compute->trace));
    }
    cli_compute_record(compute, true);
    return QM_OK;
}

qm_status cli_compute_outline(cli_compute *compute, const char *model_path) {
    QM_TRY(cli_compute_open(compute));
    QM_TRY(qm_gguf_open(model_path, &compute->file));
    QM_TRY(qm_model_outline(compute->device, compute->file, &compute->model));
    const char *unknown_key = qm_model_get_info(compute->model)->unknown_key;
    if (unknown_key != NULL) {
        cli_error("warning: the model has the key '%s', which qmill does not know; results may be "
                  "wrong",
                  unknown_key);
    }
    return QM_OK;
}

qm_status cli_compute_load(cli_compute *compute, const qm_context_options *context) {
    qm_model_release(compute->model);
    compute->model = NULL;
    cli_compute_record(compute, false);
    QM_TRY(qm_model_load_for(compute->device, compute->file, context, &compute->model));
    cli_compute_record(compute, true);
    return QM_OK;
}

static void print_profile(cli_compute *compute) {
    fflush(stdout); /* the results come first where stdout and stderr go to one place */
    cli_ceilings ceilings;
    const bool measured = cli_measure_ceilings(compute->device, &ceilings) == QM_OK;
    if (!measured) {
        cli_error("warning: the profile has no ceilings: %s", qm_last_error());
    }
    cli_profile_print(compute->totals, measured ? &ceilings : NULL);
}

static qm_status report(cli_compute *compute) {
    if (compute->totals != NULL) {
        print_profile(compute);
    }
    return compute->trace != NULL ? cli_trace_finish(compute->trace) : QM_OK;
}

int cli_compute_finish(cli_compute *compute, qm_status status) {
    if (compute->device != NULL) {
        cli_compute_record(compute, false);
        qm_device_synchronize(compute->device); /* work in flight still reports its spans */
    }
    qm_model_release(compute->model); /* measuring the ceilings needs memory */
    const int code = cli_exit_code(status == QM_OK ? report(compute) : status);
    cli_trace_close(compute->trace);
    free(compute->totals);
    qm_device_close(compute->device);
    qm_gguf_close(compute->file);
    return code;
}

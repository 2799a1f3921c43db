#include "cli/bench/report.h"

#include "cli/console.h"
#include "cli/statistics.h"

static cli_summary summary_of(cli_samples copy) {
    return cli_summarize(copy.values, copy.count);
}

static void name_trial(const cli_trial *trial, char *name, size_t size) {
    int length =
        snprintf(name, size, "%s%u", trial->prompt ? "pp" : "tg", trial->prompt + trial->generated);
    if (trial->sequences > 1) {
        length += snprintf(name + length, size - length, " x%u", trial->sequences);
    }
    if (trial->depth > 0) {
        length += snprintf(name + length, size - length, " @ d%u", trial->depth);
    }
    if (trial->batch > 0) {
        snprintf(name + length, size - length, " b%u", trial->batch);
    }
}

static void add_json_speeds(json_t **json, const cli_samples *samples) {
    const cli_summary summary = summary_of(*samples);
    cli_json_set(json, "avg_ts", cli_json_real(summary.mean));
    cli_json_set(json, "stddev_ts", cli_json_real(summary.deviation));
    cli_json_set(json, "median_ts", cli_json_real(summary.median));
    json_t *speeds = json_array();
    for (size_t i = 0; i < samples->count; i++) {
        cli_json_append(&speeds, cli_json_real(samples->values[i]));
    }
    cli_json_set(json, "samples_ts", speeds);
}

static void add_json(cli_bench_report *report, const qm_device_info *device,
                     const qm_model_info *model, const cli_trial *trial, const char *name) {
    if (!report->started) {
        report->results = json_array();
    }
    json_t *json = json_object();
    cli_json_set(&json, "test", cli_json_text(name));
    cli_json_set(&json, "cpu_info", cli_json_text(device->description));
    cli_json_set(&json, "isa", cli_json_text(device->isa));
    cli_json_set(&json, "model_filename", cli_json_text(report->model_name));
    cli_json_set(&json, "model_size", cli_json_count(model->weight_bytes));
    cli_json_set(&json, "model_n_params", cli_json_count(model->parameters));
    cli_json_set(&json, "n_threads", cli_json_count(trial->threads));
    if (trial->batch > 0) {
        cli_json_set(&json, "n_batch", cli_json_count(trial->batch));
    }
    cli_json_set(&json, "n_prompt", cli_json_count(trial->prompt));
    cli_json_set(&json, "n_gen", cli_json_count(trial->generated));
    cli_json_set(&json, "n_depth", cli_json_count(trial->depth));
    cli_json_set(&json, "n_parallel", cli_json_count(trial->sequences));
    cli_json_set(&json, "type_k", cli_json_text(trial->key_type ? trial->key_type : "f16"));
    cli_json_set(&json, "type_v", cli_json_text(trial->value_type ? trial->value_type : "f16"));
    add_json_speeds(&json, &trial->ours);
    if (report->peer != NULL) {
        json_t *peer = json_object();
        add_json_speeds(&peer, &trial->theirs);
        cli_json_set(&json, "peer", peer);
        cli_json_set(
            &json, "ratio",
            cli_json_real(summary_of(trial->ours).median / summary_of(trial->theirs).median));
    }
    cli_json_append(&report->results, json);
}

static double print_speeds(const cli_samples *samples) {
    const cli_summary summary = summary_of(*samples);
    char range[48];
    snprintf(range, sizeof range, "%.1f-%.1f", summary.least, summary.most);
    printf(" %10.2f %15s", summary.median, range);
    return summary.median;
}

static void add_line(const cli_bench_report *report, const cli_trial *trial, const char *name) {
    if (!report->started) {
        printf("%-20s %7s %10s %15s", "test", "threads", "median t/s", "range");
        if (report->peer != NULL) {
            printf(" %10s %15s %6s", "peer t/s", "range", "ratio");
        }
        putchar('\n');
    }
    printf("%-20s %7u", name, trial->threads);
    const double ours = print_speeds(&trial->ours);
    if (report->peer != NULL) {
        printf(" %6.2f", ours / print_speeds(&trial->theirs));
    }
    putchar('\n');
}

void cli_bench_report_add(cli_bench_report *report, const qm_device *device, const qm_model *model,
                          const cli_trial *trial) {
    char name[64];
    name_trial(trial, name, sizeof name);
    cli_progress_clear();
    if (report->as_json) {
        add_json(report, qm_device_get_info(device), qm_model_get_info(model), trial, name);
    } else {
        add_line(report, trial, name);
    }
    report->started = true;
    fflush(stdout);
}

qm_status cli_bench_report_finish(cli_bench_report *report) {
    if (!report->as_json) {
        return QM_OK;
    }
    return cli_json_print(report->started ? report->results : json_array());
}

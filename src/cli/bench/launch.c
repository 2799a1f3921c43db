/* What a launch costs, and whether that grows with the number of streams. */
#include "backend/gpu/gpu.h"
#include "base/clock.h"
#include "cli/bench/raw_opencl.h"
#include "cli/compute.h"
#include "cli/json_output.h"
#include "cli/statistics.h"

#include <qmill/stream.h>

#include <stdio.h>
#include <string.h>

enum { ROWS = 7, MOST_STREAMS = 1 << (ROWS - 1), MOST_REPETITIONS = 100, ADDED_FLOATS = 1024 };

typedef struct bench {
    int64_t launches;
    int64_t repetitions;
    bool real;
    qm_buffer *buffer;
    qm_stream *streams[MOST_STREAMS];
    double microseconds[ROWS][MOST_REPETITIONS]; /* row i has 2^i streams */
    double raw_microseconds[MOST_REPETITIONS];
    double raw_median; /* 0 unless the device is OpenCL's */
} bench;

static qm_status do_nothing(qm_worker *worker, const void *arguments) {
    (void)worker;
    (void)arguments;
    return QM_OK;
}

/* The time includes the wait for the last launch to finish. */
static qm_status time_launches(const bench *b, const qm_op *op, size_t streams,
                               double *microseconds) {
    const double start = qm_seconds_now();
    for (size_t i = 0; i < (size_t)b->launches; i++) {
        QM_TRY(qm_stream_submit(b->streams[i & (streams - 1)], op));
    }
    for (size_t i = 0; i < streams; i++) {
        QM_TRY(qm_stream_synchronize(b->streams[i]));
    }
    *microseconds = 1e6 * (qm_seconds_now() - start) / (double)b->launches;
    return QM_OK;
}

static qm_status measure(bench *b, cli_compute *compute) {
    for (size_t i = 0; i < MOST_STREAMS; i++) {
        QM_TRY(qm_stream_create(compute->device, &b->streams[i]));
    }
    QM_TRY(qm_buffer_create(compute->device, sizeof(float[2][ADDED_FLOATS]), &b->buffer));
    const qm_tensor x = qm_tensor_view(b->buffer, 0, QM_TYPE_F32, ADDED_FLOATS, 1, 1);
    const qm_tensor sum = qm_tensor_view(b->buffer, x.stride[1], QM_TYPE_F32, ADDED_FLOATS, 1, 1);
    const qm_op add = {.size = sizeof add, .kind = QM_OP_ADD, .out = &sum, .in = {&sum, &x}};
    const qm_op empty = {.size = sizeof empty, .kind = QM_OP_TASK, .task = do_nothing};
    b->real |= qm_gpu_of(compute->device) != NULL; /* which runs no tasks */
    const qm_op *op = b->real ? &add : &empty;

    double warm_up = 0;
    cli_compute_record(compute, false);
    QM_TRY(time_launches(b, op, MOST_STREAMS, &warm_up));
    cli_compute_record(compute, true);
    /* The rows take turns, so that a busy spell of the machine falls on all of them. */
    for (int64_t repetition = 0; repetition < b->repetitions; repetition++) {
        for (size_t row = 0; row < ROWS; row++) {
            QM_TRY(time_launches(b, op, (size_t)1 << row, &b->microseconds[row][repetition]));
        }
        if (cli_is_opencl(compute->device)) {
            QM_TRY(cli_time_raw_enqueues(compute->device, ADDED_FLOATS, (size_t)b->launches,
                                         &b->raw_microseconds[repetition]));
        }
    }
    b->raw_median = cli_summarize(b->raw_microseconds, (size_t)b->repetitions).median;
    return QM_OK;
}

static qm_status print_json(const bench *b, const cli_summary *rows, uint32_t threads) {
    json_t *list = json_array();
    for (size_t row = 0; row < ROWS; row++) {
        json_t *json = json_object();
        cli_json_set(&json, "kernel", cli_json_text(b->real ? "add" : "empty"));
        cli_json_set(&json, "threads", cli_json_count(threads));
        cli_json_set(&json, "streams", cli_json_count(1U << row));
        cli_json_set(&json, "us_per_launch", cli_json_real(rows[row].median));
        cli_json_set(&json, "least_us", cli_json_real(rows[row].least));
        cli_json_set(&json, "most_us", cli_json_real(rows[row].most));
        if (b->raw_median > 0) {
            cli_json_set(&json, "raw_us_per_launch", cli_json_real(b->raw_median));
        }
        cli_json_append(&list, json);
    }
    return cli_json_print(list);
}

static void print_text(const bench *b, const cli_summary *rows, uint32_t threads) {
    printf("kernel: %s, threads: %u\n\n", b->real ? "add" : "empty", threads);
    printf("%7s %14s %8s %8s %12s\n", "streams", "us_per_launch", "least", "most", "vs 1 stream");
    for (size_t row = 0; row < ROWS; row++) {
        printf("%7u %14.3f %8.3f %8.3f %11.2fx\n", 1U << row, rows[row].median, rows[row].least,
               rows[row].most, rows[row].median / rows[0].median);
    }
    if (b->raw_median > 0) {
        printf(
            "\nraw enqueues with events: %.3f us; 1 stream takes %.2fx that, and %d take %.2fx\n",
            b->raw_median, rows[0].median / b->raw_median, MOST_STREAMS,
            rows[ROWS - 1].median / b->raw_median);
    }
}

static qm_status print_results(bench *b, uint32_t threads, bool json) {
    cli_summary rows[ROWS];
    for (size_t row = 0; row < ROWS; row++) {
        rows[row] = cli_summarize(b->microseconds[row], (size_t)b->repetitions);
    }
    if (json) {
        return print_json(b, rows, threads);
    }
    print_text(b, rows, threads);
    return QM_OK;
}

static int run(const cli_command *command, int argc, char **argv) {
    bench b = {.launches = 20000, .repetitions = 11};
    const char *output = "text";
    cli_compute compute = {0};
    const cli_option options[] = {
        {"--real", NULL, "add 1,024 floats, as a GPU always does, instead of an empty task",
         .flag = &b.real},
        {"-n, --launches", "N", "launches in one repetition (default: 20000)",
         .integer = &b.launches, .least = MOST_STREAMS, .most = 1e9},
        {"-r, --repetitions", "N", "repetitions, whose median is shown (default: 11)",
         .integer = &b.repetitions, .least = 1, .most = MOST_REPETITIONS},
        {"-o, --output", "FORMAT", "text or json", .text = &output, .choices = "text|json"},
        {.more = cli_compute_options(&compute)},
        {0},
    };
    cli_parse(command, options, argc, argv);
    qm_status status = cli_compute_open(&compute);
    if (status == QM_OK) {
        status = measure(&b, &compute);
    }
    if (status == QM_OK) {
        status = print_results(&b, qm_device_get_info(compute.device)->threads,
                               strcmp(output, "json") == 0);
    }
    for (size_t i = 0; i < MOST_STREAMS; i++) {
        qm_stream_release(b.streams[i]);
    }
    qm_buffer_release(b.buffer);
    return cli_compute_finish(&compute, status);
}

const cli_command cli_bench_launch = {
    .name = "bench launch",
    .summary = "Time a launch, from 1 to 64 streams",
    .usage = "[OPTIONS]",
    .examples = "  qmill bench launch\n"
                "  qmill bench launch --real -o json\n"
                "  qmill bench launch --device opencl\n",
    .run = run,
};

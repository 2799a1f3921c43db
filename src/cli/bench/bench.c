/* qmill bench: llama-bench's tests, alone or beside a peer. */
#include "base/common.h"
#include "base/output_file.h"
#include "cli/bench/report.h"
#include "cli/bench/shapes.h"
#include "cli/console.h"
#include "cli/interrupt.h"
#include "model/limits.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern const cli_command cli_bench_ops;
extern const cli_command cli_bench_launch;
extern const cli_command cli_bench_team;
extern const cli_command cli_bench_gpu;

typedef enum axis { THREADS, BATCH, DEPTH, PROMPT, GENERATED, SEQUENCES, AXES } axis;

typedef struct number_list {
    const char *text;
    int32_t *values;
    size_t count;
} number_list;

typedef struct benchmark {
    const char *model_path;
    const char *shape;
    const char *mix;
    const char *save_path;
    number_list lists[AXES];
    int64_t rounds;
    cli_compute settings;
    cli_peer *peer;
    cli_bench_report report;
} benchmark;

static qm_status run_lengths(benchmark *b, cli_compute *compute, cli_trial *trial, axis which) {
    const number_list *lengths = &b->lists[which];
    for (size_t i = 0; i < lengths->count; i++) {
        trial->prompt = which == PROMPT ? lengths->values[i] : 0;
        trial->generated = which == GENERATED ? lengths->values[i] : 0;
        if (lengths->values[i] > 0) {
            QM_TRY(cli_trial_run(trial, compute, b->peer, (size_t)b->rounds));
            cli_bench_report_add(&b->report, compute->device, compute->model, trial);
        }
    }
    return QM_OK;
}

static size_t greatest(const number_list *list) {
    size_t most = 0;
    for (size_t i = 0; i < list->count; i++) {
        most = qm_max(most, (size_t)list->values[i]);
    }
    return most;
}

static qm_status run_trials(benchmark *b, cli_compute *compute) {
    const size_t longest = greatest(&b->lists[DEPTH]) +
                           qm_max(greatest(&b->lists[PROMPT]), greatest(&b->lists[GENERATED]));
    const qm_context_options context = cli_context_options(compute, longest, 0);
    QM_TRY(cli_compute_outline(compute, b->model_path));
    QM_TRY(cli_compute_load(compute, &context));
    cli_trial trial = {.model_path = b->model_path,
                       .threads = qm_device_get_info(compute->device)->threads,
                       .key_type = compute->key_type,
                       .value_type = compute->value_type};
    for (size_t batch = 0; batch < b->lists[BATCH].count; batch++) {
        for (size_t depth = 0; depth < b->lists[DEPTH].count; depth++) {
            trial.batch = b->lists[BATCH].values[batch];
            trial.depth = b->lists[DEPTH].values[depth];
            trial.sequences = 1;
            QM_TRY(run_lengths(b, compute, &trial, PROMPT));
            for (size_t i = 0; i < b->lists[SEQUENCES].count; i++) {
                trial.sequences = b->lists[SEQUENCES].values[i];
                QM_TRY(run_lengths(b, compute, &trial, GENERATED));
            }
        }
    }
    return QM_OK;
}

static int run_on_model(benchmark *b) {
    int code = 0;
    for (size_t i = 0; code == 0 && i < b->lists[THREADS].count; i++) {
        cli_compute compute = b->settings;
        compute.threads = b->lists[THREADS].values[i];
        code = cli_compute_finish(&compute, run_trials(b, &compute));
    }
    if (code != 0 && !b->report.started) {
        return code;
    }
    const qm_status printed = cli_bench_report_finish(&b->report);
    return code == 0 ? cli_exit_code(printed) : code;
}

/* The file takes its name only after the trials have succeeded. */
static int run_on_saved_shape(benchmark *b) {
    b->report.model_name = b->save_path;
    qm_status status = qm_output_held_name(b->save_path, &b->model_path);
    if (status == QM_OK) {
        status = cli_write_shape(b->shape, b->mix, b->save_path);
    }
    return status == QM_OK ? run_on_model(b) : cli_exit_code(status);
}

static int run_on_temporary_shape(benchmark *b) {
    char path[PATH_MAX];
    const qm_status status = cli_write_temporary_shape(b->shape, b->mix, path);
    if (status != QM_OK) {
        return cli_exit_code(status);
    }
    b->model_path = b->report.model_name = path;
    const int code = run_on_model(b);
    unlink(path);
    return code;
}

static int start(const cli_command *command, benchmark *b) {
    for (size_t i = 0; i < AXES; i++) {
        number_list *list = &b->lists[i];
        if (!cli_parse_numbers(list->text, &list->values, &list->count)) {
            return cli_misuse(command, "'%s' is not a list of numbers such as 16,512", list->text);
        }
    }
    for (size_t i = 0; i < b->lists[SEQUENCES].count; i++) {
        const int32_t sequences = b->lists[SEQUENCES].values[i];
        if (sequences < 1 || sequences > QM_MAX_SEQUENCES) {
            return cli_misuse(command, "-np takes numbers from 1 to %d", QM_MAX_SEQUENCES);
        }
        if (sequences > 1 && b->report.peer != NULL) {
            return cli_misuse(command, "--vs times one sequence, as llama-bench has no -np");
        }
    }
    if ((b->model_path == NULL) == (b->shape == NULL)) {
        return cli_misuse(command, "give either --model or --shape");
    }
    if (b->shape == NULL && (b->save_path != NULL || b->mix != NULL)) {
        return cli_misuse(command, "--type and --save go with --shape");
    }
    if (b->settings.trace_path != NULL && b->lists[THREADS].count > 1) {
        return cli_misuse(command, "--trace takes one number of threads");
    }
    b->mix = b->mix ? b->mix : "q4_k_m";
    const qm_status status = b->report.peer ? cli_peer_open(b->report.peer, &b->peer) : QM_OK;
    if (status != QM_OK) {
        return cli_exit_code(status);
    }
    if (b->shape == NULL) {
        b->report.model_name = b->model_path;
        return run_on_model(b);
    }
    cli_catch_termination(); /* so that no model is left behind */
    return b->save_path ? run_on_saved_shape(b) : run_on_temporary_shape(b);
}

static int run_models(const cli_command *command, int argc, char **argv) {
    benchmark b = {.lists = {[THREADS] = {"0"},
                             [BATCH] = {"0"},
                             [DEPTH] = {"0"},
                             [PROMPT] = {"512"},
                             [GENERATED] = {"64"},
                             [SEQUENCES] = {"1"}},
                   .rounds = 5};
    const char *format = "text";
    const cli_option *compute_options = cli_compute_options(&b.settings);
    const cli_option options[] = {
        {"-m, --model", "FILE", "the GGUF model", .text = &b.model_path, .file = CLI_MODEL},
        {"--shape", "NAME", "instead, random weights: 1b, 8b, moe, qwen35, gemma3 or gpt-oss",
         .text = &b.shape, .choices = CLI_SHAPE_NAMES},
        {"--type", "TYPE", "their type or mix (default: q4_k_m)", .text = &b.mix},
        {"--save", "FILE", "keep them in this file", .text = &b.save_path, .file = CLI_OUTPUT},
        {"-p, --n-prompt", "LIST", "prompt lengths; 0 for none (default: 512)",
         .text = &b.lists[PROMPT].text},
        {"-n, --n-gen", "LIST", "tokens to generate; 0 for none (default: 64)",
         .text = &b.lists[GENERATED].text},
        {"-np, --parallel", "LIST", "sequences that generate together (default: 1)",
         .text = &b.lists[SEQUENCES].text},
        {"-d, --n-depth", "LIST", "tokens already in the context (default: 0)",
         .text = &b.lists[DEPTH].text},
        {"-b, --batch-size", "LIST", "tokens in one pass", .text = &b.lists[BATCH].text},
        {"-r, --repetitions", "N", "rounds of each test (default: 5)", .integer = &b.rounds,
         .least = 1, .most = CLI_MOST_ROUNDS},
        {"--vs", "COMMAND", "a llama-bench or a 'qmill bench' to alternate with",
         .text = &b.report.peer},
        {"-o, --output", "FORMAT", "text or json", .text = &format, .choices = "text|json"},
        {.more = cli_cache_options(&b.settings)},
        /* The first of the shared options is --threads, which here takes a list. */
        {compute_options[0].names, "LIST", compute_options[0].help, .text = &b.lists[THREADS].text},
        {.more = &compute_options[1]},
        {0},
    };
    cli_parse(command, options, argc, argv);
    b.report.as_json = strcmp(format, "json") == 0;
    const int code = start(command, &b);
    cli_peer_close(b.peer);
    for (size_t i = 0; i < AXES; i++) {
        free(b.lists[i].values);
    }
    return code;
}

static int run(const cli_command *command, int argc, char **argv) {
    const cli_command *const parts[] = {&cli_bench_ops, &cli_bench_launch, &cli_bench_team,
                                        &cli_bench_gpu};
    for (size_t i = 0; argc > 1 && i < QM_COUNT(parts); i++) {
        if (strcmp(argv[1], parts[i]->name + strlen("bench ")) == 0) {
            return parts[i]->run(parts[i], argc - 1, argv + 1);
        }
    }
    return run_models(command, argc, argv);
}

const cli_command cli_bench = {
    .name = "bench",
    .summary = "Time prompts and generation, single products, a GPU, launches or the team",
    .usage = "(-m MODEL | --shape NAME) [OPTIONS]\n       qmill bench (ops | gpu | launch | team) "
             "[OPTIONS]",
    .examples =
        "  qmill bench -m model.gguf -p 16,512 -n 64 -d 0,4096\n"
        "  qmill bench -m model.gguf -p 0 -np 1,4,8 -ctk q8_0 -ctv q8_0\n"
        "  qmill bench --shape 1b --type q4_0 --vs 'llama.cpp/build/bin/llama-bench -fa 1'\n"
        "  qmill bench --shape moe --save moe.gguf -p 0 -n 0\n"
        "  qmill bench ops --help\n",
    .run = run,
};

/* qmill tune: times single products to fit a device's settings to this machine. */
#include "backend/cpu/cpu.h"
#include "backend/gpu/gpu.h"
#include "base/environment.h"
#include "base/folder.h"
#include "cli/bench/operands.h"
#include "cli/compute.h"
#include "cli/console.h"
#include "cli/statistics.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { ROUNDS = 5, MOST_CHOICES = 6, LONG_PROMPT = 512, USUAL_SIZE = 4096 };

#define USUAL_SAMPLE_SECONDS 0.03

/* A setting leaves its default only for a gain that is above the usual noise. */
#define LEAST_GAIN 1.03

typedef struct tuner {
    cli_compute compute;
    cli_operands operands;
    int64_t size; /* the rows and the depth of the weights */
    bool is_cpu;
    qm_tuning tuning;
} tuner;

/* Gives the device one value of a setting. */
typedef void (*apply_fn)(tuner *t, uint32_t value);

typedef struct contest {
    apply_fn apply;
    size_t tokens;
    size_t count;
    uint32_t values[MOST_CHOICES];
    double seconds[MOST_CHOICES]; /* the medians */
} contest;

/* Smaller matrices get shorter samples, and fewer copies. */
static double effort(const tuner *t) {
    return (double)(t->size * t->size) / (USUAL_SIZE * USUAL_SIZE);
}

static qm_status make_weights(tuner *t, qm_type type) {
    const size_t bytes = (size_t)(effort(t) * CLI_UNCACHED_BYTES);
    return cli_operands_make_weights(&t->operands, t->compute.device, type, bytes);
}

static qm_status time_product(tuner *t, size_t tokens, double *seconds) {
    const cli_product product = {t->compute.device, tokens};
    return cli_operands_time(&t->operands, &product, effort(t) * USUAL_SAMPLE_SECONDS, seconds);
}

/* The values take turns, so that a change in the machine's speed reaches them all. */
static qm_status run_contest(tuner *t, contest *c) {
    double seconds[MOST_CHOICES][ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        for (size_t i = 0; i < c->count; i++) {
            c->apply(t, c->values[i]);
            QM_TRY(time_product(t, c->tokens, &seconds[i][round]));
        }
    }
    for (size_t i = 0; i < c->count; i++) {
        c->seconds[i] = cli_summarize(seconds[i], ROUNDS).median;
    }
    return QM_OK;
}

/* The first value is the default. */
static uint32_t winner(const contest *c) {
    size_t best = 0;
    for (size_t i = 1; i < c->count; i++) {
        best = c->seconds[i] < c->seconds[best] ? i : best;
    }
    return c->values[c->seconds[0] > LEAST_GAIN * c->seconds[best] ? best : 0];
}

static void report(const char *name, uint32_t value, uint32_t usual) {
    printf("%-28s %8u %8u\n", name, value, usual);
    fflush(stdout);
}

static void close_device(tuner *t) {
    cli_operands_free(&t->operands);
    t->operands = (cli_operands){0};
    qm_device_close(t->compute.device);
    t->compute.device = NULL;
}

/* The device gets the weights of the most usual type. */
static qm_status open_device(tuner *t, uint32_t threads) {
    close_device(t);
    t->compute.threads = threads;
    QM_TRY(cli_compute_open(&t->compute));
    t->operands = (cli_operands){t->size, t->size, malloc(sizeof(int32_t)), 1};
    if (t->operands.batches == NULL) {
        return qm_out_of_memory();
    }
    t->operands.batches[0] = LONG_PROMPT;
    QM_TRY(cli_operands_make_activations(&t->operands, t->compute.device));
    return make_weights(t, QM_TYPE_Q4_K);
}

/* One token and a long prompt count alike. */
static qm_status time_team(tuner *t, uint32_t threads, double *seconds) {
    QM_TRY(open_device(t, threads));
    double samples[2 * ROUNDS];
    for (size_t i = 0; i < QM_COUNT(samples); i++) {
        double one = 0;
        double many = 0;
        QM_TRY(time_product(t, 1, &one));
        QM_TRY(time_product(t, LONG_PROMPT, &many));
        samples[i] = sqrt(one * many);
    }
    *seconds = cli_summarize(samples, QM_COUNT(samples)).median;
    return QM_OK;
}

/* A CPU quota rules out more threads than the default. */
static qm_status tune_threads(tuner *t, const qm_topology *topology) {
    const uint32_t usual = topology->default_team;
    const uint32_t most = usual < topology->performance_cores ? usual : topology->cpus;
    const uint32_t teams[] = {most, usual, usual - usual / 4, usual - usual / 2};
    contest c = {.count = 1, .values = {usual}};
    for (size_t i = 0; i < QM_COUNT(teams); i++) {
        if (teams[i] != usual && teams[i] != c.values[c.count - 1]) {
            c.values[c.count++] = teams[i];
        }
    }
    for (size_t i = 0; i < c.count; i++) {
        QM_TRY(time_team(t, c.values[i], &c.seconds[i]));
    }
    t->tuning.threads = winner(&c);
    report("threads", t->tuning.threads, usual);
    return open_device(t, t->tuning.threads);
}

static void apply_l1(tuner *t, uint32_t bytes) {
    t->compute.device->limits.l1_bytes = t->tuning.l1_bytes = bytes;
}

static void apply_l2(tuner *t, uint32_t bytes) {
    t->compute.device->limits.l2_bytes = t->tuning.l2_bytes = bytes;
}

static void apply_gemv_tile(tuner *t, uint32_t bytes) {
    t->compute.device->limits.gemv_tile_bytes = t->tuning.gemv_tile_bytes = bytes;
}

static qm_status tune_size(tuner *t, const char *name, apply_fn apply, uint32_t usual,
                           size_t tokens) {
    contest c = {apply, tokens, 4, {usual, usual / 2, usual / 4 * 3, usual / 2 * 3}};
    QM_TRY(run_contest(t, &c));
    apply(t, winner(&c));
    report(name, winner(&c), usual);
    return QM_OK;
}

static void apply_switch(tuner *t, uint32_t least_tokens) {
    t->tuning.gemm_least_tokens[t->operands.matrices[0].type] = least_tokens;
    qm_tuning_apply(&t->tuning, &t->compute.device->table);
}

/* The best usable entry of the type that has a switch point, or NULL. */
static const qm_kernel *tuned_entry(const qm_table *table, qm_type type) {
    for (size_t i = table->starts[QM_OP_MATMUL]; i < table->starts[QM_OP_MATMUL + 1]; i++) {
        const qm_kernel *entry = &table->entries[i];
        if (entry->is_tuned && entry->type == type && entry->unusable == NULL) {
            return entry;
        }
    }
    return NULL;
}

/* Bisects for the least batch in which GEMM is faster than GEMV. */
static qm_status tune_switch(tuner *t, qm_type type) {
    static const uint32_t batches[] = {2, 3, 4, 5, 6, 7, 9, 11, 13, 17, 21, 25, 33, 49, 65, 129};
    const qm_kernel *entry = tuned_entry(&t->compute.device->table, type);
    if (entry == NULL) {
        return QM_OK;
    }
    const uint32_t usual = entry->least_tokens;
    QM_TRY(make_weights(t, type));
    size_t first = 0;
    for (size_t last = QM_COUNT(batches) - 1; first < last;) {
        const size_t middle = (first + last) / 2;
        const uint32_t batch = batches[middle];
        const bool gemm_is_usual = batch >= usual;
        /* A switch point of `batch` chooses GEMM, and one more chooses GEMV. The usual is first. */
        contest c = {apply_switch, batch, 2, {batch + !gemm_is_usual, batch + gemm_is_usual}};
        QM_TRY(run_contest(t, &c));
        if (winner(&c) == batch) {
            last = middle;
        } else {
            first = middle + 1;
        }
    }
    apply_switch(t, batches[first]);
    char name[32];
    snprintf(name, sizeof name, "gemm_from_%s", qm_type_name(type));
    report(name, batches[first], usual);
    return QM_OK;
}

/* $QMILL_TUNING may name some other file by mistake. */
static qm_status check_replaceable(const char *path) {
    struct stat facts;
    if (qm_variable_or("QMILL_TUNING", NULL) == NULL || stat(path, &facts) != 0 ||
        facts.st_size == 0) {
        return QM_OK;
    }
    char start[16] = "";
    FILE *file = S_ISREG(facts.st_mode) ? fopen(path, "re") : NULL;
    const bool ours = file != NULL && fgets(start, sizeof start, file) != NULL &&
                      strstr(start, QM_TUNING_MARK) != NULL;
    if (file != NULL) {
        fclose(file);
    }
    return ours ? QM_OK : QM_FAIL(QM_ERR_IO, "%s is not a tuning file, so it is left alone", path);
}

/* Finds the file and the machine's defaults. From then on, devices open untuned. */
static qm_status look_at_machine(tuner *t, qm_tuning_file *file, qm_topology *topology) {
    qm_device *device = NULL;
    const qm_device_options options = {sizeof options, .arch = t->compute.arch,
                                       .cpu_mask = t->compute.cpu_mask};
    QM_TRY(qm_device_open(t->compute.device_name, &options, &device));
    *file = device->tuning_file;
    t->is_cpu = device->backend == &qm_cpu_backend;
    if (t->is_cpu) {
        *topology = ((const qm_cpu *)device->state)->topology;
        t->tuning = qm_tuning_default(topology);
    }
    const bool has_settings = t->is_cpu || qm_gpu_of(device) != NULL;
    qm_device_close(device);
    if (!has_settings) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "only the CPU and GPUs have settings to tune");
    }
    if (file->path[0] == '\0') {
        return QM_FAIL(QM_ERR_IO, "there is no place for the result: set QMILL_TUNING to a path");
    }
    QM_TRY(check_replaceable(file->path));
    qm_make_folders_above(file->path);
    cli_files_add(CLI_OUTPUT, "the tuning file", file->path);
    QM_TRY(cli_files_open());
    return setenv("QMILL_TUNING", "none", 1) == 0 ? QM_OK : qm_out_of_memory();
}

static qm_status tune_cpu(tuner *t, const qm_topology *topology) {
    QM_TRY(tune_threads(t, topology));
    QM_TRY(tune_size(t, "l1_bytes", apply_l1, t->tuning.l1_bytes, LONG_PROMPT));
    QM_TRY(tune_size(t, "l2_bytes", apply_l2, t->tuning.l2_bytes, LONG_PROMPT));
    return tune_size(t, "gemv_tile_bytes", apply_gemv_tile, t->tuning.gemv_tile_bytes, 1);
}

static qm_status tune(tuner *t, const qm_type *types, size_t type_count) {
    static qm_tuning_file file; /* its path is needed until the command ends */
    qm_topology topology = {0};
    QM_TRY(look_at_machine(t, &file, &topology));
    cli_print_escaped(stdout, file.heading, strlen(file.heading));
    printf("\n\n%-28s %8s %8s\n", "setting", "tuned", "default");
    QM_TRY(t->is_cpu ? tune_cpu(t, &topology) : open_device(t, 0));
    for (size_t i = 0; i < type_count; i++) {
        QM_TRY(tune_switch(t, types[i]));
    }
    QM_TRY(qm_tuning_write(&file, &t->tuning));
    printf("\nStored in ");
    cli_print_escaped(stdout, file.path, strlen(file.path));
    putchar('\n');
    return QM_OK;
}

static int run(const cli_command *command, int argc, char **argv) {
    static tuner t = {.size = USUAL_SIZE};
    const char *type_list = NULL;
    const cli_option options[] = {
        {"--type", "LIST", "weight types to find the switch to GEMM for (default: all)",
         .text = &type_list},
        {"--size", "N", "of the square matrices that are timed (default: 4096)", .integer = &t.size,
         .least = QM_MAX_BLOCK_SIZE, .most = 8192},
        {"-C, --cpu-mask", "HEX", "tune for these CPUs, such as 0xF0", .text = &t.compute.cpu_mask},
        {"-dev, --device", "NAME", "the CPU (default), or a GPU", .text = &t.compute.device_name},
        {"--arch", "NAME", "a GPU's table (default: its own)", .text = &t.compute.arch},
        {0},
    };
    cli_parse(command, options, argc, argv);
    qm_type types[CLI_MOST_TYPES];
    size_t type_count = 0;
    if (cli_parse_types(type_list, types, &type_count) != QM_OK) {
        return cli_misuse(command, "%s", qm_last_error());
    }
    const qm_status status = tune(&t, types, type_count);
    cli_operands_free(&t.operands);
    return cli_compute_finish(&t.compute, status);
}

const cli_command cli_tune = {
    .name = "tune",
    .summary = "Fit the thread count, tiles and switch points to this machine",
    .usage = "[OPTIONS]",
    .examples = "  qmill tune\n"
                "  QMILL_TUNING=tuning.txt qmill tune --type q4_k,q6_k\n"
                "  qmill tune --device cuda\n"
                "\nIt takes about a minute, and needs an idle machine.\n",
    .run = run,
};

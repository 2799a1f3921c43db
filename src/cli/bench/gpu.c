/* qmill bench gpu: the sweep, and then every product beside cuBLAS and the device's ceilings. */
#include "base/clock.h"
#include "base/common.h"
#include "cli/bench/cublas.h"
#include "cli/bench/operands.h"
#include "cli/bench/survey.h"
#include "cli/ceilings.h"
#include "cli/check/supervisor.h"
#include "cli/compute.h"
#include "cli/console.h"
#include "cli/machine_report.h"
#include "cli/statistics.h"

#include <string.h>

enum { MOST_BATCHES = 32, MOST_ROUNDS = 100, WARM_UPS = 2 };

typedef struct benchmark {
    cli_compute compute;
    cli_operands operands;
    int64_t rounds;
    int64_t products;    /* in one sample */
    size_t weight_bytes; /* of all the matrices that the products take in turn */
    qm_type types[CLI_MOST_TYPES];
    size_t type_count;

    cli_ceilings ceilings;
    double cublas_seconds[MOST_BATCHES]; /* 0 where there is no cuBLAS */
} benchmark;

/* All write one output, so each waits for the one before, and quantizes its own activations. */
static qm_status record_products(benchmark *b, size_t tokens, qm_program *program) {
    const qm_tensor x = cli_operands_input(&b->operands, tokens);
    const qm_tensor out = cli_operands_output(&b->operands, tokens);
    for (size_t i = 0; i < (size_t)b->products; i++) {
        const qm_tensor *weights = &b->operands.matrices[i % b->operands.matrix_count];
        const qm_op op = {sizeof op, QM_OP_MATMUL, &out, {weights, &x}};
        QM_TRY(qm_program_add(program, &op));
    }
    return QM_OK;
}

/* The median time of one product, of ours or else of cuBLAS's. */
static qm_status sample(const benchmark *b, qm_program *ours, cli_cublas *theirs, size_t tokens,
                        double *seconds) {
    double samples[WARM_UPS + MOST_ROUNDS];
    for (int64_t i = 0; i < WARM_UPS + b->rounds; i++) {
        const double start = qm_seconds_now();
        QM_TRY(ours ? qm_program_run(ours) : cli_cublas_run(theirs, tokens, (size_t)b->products));
        samples[i] = (qm_seconds_now() - start) / (double)b->products;
    }
    *seconds = cli_summarize(samples + WARM_UPS, (size_t)b->rounds).median;
    return QM_OK;
}

static void print_row(const benchmark *b, const char *kernel, size_t batch, double bytes,
                      double seconds) {
    const double multiply_adds =
        (double)b->operands.rows * (double)b->operands.depth * b->operands.batches[batch];
    printf("%-32s %6d %9.1f %8.2f %7.0f %7.0f%%", kernel, b->operands.batches[batch], seconds * 1e6,
           multiply_adds / seconds * 1e-12, bytes / seconds * 1e-9,
           100 * bytes / seconds / b->ceilings.read_bytes);
    if (b->cublas_seconds[batch] > 0) {
        printf(" %9.2fx", b->cublas_seconds[batch] / seconds);
    }
    putchar('\n');
    fflush(stdout);
}

static qm_status time_batch(benchmark *b, size_t batch, qm_program *program) {
    qm_plan plan = {.size = sizeof plan};
    double seconds = 0;
    QM_TRY(record_products(b, b->operands.batches[batch], program));
    QM_TRY(sample(b, program, NULL, b->operands.batches[batch], &seconds));
    QM_TRY(qm_program_explain(program, 0, &plan));
    print_row(b, plan.kernel, batch, (double)plan.bytes, seconds);
    return QM_OK;
}

static qm_status time_type(benchmark *b, qm_type type) {
    qm_status status =
        cli_operands_make_weights(&b->operands, b->compute.device, type, b->weight_bytes);
    for (size_t i = 0; status == QM_OK && i < b->operands.batch_count; i++) {
        qm_program *program = NULL;
        status = qm_program_create(b->compute.device, &program);
        if (status == QM_OK) {
            status = time_batch(b, i, program);
        }
        qm_program_release(program);
    }
    return status;
}

static qm_status time_cublas(benchmark *b) {
    const cli_operands *sizes = &b->operands;
    const size_t matrix_bytes = sizeof(uint16_t) * sizes->rows * sizes->depth;
    const size_t token_bytes = sizeof(uint16_t) * (sizes->rows + sizes->depth);
    cli_cublas *cublas = NULL;
    if (cli_cublas_open(b->compute.device, sizes->rows, sizes->depth,
                        cli_operands_most_tokens(sizes),
                        cli_matrices_to_fill(b->weight_bytes, matrix_bytes), &cublas) != QM_OK) {
        printf("cuBLAS is left out: %s\n", qm_last_error());
        return QM_OK;
    }
    qm_status status = QM_OK;
    for (size_t i = 0; status == QM_OK && i < sizes->batch_count; i++) {
        status = sample(b, NULL, cublas, sizes->batches[i], &b->cublas_seconds[i]);
        const size_t bytes = matrix_bytes + sizes->batches[i] * token_bytes;
        if (status == QM_OK) {
            print_row(b, "cuBLAS f16", i, (double)bytes, b->cublas_seconds[i]);
        }
    }
    cli_cublas_close(cublas);
    return status;
}

static qm_status time_all(benchmark *b) {
    QM_TRY(cli_compute_open(&b->compute));
    const qm_device_info *info = qm_device_get_info(b->compute.device);
    QM_TRY(cli_measure_ceilings(b->compute.device, &b->ceilings));
    QM_TRY(cli_operands_make_activations(&b->operands, b->compute.device));
    printf("%s: ", info->name);
    cli_print_escaped(stdout, info->description, strlen(info->description));
    printf(", table %s\n", info->isa);
    printf("ceilings: %.0f GB/s read, %.1f TMAC/s in bytes, %.1f TMAC/s in floats\n",
           b->ceilings.read_bytes * 1e-9, b->ceilings.integer_macs * 1e-12,
           b->ceilings.float_macs * 1e-12);
    printf("weights: %lld rows of %lld\n\n", (long long)b->operands.rows,
           (long long)b->operands.depth);
    printf("%-32s %6s %9s %8s %7s %8s %10s\n", "kernel", "tokens", "us", "TMAC/s", "GB/s",
           "of read", "vs cuBLAS");
    QM_TRY(time_cublas(b));
    for (size_t i = 0; i < b->type_count; i++) {
        QM_TRY(time_type(b, b->types[i]));
    }
    return QM_OK;
}

static bool are_batches(const benchmark *b) {
    bool valid = b->operands.batch_count <= MOST_BATCHES;
    for (size_t i = 0; i < b->operands.batch_count; i++) {
        valid &= b->operands.batches[i] > 0;
    }
    return valid;
}

static int check_and_time(benchmark *b, bool unchecked) {
    const check_request request = {.device = b->compute.device_name,
                                   .arch = b->compute.arch,
                                   .timeout = CHECK_DEVICE_SECONDS,
                                   .quiet = true};
    if (!unchecked && check_sweep_and_sum_up(&request) != 0) {
        return CLI_EXIT_FAILURE;
    }
    return cli_compute_finish(&b->compute, time_all(b));
}

static int run(const cli_command *command, int argc, char **argv) {
    static benchmark b = {.operands = {.rows = 14336, .depth = 4096},
                          .rounds = 7,
                          .products = 100,
                          .weight_bytes = 512 << 20};
    const char *types = NULL;
    const char *batches = "1,4,16,512";
    bool unchecked = false;
    const char *report = NULL;
    const char *model_path = NULL;
    int64_t seconds = 450;
    const cli_option options[] = {
        {"--report", "FILE", "instead, survey a new GPU, and write the findings to send in",
         .text = &report, .file = CLI_OUTPUT},
        {"-m, --model", "FILE", "whose logits the survey checks (default: random weights)",
         .text = &model_path, .file = CLI_MODEL},
        {"--seconds", "N", "that the survey may take (default: 450)", .integer = &seconds,
         .least = 1, .most = 86400},
        {"--no-check", NULL, "skip the sweep", .flag = &unchecked},
        {"--type", "LIST", "weight types to time (default: all)", .text = &types},
        {"-b, --batch-size", "LIST", "tokens (default: 1,4,16,512)", .text = &batches},
        {"--rows", "N", "of the weights (default: 14336)", .integer = &b.operands.rows, .least = 1,
         .most = 1 << 20},
        {"--depth", "N", "the length of a row (default: 4096)", .integer = &b.operands.depth,
         .least = 1, .most = 1 << 20},
        {"--weights", "BYTES", "to take turns at, so that no cache holds them (default: 512M)",
         .bytes = &b.weight_bytes},
        {"-n, --products", "N", "in one sample (default: 100)", .integer = &b.products, .least = 1,
         .most = 10000},
        {"-r, --repetitions", "N", "samples to take the median of (default: 7)",
         .integer = &b.rounds, .least = 1, .most = MOST_ROUNDS},
        {.more = cli_compute_options(&b.compute)},
        {0},
    };
    cli_parse(command, options, argc, argv);
    int code = 0;
    if (b.compute.device_name == NULL) {
        code = cli_misuse(command, "name a GPU, as in --device cuda");
    } else if (report != NULL) {
        const cli_survey survey = {&b.compute, model_path, (unsigned)seconds};
        code = cli_with_report(report, cli_run_survey, &survey);
    } else if (model_path != NULL) {
        code = cli_misuse(command, "--model goes with --report");
    } else if (cli_parse_types(types, b.types, &b.type_count) != QM_OK) {
        code = cli_misuse(command, "%s", qm_last_error());
    } else if (!cli_parse_numbers(batches, &b.operands.batches, &b.operands.batch_count) ||
               !are_batches(&b)) {
        code =
            cli_misuse(command, "--batch-size takes up to %d numbers, such as 1,8", MOST_BATCHES);
    } else {
        code = check_and_time(&b, unchecked);
    }
    cli_operands_free(&b.operands);
    return code;
}

const cli_command cli_bench_gpu = {
    .name = "bench gpu",
    .summary = "Check a GPU's kernels, then time its products beside cuBLAS and its ceilings",
    .usage = "--device NAME [OPTIONS]",
    .examples = "  qmill bench gpu --device cuda\n"
                "  qmill bench gpu --device cuda --report report.txt\n"
                "  qmill bench gpu --device hip --no-check --type q4_k,q6_k -b 1,8,64\n",
    .run = run,
};

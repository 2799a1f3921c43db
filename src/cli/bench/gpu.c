/* qmill bench gpu: the sweep, and then every product beside cuBLAS and the device's ceilings. */
#include "backend/gpu/gpu.h"
#include "base/random.h"
#include "cli/bench/cublas.h"
#include "cli/bench/shapes.h"
#include "cli/ceilings.h"
#include "cli/check/sweep.h"
#include "cli/compute.h"
#include "cli/console.h"
#include "cli/statistics.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_MATRICES = 256, MOST_BATCHES = 32, MOST_ROUNDS = 100 };

typedef struct benchmark {
    cli_compute compute;
    int64_t rows;
    int64_t depth;
    int64_t rounds;
    int64_t products;    /* in one sample */
    size_t weight_bytes; /* that the products take turns at */
    int32_t *batches;
    size_t batch_count;

    cli_ceilings ceilings;
    double cublas_seconds[MOST_BATCHES]; /* 0 where there is no cuBLAS */
    qm_buffer *x;
    qm_buffer *out;
    qm_tensor matrices[MOST_MATRICES];
    size_t matrix_count;
} benchmark;

static size_t most_tokens(const benchmark *b) {
    size_t tokens = 1;
    for (size_t i = 0; i < b->batch_count; i++) {
        tokens = qm_max(tokens, b->batches[i]);
    }
    return tokens;
}

static size_t matrices_for(const benchmark *b, size_t matrix_bytes) {
    return qm_clamp(qm_div_up(b->weight_bytes, matrix_bytes), 1, MOST_MATRICES);
}

static qm_status make_activations(benchmark *b) {
    const size_t count = most_tokens(b) * b->depth;
    QM_TRY(qm_buffer_create(b->compute.device, most_tokens(b) * b->rows * sizeof(float), &b->out));
    QM_TRY(qm_buffer_create(b->compute.device, count * sizeof(float), &b->x));
    float *values = malloc(count * sizeof *values);
    if (values == NULL) {
        return qm_out_of_memory();
    }
    uint64_t random = 1;
    for (size_t i = 0; i < count; i++) {
        values[i] = qm_random_signed(&random);
    }
    const qm_status status = qm_buffer_write(b->x, 0, values, count * sizeof *values);
    free(values);
    return status;
}

static qm_status make_weights(benchmark *b, qm_type type) {
    qm_gguf_tensor tensor = {.type = type, .dims = 2, .shape = {b->depth, b->rows, 1, 1}};
    QM_TRY(qm_row_size(type, b->depth, &tensor.bytes));
    tensor.bytes *= b->rows;
    uint8_t *plain = malloc(tensor.bytes);
    tensor.data = plain;
    cli_weight_pool pool = {0};
    qm_status status = plain ? cli_weight_pool_make(type, &pool) : qm_out_of_memory();
    for (size_t i = 0; status == QM_OK && i < matrices_for(b, tensor.bytes); i++) {
        cli_weight_pool_draw(&pool, plain, tensor.bytes);
        status = qm_weights_load(b->compute.device, &tensor, 0, &b->matrices[i]);
        b->matrix_count += status == QM_OK;
    }
    cli_weight_pool_free(&pool);
    free(plain);
    return status;
}

/* All write one output, so each waits for the one before, and quantizes its own activations. */
static qm_status record_products(benchmark *b, size_t tokens, qm_program *program) {
    const qm_tensor x = qm_tensor_view(b->x, 0, QM_TYPE_F32, b->depth, tokens, 1);
    const qm_tensor out = qm_tensor_view(b->out, 0, QM_TYPE_F32, b->rows, tokens, 1);
    for (size_t i = 0; i < (size_t)b->products; i++) {
        const qm_op op = {sizeof op, QM_OP_MATMUL, &out, {&b->matrices[i % b->matrix_count], &x}};
        QM_TRY(qm_program_add(program, &op));
    }
    return QM_OK;
}

/* The median time of one product, of ours or else of cuBLAS's, after two samples to warm up. */
static qm_status sample(const benchmark *b, qm_program *ours, cli_cublas *theirs, size_t tokens,
                        double *seconds) {
    double samples[2 + MOST_ROUNDS];
    for (int64_t i = 0; i < 2 + b->rounds; i++) {
        const double start = cli_seconds();
        QM_TRY(ours ? qm_program_run(ours) : cli_cublas_run(theirs, tokens, (size_t)b->products));
        samples[i] = (cli_seconds() - start) / (double)b->products;
    }
    *seconds = cli_summarize(samples + 2, (size_t)b->rounds).median;
    return QM_OK;
}

static void print_row(const benchmark *b, const char *kernel, size_t batch, double bytes,
                      double seconds) {
    const double multiply_adds = (double)b->rows * (double)b->depth * b->batches[batch];
    printf("%-32s %6d %9.1f %8.2f %7.0f %7.0f%%", kernel, b->batches[batch], seconds * 1e6,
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
    QM_TRY(record_products(b, b->batches[batch], program));
    QM_TRY(sample(b, program, NULL, b->batches[batch], &seconds));
    QM_TRY(qm_program_explain(program, 0, &plan));
    print_row(b, plan.kernel, batch, (double)plan.bytes, seconds);
    return QM_OK;
}

static qm_status time_type(benchmark *b, qm_type type) {
    qm_status status = make_weights(b, type);
    for (size_t i = 0; status == QM_OK && i < b->batch_count; i++) {
        qm_program *program = NULL;
        status = qm_program_create(b->compute.device, &program);
        if (status == QM_OK) {
            status = time_batch(b, i, program);
        }
        qm_program_release(program);
    }
    while (b->matrix_count > 0) {
        qm_buffer_release(b->matrices[--b->matrix_count].buffer);
    }
    return status;
}

static qm_status time_cublas(benchmark *b) {
    const size_t matrix_bytes = sizeof(uint16_t) * b->rows * b->depth;
    cli_cublas *cublas = NULL;
    if (cli_cublas_open(b->compute.device, b->rows, b->depth, most_tokens(b),
                        matrices_for(b, matrix_bytes), &cublas) != QM_OK) {
        printf("cuBLAS is left out: %s\n", qm_last_error());
        return QM_OK;
    }
    qm_status status = QM_OK;
    for (size_t i = 0; status == QM_OK && i < b->batch_count; i++) {
        status = sample(b, NULL, cublas, b->batches[i], &b->cublas_seconds[i]);
        const size_t bytes = matrix_bytes + sizeof(uint16_t) * b->batches[i] * (b->rows + b->depth);
        if (status == QM_OK) {
            print_row(b, "cuBLAS f16", i, (double)bytes, b->cublas_seconds[i]);
        }
    }
    cli_cublas_close(cublas);
    return status;
}

static qm_status time_types(benchmark *b, const char *list) {
    for (size_t i = 0; list == NULL && qm_format_at(i) != NULL; i++) {
        QM_TRY(time_type(b, qm_format_at(i)->type));
    }
    while (list != NULL && *list != '\0') {
        char name[32];
        const size_t length = strcspn(list, ",");
        snprintf(name, sizeof name, "%.*s", (int)length, list);
        qm_type type = 0;
        QM_TRY(qm_type_from_name(name, &type));
        QM_TRY(time_type(b, type));
        list += length + (list[length] == ',');
    }
    return QM_OK;
}

static qm_status time_all(benchmark *b, const char *types) {
    QM_TRY(cli_compute_open(&b->compute));
    const qm_device_info *info = qm_device_get_info(b->compute.device);
    QM_TRY(cli_measure_ceilings(b->compute.device, &b->ceilings));
    QM_TRY(make_activations(b));
    printf("%s: %s, table %s\n", info->name, info->description, info->isa);
    printf("ceilings: %.0f GB/s read, %.1f TMAC/s in bytes, %.1f TMAC/s in floats\n",
           b->ceilings.read_bytes * 1e-9, b->ceilings.integer_macs * 1e-12,
           b->ceilings.float_macs * 1e-12);
    printf("weights: %lld rows of %lld\n\n", (long long)b->rows, (long long)b->depth);
    printf("%-32s %6s %9s %8s %7s %8s %10s\n", "kernel", "tokens", "us", "TMAC/s", "GB/s",
           "of read", "vs cuBLAS");
    QM_TRY(time_cublas(b));
    return time_types(b, types);
}

static bool are_batches(const benchmark *b) {
    bool valid = b->batch_count <= MOST_BATCHES;
    for (size_t i = 0; i < b->batch_count; i++) {
        valid &= b->batches[i] > 0;
    }
    return valid;
}

static int check_and_time(benchmark *b, const char *types, bool unchecked) {
    const check_request request = {.device = b->compute.device_name,
                                   .arch = b->compute.arch,
                                   .timeout = CHECK_DEVICE_SECONDS,
                                   .quiet = true};
    if (!unchecked && check_sweep_and_sum_up(&request) != 0) {
        return CLI_EXIT_FAILURE;
    }
    const qm_status status = time_all(b, types);
    qm_buffer_release(b->x);
    qm_buffer_release(b->out);
    return cli_compute_finish(&b->compute, status);
}

static int run(const cli_command *command, int argc, char **argv) {
    static benchmark b = {
        .rows = 14336, .depth = 4096, .rounds = 7, .products = 100, .weight_bytes = 512 << 20};
    const char *types = NULL;
    const char *batches = "1,4,16,512";
    bool unchecked = false;
    const cli_option options[] = {
        {"--no-check", NULL, "skip the sweep", .flag = &unchecked},
        {"--type", "LIST", "weight types to time (default: all)", .text = &types},
        {"-b, --batch-size", "LIST", "tokens (default: 1,4,16,512)", .text = &batches},
        {"--rows", "N", "of the weights (default: 14336)", .integer = &b.rows, .least = 1,
         .most = 1 << 20},
        {"--depth", "N", "the length of a row (default: 4096)", .integer = &b.depth, .least = 1,
         .most = 1 << 20},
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
    } else if (!cli_parse_numbers(batches, &b.batches, &b.batch_count) || !are_batches(&b)) {
        code =
            cli_misuse(command, "--batch-size takes up to %d numbers, such as 1,8", MOST_BATCHES);
    } else {
        code = check_and_time(&b, types, unchecked);
    }
    free(b.batches);
    return code;
}

const cli_command cli_bench_gpu = {
    .name = "bench gpu",
    .summary = "Check a GPU's kernels, then time its products beside cuBLAS and its ceilings.",
    .usage = "--device NAME [OPTIONS]",
    .examples = "  qmill bench gpu --device cuda\n"
                "  qmill bench gpu --device hip --no-check --type q4_k,q6_k -b 1,8,64\n",
    .run = run,
};

/* qmill bench ops: single products, beside the machine's ceilings. */
#include "cli/bench/operands.h"
#include "cli/ceilings.h"
#include "cli/compute.h"
#include "cli/json_output.h"
#include "cli/statistics.h"
#include "runtime/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ROUNDS = 100 };

#define SAMPLE_SECONDS 0.05

typedef struct benchmark {
    cli_compute compute;
    cli_operands operands;
    int64_t rounds;
    qm_tile tile;
    bool with_other_kernel;
    bool emulated; /* so it has no speed to report, only a count of packets */
    bool as_json;
    json_t *results;

    cli_ceilings ceilings;
} benchmark;

static qm_status sample(benchmark *b, size_t tokens, qm_plan *plan, double *seconds) {
    const cli_product product = {b->compute.device, tokens, b->tile};
    QM_TRY(cli_operands_explain(&b->operands, &product, plan));
    return cli_operands_time(&b->operands, &product, SAMPLE_SECONDS, seconds);
}

/* Moves the switch point for one sample, so that GEMV runs where GEMM would, or the reverse. */
static qm_status sample_other_kernel(benchmark *b, size_t tokens, double *seconds) {
    const qm_table *table = &b->compute.device->table;
    qm_kernel *entry = (qm_kernel *)qm_table_packer(table, b->operands.matrices[0].type);
    if (entry == NULL) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "there is only one kernel for this type");
    }
    const uint32_t least_tokens = entry->least_tokens;
    entry->least_tokens = tokens < least_tokens ? 0 : UINT32_MAX;
    const qm_status status = sample(b, tokens, &(qm_plan){.size = sizeof(qm_plan)}, seconds);
    entry->least_tokens = least_tokens;
    return status;
}

static void report(benchmark *b, size_t tokens, const qm_plan *plan, double seconds,
                   double other_seconds) {
    const qm_type type = b->operands.matrices[0].type;
    const double macs = (double)plan->operations / 2 / seconds;
    const double bytes = (double)plan->bytes / seconds;
    const double mac_ceiling =
        qm_type_block_size(type) > 1 ? b->ceilings.integer_macs : b->ceilings.float_macs;
    if (!b->as_json) {
        printf("%-32s %6zu %10.1f %7.1f %3.0f%% of %5.0f %6.1f %3.0f%% of %5.1f", plan->kernel,
               tokens, seconds * 1e6, macs * 1e-9, 100 * macs / mac_ceiling, mac_ceiling * 1e-9,
               bytes * 1e-9, 100 * bytes / b->ceilings.read_bytes, b->ceilings.read_bytes * 1e-9);
        if (b->with_other_kernel) {
            printf(" %7.2fx", other_seconds / seconds);
        }
        putchar('\n');
        return;
    }
    json_t *json = json_object();
    cli_json_set(&json, "type", cli_json_text(qm_type_name(type)));
    cli_json_set(&json, "kernel", cli_json_text(plan->kernel));
    cli_json_set(&json, "tokens", cli_json_count(tokens));
    cli_json_set(&json, "us", cli_json_real(seconds * 1e6));
    cli_json_set(&json, "gmacs", cli_json_real(macs * 1e-9));
    cli_json_set(&json, "gmacs_ceiling", cli_json_real(mac_ceiling * 1e-9));
    cli_json_set(&json, "gbs", cli_json_real(bytes * 1e-9));
    cli_json_set(&json, "gbs_ceiling", cli_json_real(b->ceilings.read_bytes * 1e-9));
    if (b->with_other_kernel) {
        cli_json_set(&json, "other_kernel_us", cli_json_real(other_seconds * 1e6));
    }
    cli_json_append(&b->results, json);
}

static qm_status time_type(benchmark *b, qm_type type) {
    cli_compute_record(&b->compute, false);
    QM_TRY(cli_operands_make_weights(&b->operands, b->compute.device, type, CLI_UNCACHED_BYTES));
    QM_TRY(cli_measure_ceilings(b->compute.device, &b->ceilings));
    cli_compute_record(&b->compute, true);
    for (size_t i = 0; i < b->operands.batch_count; i++) {
        qm_plan plan = {.size = sizeof plan};
        double seconds[MOST_ROUNDS];
        double other_seconds[MOST_ROUNDS] = {0};
        for (int64_t round = 0; round < b->rounds; round++) {
            QM_TRY(sample(b, b->operands.batches[i], &plan, &seconds[round]));
            QM_TRY(b->with_other_kernel
                       ? sample_other_kernel(b, b->operands.batches[i], &other_seconds[round])
                       : QM_OK);
        }
        report(b, b->operands.batches[i], &plan, cli_summarize(seconds, b->rounds).median,
               cli_summarize(other_seconds, b->rounds).median);
        fflush(stdout);
    }
    return QM_OK;
}

/* Returns false on a device that does not count them. */
static bool read_packets(qm_device *device, uint64_t *packets) {
    const char *name = NULL;
    for (size_t i = 0; (name = qm_device_counter(device, i, packets)) != NULL; i++) {
        if (strcmp(name, "packets") == 0) {
            return true;
        }
    }
    return false;
}

/* Counts a program's second run: the first also checks and plans it, which a model does once. */
static qm_status count_packets(benchmark *b, size_t tokens, qm_program *program) {
    const qm_tensor x = cli_operands_input(&b->operands, tokens);
    const qm_tensor out = cli_operands_output(&b->operands, tokens);
    const qm_op op = {sizeof op, QM_OP_MATMUL, .out = &out, .in = {b->operands.matrices, &x},
                      .tile = b->tile};
    qm_plan plan = {.size = sizeof plan};
    QM_TRY(qm_program_add(program, &op));
    QM_TRY(qm_program_explain(program, 0, &plan));
    uint64_t totals[2];
    for (size_t i = 0; i < QM_COUNT(totals); i++) {
        QM_TRY(qm_program_run(program));
        read_packets(b->compute.device, &totals[i]);
    }
    const uint64_t packets = totals[1] - totals[0];
    const double per_256 = (double)packets * 512 / (double)qm_max(1, plan.operations);
    if (!b->as_json) {
        printf("%-32s %6zu %12llu %16.2f\n", plan.kernel, tokens, (unsigned long long)packets,
               per_256);
        return QM_OK;
    }
    json_t *json = json_object();
    cli_json_set(&json, "type", cli_json_text(qm_type_name(b->operands.matrices[0].type)));
    cli_json_set(&json, "kernel", cli_json_text(plan.kernel));
    cli_json_set(&json, "tokens", cli_json_count(tokens));
    cli_json_set(&json, "packets", cli_json_count(packets));
    cli_json_set(&json, "packets_per_256_macs", cli_json_real(per_256));
    cli_json_append(&b->results, json);
    return QM_OK;
}

static qm_status count_type(benchmark *b, qm_type type) {
    qm_status status = cli_operands_make_weights(&b->operands, b->compute.device, type, 0);
    for (size_t i = 0; status == QM_OK && i < b->operands.batch_count; i++) {
        qm_program *program = NULL;
        QM_TRY(qm_program_create(b->compute.device, &program));
        status = count_packets(b, b->operands.batches[i], program);
        qm_program_release(program);
        fflush(stdout);
    }
    return status;
}

/* Emulation is slow, so its defaults are smaller. */
static qm_status fill_in_defaults(benchmark *b) {
    b->emulated = read_packets(b->compute.device, &(uint64_t){0});
    if (b->operands.rows == 0) {
        b->operands.rows = b->emulated ? 2048 : 8192;
    }
    const char *batches = b->emulated ? "1,32" : "1,8,512";
    if (b->operands.batches == NULL &&
        !cli_parse_numbers(batches, &b->operands.batches, &b->operands.batch_count)) {
        return qm_out_of_memory();
    }
    return QM_OK;
}

static qm_status time_types(benchmark *b, const qm_type *types, size_t count, bool all_types) {
    QM_TRY(cli_compute_open(&b->compute));
    QM_TRY(fill_in_defaults(b));
    QM_TRY(cli_operands_make_activations(&b->operands, b->compute.device));
    if (b->as_json) {
        b->results = json_array();
    } else if (b->emulated) {
        printf("%-32s %6s %12s %16s\n", "kernel", "tokens", "packets", "per 256 MACs");
    } else {
        printf("%-32s %6s %10s %7s %13s %6s %13s%s\n", "kernel", "tokens", "us", "GMAC/s",
               "ceiling", "GB/s", "ceiling", b->with_other_kernel ? "    other" : "");
    }
    qm_status status = QM_OK;
    for (size_t i = 0; status == QM_OK && i < count; i++) {
        if (!b->emulated) {
            status = time_type(b, types[i]);
        } else if (!all_types || qm_table_packer(&b->compute.device->table, types[i]) != NULL) {
            status = count_type(b, types[i]);
        }
    }
    const qm_status printed = b->as_json ? cli_json_print(b->results) : QM_OK;
    return status == QM_OK ? printed : status;
}

static bool parse_tile(const char *text, qm_tile *tile) {
    int32_t *sides = NULL;
    size_t count = 0;
    const bool valid = cli_parse_numbers(text, &sides, &count) && count == 3;
    if (valid) {
        *tile = (qm_tile){sides[0], sides[1], sides[2]};
    }
    free(sides);
    return valid;
}

static int run(const cli_command *command, int argc, char **argv) {
    static benchmark b = {.operands.depth = 2048, .rounds = 7};
    const char *type_list = NULL;
    const char *batch_list = NULL;
    const char *tile = "0,0,0";
    const char *format = "text";
    const cli_option options[] = {
        {"--type", "LIST", "weight types (default: all)", .text = &type_list},
        {"-b, --batch-size", "LIST", "tokens (default: 1,8,512; emulated: 1,32)",
         .text = &batch_list},
        {"--rows", "N", "of the weights (default: 8192; emulated: 2048)",
         .integer = &b.operands.rows, .least = 1, .most = 1 << 20},
        {"--depth", "N", "the length of a row (default: 2048)", .integer = &b.operands.depth,
         .least = 1, .most = 1 << 20},
        {"--tile", "ROWS,TOKENS,DEPTH", "override the cache tile; 0 leaves a side to the planner",
         .text = &tile},
        {"--other", NULL, "also time the kernel that the table passed over",
         .flag = &b.with_other_kernel},
        {"-r, --repetitions", "N", "samples to take the median of (default: 7)",
         .integer = &b.rounds, .least = 1, .most = MOST_ROUNDS},
        {"-o, --output", "FORMAT", "text or json", .text = &format, .choices = "text|json"},
        {.more = cli_compute_options(&b.compute)},
        {0},
    };
    cli_parse(command, options, argc, argv);
    b.as_json = strcmp(format, "json") == 0;
    qm_type types[CLI_MOST_TYPES];
    size_t type_count = 0;
    if (cli_parse_types(type_list, types, &type_count) != QM_OK) {
        return cli_misuse(command, "%s", qm_last_error());
    }
    if (!parse_tile(tile, &b.tile) ||
        (batch_list &&
         !cli_parse_numbers(batch_list, &b.operands.batches, &b.operands.batch_count))) {
        return cli_misuse(command,
                          "--tile takes three numbers and --batch-size a list, such as 1,8,512");
    }
    const qm_status status = time_types(&b, types, type_count, type_list == NULL);
    cli_operands_free(&b.operands);
    return cli_compute_finish(&b.compute, status);
}

const cli_command cli_bench_ops = {
    .name = "bench ops",
    .summary = "Time single products by type and batch, with weights that no cache holds",
    .usage = "[OPTIONS]",
    .examples = "  qmill bench ops --type q4_k,q8_0 -b 1,512\n"
                "  qmill bench ops --type q4_k -b 8,12,16,24 --other\n"
                "  qmill bench ops --device hexagon-sim\n",
    .run = run,
};

#include "base/clock.h"
#include "base/common.h"
#include "cli/compute.h"
#include "cli/console.h"
#include "cli/interrupt.h"
#include "cli/text_input.h"

#include <qmill/quantize.h>

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define MIB (1024.0 * 1024.0)

enum { NAME_COLUMN = 32 };

typedef struct totals {
    double start;
    size_t tensors;
    size_t stand_ins;
    double weights;
    double bytes;
} totals;

static void print_tensor(const qm_quantize_progress *progress) {
    const qm_gguf_tensor *tensor = progress->tensor;
    const size_t length = strlen(tensor->name);
    cli_print_escaped(stdout, tensor->name, length);
    printf("%*s %-7s %10.3f %10.6f", (int)(NAME_COLUMN - qm_min(length, NAME_COLUMN)), "",
           qm_type_name(tensor->type), (double)tensor->bytes / MIB, progress->error);
    if (progress->wanted_type != tensor->type) {
        printf("  rows of %llu do not fit %s", (unsigned long long)tensor->shape[0],
               qm_type_name(progress->wanted_type));
    }
    putchar('\n');
}

static qm_status check_interrupt(void) {
    if (cli_take_interrupt()) {
        return QM_FAIL(QM_ERR_CANCELLED, "interrupted; nothing was written");
    }
    return QM_OK;
}

static qm_status show_progress(const qm_quantize_progress *progress, void *user) {
    QM_TRY(check_interrupt());
    const qm_gguf_tensor *tensor = progress->tensor;
    totals *sum = user;
    if (progress->tensor_done) {
        cli_progress_clear();
        if (sum->tensors++ == 0) {
            printf("%-*s %-7s %10s %10s\n", NAME_COLUMN, "tensor", "type", "MiB", "rel. RMSE");
        }
        print_tensor(progress);
        const qm_status flushed = cli_flush_results();
        QM_TRY(check_interrupt()); /* a signal makes a blocked write fail */
        QM_TRY(flushed);
        sum->stand_ins += progress->wanted_type != tensor->type;
        sum->bytes += (double)tensor->bytes;
        sum->weights +=
            (double)(tensor->shape[0] * tensor->shape[1] * tensor->shape[2] * tensor->shape[3]);
    }
    cli_progress_timed(tensor->name, progress->fraction, sum->start);
    return QM_OK;
}

static void print_totals(const totals *sum, double seconds) {
    printf("%zu tensors, %.1f MiB, %.2f bits a weight, in %.1f s\n", sum->tensors, sum->bytes / MIB,
           sum->weights > 0 ? 8 * sum->bytes / sum->weights : 0, seconds);
    if (sum->stand_ins > 0) {
        printf("%zu of them took a wider type, as their rows are not a whole number of blocks\n",
               sum->stand_ins);
    }
}

/* A type that qmill only reads counts too, since qm_quantize() explains why it refuses that. */
static bool is_known(const char *name) {
    for (size_t i = 0; qm_mix_name(i) != NULL; i++) {
        if (strcasecmp(name, qm_mix_name(i)) == 0) {
            return true;
        }
    }
    qm_type type = 0;
    return qm_type_from_name(name, &type) == QM_OK && qm_type_readable(type);
}

/* Cuts each PATTERN=TYPE, which lives in argv, in two. Returns the first that is malformed. */
static const char *parse_overrides(const cli_list *texts, qm_type_override *overrides) {
    for (size_t i = 0; i < texts->count; i++) {
        char *equals = strrchr(texts->items[i], '=');
        if (equals == NULL || equals == texts->items[i] ||
            qm_type_from_name(equals + 1, &overrides[i].type) != QM_OK ||
            !qm_type_readable(overrides[i].type)) {
            return texts->items[i];
        }
        *equals = '\0';
        overrides[i].pattern = texts->items[i];
    }
    return NULL;
}

static int run(const cli_command *command, int argc, char **argv) {
    const char *source = NULL;
    const char *output = NULL;
    const char *mix = NULL;
    const char *text_path = NULL;
    int64_t chunks = 0;
    cli_list override_texts = {0};
    cli_compute compute = {0};
    qm_type_override overrides[CLI_MAX_REPEATS];
    totals sum = {0};
    qm_quantize_options options = {
        .size = sizeof options,
        .overrides = overrides,
        .progress = show_progress,
        .progress_user = &sum,
        .log = cli_warn,
    };
    const cli_option table[] = {
        {NULL, "SRC", "a GGUF file, or a Hugging Face folder of safetensors", .required = true,
         .text = &source, .file = CLI_MODEL},
        {NULL, "OUT", "the GGUF file to write", .required = true, .text = &output,
         .file = CLI_OUTPUT},
        {NULL, "TYPE", "one of the types below, in either case", .required = true, .text = &mix},
        {"--calibrate", "TEXT", "a text file to fit the rounding to, for the best quality",
         .text = &text_path, .file = CLI_INPUT},
        {"--chunks", "N", "use at most N times 512 of its tokens (default 128)", .integer = &chunks,
         .least = 1, .most = INT32_MAX},
        {"--imatrix", "FILE", "instead, an importance matrix from qmill or llama.cpp",
         .text = &options.importance_path, .file = CLI_INPUT},
        {"--tensor-type", "PATTERN=TYPE", "the type of the matrices that a regex finds; repeatable",
         .list = &override_texts},
        {"--pure", NULL, "one type for all matrices, instead of a mix", .flag = &options.pure},
        {.more = cli_compute_options(&compute)},
        {0},
    };
    cli_parse(command, table, argc, argv);
    if (!is_known(mix)) {
        return cli_misuse(command, "unknown type '%s'; q4_k_m and q8_0 are the usual ones", mix);
    }
    const char *malformed = parse_overrides(&override_texts, overrides);
    if (malformed != NULL) {
        return cli_misuse(command,
                          "--tensor-type takes PATTERN=TYPE, such as ffn_down=q6_k, not '%s'",
                          malformed);
    }
    options.override_count = override_texts.count;
    if (text_path != NULL && options.importance_path != NULL) {
        return cli_misuse(command, "give either --calibrate or --imatrix");
    }
    if (text_path == NULL && chunks > 0) {
        return cli_misuse(command, "--chunks needs --calibrate");
    }

    char *text = NULL;
    size_t length = 0;
    qm_status status = text_path ? cli_read_prose(text_path, &text, &length) : QM_OK;
    const qm_calibration_text calibration = {sizeof calibration, text, length,
                                             .most_chunks = (uint32_t)chunks};
    options.calibration = text_path ? &calibration : NULL;
    cli_catch_termination();
    sum.start = qm_seconds_now();
    if (status == QM_OK) {
        status = cli_compute_open(&compute);
    }
    if (status == QM_OK) {
        status = qm_quantize(compute.device, source, output, mix, &options);
    }
    free(text);
    cli_progress_clear();
    if (status == QM_OK) {
        print_totals(&sum, qm_seconds_now() - sum.start);
    }
    return cli_compute_finish(&compute, status);
}

const cli_command cli_quantize = {
    .name = "quantize",
    .summary = "Write a quantized GGUF from a GGUF or a Hugging Face folder",
    .usage = "SRC OUT TYPE [OPTIONS]",
    .examples =
        "  qmill quantize SmolLM2-135M-Instruct smol.gguf q8_0\n"
        "  qmill quantize model-f16.gguf model.gguf q4_k_m\n"
        "  qmill quantize model-f16.gguf model.gguf q4_0 --calibrate wiki.test.raw --chunks 16\n"
        "  qmill quantize model-f16.gguf model.gguf tq4_1s --tensor-type ffn_down=q4_k\n"
        "\nTypes:\n"
        "  f32 f16 bf16 q8_0 q4_0 q4_1 q5_0 q5_1\n"
        "  q2_k q3_k_s q3_k_m q3_k_l q4_k_s q4_k_m q5_k_s q5_k_m q6_k\n"
        "  iq2_xs iq2_s iq2_m iq3_xxs iq3_xs iq3_s iq3_m\n"
        "  iq4_nl iq4_xs mxfp4 mxfp4_moe tq3_1s tq4_1s\n"
        "  q3_k, q4_k and q5_k mean the _m mixes; in --tensor-type, the plain types.\n",
    .run = run,
};

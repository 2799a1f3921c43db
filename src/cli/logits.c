#include "base/common.h"
#include "base/output_file.h"
#include "cli/compute.h"
#include "model/limits.h"

#include <stdlib.h>

typedef struct request {
    const char *model_path;
    const char *out_path;
    int32_t *ids;
    size_t count;
    int64_t batch;
} request;

static qm_status write_batches(const request *r, qm_context *context, size_t vocab_size,
                               float *logits, qm_output_file *file) {
    for (size_t done = 0; done < r->count; done += (size_t)r->batch) {
        const size_t count = qm_min((size_t)r->batch, r->count - done);
        QM_TRY(qm_context_eval(context, r->ids + done, count, count, logits));
        QM_TRY(qm_output_file_write(file, logits, count * vocab_size * sizeof *logits));
    }
    return qm_output_file_finish(file);
}

static qm_status write_logits(const request *r, cli_compute *compute) {
    const size_t vocab_size = qm_model_get_info(compute->model)->vocab_size;
    for (size_t i = 0; i < r->count; i++) {
        if ((size_t)r->ids[i] >= vocab_size) {
            return QM_FAIL(QM_ERR_ARGUMENT, "token %d is not in the vocabulary of %zu", r->ids[i],
                           vocab_size);
        }
    }
    const qm_context_options options = cli_context_options(compute, r->count, (size_t)r->batch);
    QM_TRY(cli_compute_load(compute, &options));
    qm_context *context = NULL;
    qm_output_file *file = NULL;
    const size_t rows = qm_max(qm_min((size_t)r->batch, r->count), 1);
    float *logits = malloc(rows * vocab_size * sizeof *logits);
    qm_status status =
        logits ? qm_context_create(compute->model, &options, &context) : qm_out_of_memory();
    if (status == QM_OK) {
        status = qm_output_file_open(r->out_path, &file);
    }
    if (status == QM_OK) {
        status = write_batches(r, context, vocab_size, logits, file);
    }
    qm_output_file_close(file);
    qm_context_release(context);
    free(logits);
    return status;
}

static int run(const cli_command *command, int argc, char **argv) {
    request r = {.batch = 512};
    const char *ids = NULL;
    cli_compute compute = {0};
    const cli_option options[] = {
        {"-m, --model", "FILE", "the GGUF model", .required = true, .text = &r.model_path,
         .file = CLI_MODEL},
        {"--ids", "LIST", "token ids, separated by commas", .required = true, .text = &ids},
        {"--out", "FILE", "where the logits go", .required = true, .text = &r.out_path,
         .file = CLI_OUTPUT},
        {"-b, --batch-size", "N", "tokens in one pass (default: 512)", .integer = &r.batch,
         .least = 1, .most = QM_MAX_CONTEXT},
        {.more = cli_cache_options(&compute)},
        {.more = cli_compute_options(&compute)},
        {0},
    };
    cli_parse(command, options, argc, argv);
    if (!cli_parse_numbers(ids, &r.ids, &r.count)) {
        return cli_misuse(command, "--ids takes token ids such as 1,2,3");
    }
    qm_status status = cli_compute_outline(&compute, r.model_path);
    if (status == QM_OK) {
        status = write_logits(&r, &compute);
    }
    free(r.ids);
    return cli_compute_finish(&compute, status);
}

const cli_command cli_logits = {
    .name = "logits",
    .summary = "Write the logits of every position as raw f32",
    .usage = "-m MODEL --ids LIST --out FILE [OPTIONS]",
    .examples = "  qmill logits -m model.gguf --ids 1,2,3 --out logits.f32\n"
                "  qmill logits -m model.gguf --ids 1,2,3 -b 1 -t 7 --out same.f32\n",
    .run = run,
};

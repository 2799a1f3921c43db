/* llama.cpp's method: cut the text into chunks of one context, run each from an empty cache, and
 * score only its second half, so that every prediction has at least half a context to go on. */
#include "base/common.h"
#include "cli/compute.h"
#include "cli/console.h"
#include "cli/json_output.h"
#include "cli/text_input.h"
#include "model/decoder/decoder.h"
#include "model/limits.h"

#include <qmill/text.h>

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Logits are scored this many positions at a time, which bounds their memory. */
enum { SLICE = 256 };

typedef struct average {
    size_t count;
    double mean;
    double squares; /* of the distances from the mean */
} average;

typedef struct subject {
    qm_tokenizer *tokenizer;
    qm_tokens tokens;
    qm_context *context;
    float *logits;
    average surprise; /* -ln of the probability of the right token */
} subject;

typedef struct job {
    const char *model_path;
    const char *text_path;
    const char *base_path;
    int64_t context;
    int64_t batch;
    int64_t max_chunks;

    cli_compute compute;
    char *text;
    size_t text_length;
    size_t vocab_size;
    size_t chunks;
    subject tested;

    qm_gguf *base_file;
    qm_model *base_model;
    subject base;
    average divergence;
    average agreement;
} job;

static void add_sample(average *a, double value) {
    const double distance = value - a->mean;
    a->mean += distance / (double)++a->count;
    a->squares += distance * (value - a->mean);
}

static double standard_error(const average *a) {
    return a->count > 1 ? sqrt(a->squares / (double)(a->count - 1) / (double)a->count) : 0;
}

/* What turns a row of logits into probabilities: ln p = logit - log_total. */
typedef struct softmax {
    size_t best;
    double log_total;
} softmax;

static softmax take_softmax(const float *logits, size_t count) {
    size_t best = 0;
    float peak = logits[0];
    for (size_t i = 1; i < count; i++) {
        if (logits[i] > peak) {
            best = i;
            peak = logits[i];
        }
    }
    double total = 0;
    for (size_t i = 0; i < count; i++) {
        total += expf(logits[i] - peak);
    }
    return (softmax){best, peak + log(total)};
}

static qm_status score(subject *s, const float *logits, size_t count, int32_t next, softmax *row) {
    *row = take_softmax(logits, count);
    if (!isfinite(row->log_total)) {
        return QM_FAIL(QM_ERR_DATA, "the logits are NaN or infinite; the model may be corrupt");
    }
    add_sample(&s->surprise, row->log_total - logits[next]);
    return QM_OK;
}

static qm_status score_position(job *j, size_t position, int32_t next) {
    const float *logits = j->tested.logits + position * j->vocab_size;
    softmax row;
    QM_TRY(score(&j->tested, logits, j->vocab_size, next, &row));
    if (j->base_model == NULL) {
        return QM_OK;
    }
    const float *base_logits = j->base.logits + position * j->vocab_size;
    softmax base_row;
    QM_TRY(score(&j->base, base_logits, j->vocab_size, next, &base_row));
    double divergence = 0;
    for (size_t i = 0; i < j->vocab_size; i++) {
        const double base_log = base_logits[i] - base_row.log_total;
        divergence += expf((float)base_log) * (base_log - (logits[i] - row.log_total));
    }
    add_sample(&j->divergence, divergence);
    add_sample(&j->agreement, row.best == base_row.best);
    return QM_OK;
}

/* Cuts both models' sequences to `position` tokens, and appends `count` more of the chunk. */
static qm_status feed(job *j, const int32_t *chunk, size_t position, size_t count, size_t outputs) {
    subject *subjects[] = {&j->tested, &j->base};
    for (size_t i = 0; i < QM_COUNT(subjects) && subjects[i]->context != NULL; i++) {
        qm_context_truncate(subjects[i]->context, position);
        QM_TRY(qm_context_eval(subjects[i]->context, chunk + position, count, outputs,
                               subjects[i]->logits));
    }
    return QM_OK;
}

static qm_status score_chunk(job *j, int32_t *chunk) {
    const qm_tokenizer_info *info = qm_tokenizer_get_info(j->tested.tokenizer);
    if (info->add_bos) {
        chunk[0] = info->bos;
    }
    const size_t half = (size_t)j->context / 2;
    const size_t last = (size_t)j->context - 1; /* nothing in the chunk follows it */
    QM_TRY(feed(j, chunk, 0, half, 0));
    for (size_t start = half; start < last; start += SLICE) {
        const size_t count = qm_min(SLICE, last - start);
        QM_TRY(feed(j, chunk, start, count, count));
        for (size_t i = 0; i < count; i++) {
            QM_TRY(score_position(j, i, chunk[start + i + 1]));
        }
    }
    return QM_OK;
}

static qm_status tokenize(const job *j, const qm_gguf *file, subject *s) {
    QM_TRY(qm_tokenizer_load(file, &s->tokenizer));
    QM_TRY(qm_tokenizer_encode(s->tokenizer, j->text, j->text_length, QM_ENCODE_ADD_SPECIAL,
                               &s->tokens));
    if (s->tokens.count < (size_t)j->context) {
        return QM_FAIL(QM_ERR_ARGUMENT,
                       "the text has %zu tokens, fewer than one chunk of %" PRId64
                       "; use a longer text or a smaller -c",
                       s->tokens.count, j->context);
    }
    return QM_OK;
}

static qm_status open_subject(const job *j, qm_model *model, const qm_context_options *options,
                              subject *s) {
    s->logits = calloc(j->vocab_size, SLICE * sizeof *s->logits);
    return s->logits ? qm_context_create(model, options, &s->context) : qm_out_of_memory();
}

static void close_subject(subject *s) {
    qm_context_release(s->context);
    free(s->logits);
    qm_tokens_release(&s->tokens);
    qm_tokenizer_release(s->tokenizer);
}

static qm_status check_base(job *j) {
    QM_TRY(qm_gguf_open(j->base_path, &j->base_file));
    QM_TRY(qm_model_outline(j->compute.device, j->base_file, &j->base_model));
    QM_TRY(tokenize(j, j->base_file, &j->base));
    const qm_tokens *tokens = &j->tested.tokens;
    if (qm_model_get_info(j->base_model)->vocab_size != j->vocab_size ||
        j->base.tokens.count != tokens->count ||
        memcmp(j->base.tokens.ids, tokens->ids, tokens->count * sizeof *tokens->ids) != 0) {
        return QM_FAIL(QM_ERR_DATA, "the two models have different vocabularies");
    }
    return QM_OK;
}

/* The base has an f16 cache, to show what the tested cache's types cost. */
static qm_status load_subjects(job *j) {
    qm_context_options options =
        cli_context_options(&j->compute, (size_t)j->context, (size_t)j->batch);
    QM_TRY(cli_compute_load(&j->compute, &options));
    QM_TRY(open_subject(j, j->compute.model, &options, &j->tested));
    if (j->base_path == NULL) {
        return QM_OK;
    }
    options.key_type = options.value_type = QM_CACHE_F16;
    qm_model_release(j->base_model);
    j->base_model = NULL;
    QM_TRY(qm_model_load_for(j->compute.device, j->base_file, &options, &j->base_model));
    return open_subject(j, j->base_model, &options, &j->base);
}

static qm_status measure(job *j) {
    QM_TRY(cli_read_prose(j->text_path, &j->text, &j->text_length));
    QM_TRY(cli_compute_outline(&j->compute, j->model_path));
    j->vocab_size = qm_model_get_info(j->compute.model)->vocab_size;
    QM_TRY(tokenize(j, j->compute.file, &j->tested));
    QM_TRY(j->base_path ? check_base(j) : QM_OK);
    QM_TRY(load_subjects(j));

    j->chunks = j->tested.tokens.count / (size_t)j->context;
    if (j->max_chunks > 0) {
        j->chunks = qm_min(j->chunks, (size_t)j->max_chunks);
    }
    char label[40] = "";
    for (size_t i = 0; i < j->chunks; i++) {
        cli_progress(label, (double)i / (double)j->chunks);
        QM_TRY(score_chunk(j, j->tested.tokens.ids + i * (size_t)j->context));
        snprintf(label, sizeof label, "%.4f so far", exp(j->tested.surprise.mean));
    }
    cli_progress_clear();
    return QM_OK;
}

typedef struct result {
    const char *label;
    const char *key;
    double value;
    double error;
} result;

static result perplexity_of(const subject *s, const char *label, const char *key) {
    const double value = exp(s->surprise.mean);
    return (result){label, key, value, value * standard_error(&s->surprise)};
}

static void print_text(const job *j, const result *results, size_t count) {
    for (size_t i = 0; i < count; i++) {
        printf("%s: %.6g +/- %.3g\n", results[i].label, results[i].value, results[i].error);
    }
    printf("scored: %zu tokens, in %zu chunks of %" PRId64 "\n", j->tested.surprise.count,
           j->chunks, j->context);
}

static qm_status print_json(const job *j, const result *results, size_t count) {
    json_t *json = json_object();
    for (size_t i = 0; i < count; i++) {
        char error_key[40];
        snprintf(error_key, sizeof error_key, "%s_error", results[i].key);
        cli_json_set(&json, results[i].key, cli_json_real(results[i].value));
        cli_json_set(&json, error_key, cli_json_real(results[i].error));
    }
    cli_json_set(&json, "scored_tokens", cli_json_count(j->tested.surprise.count));
    cli_json_set(&json, "chunks", cli_json_count(j->chunks));
    cli_json_set(&json, "context", json_integer(j->context));
    return cli_json_print(json);
}

static qm_status report(const job *j, bool as_json) {
    const result results[] = {
        perplexity_of(&j->tested, "perplexity", "perplexity"),
        perplexity_of(&j->base, "base perplexity", "base_perplexity"),
        {"KL divergence", "kl_divergence", j->divergence.mean, standard_error(&j->divergence)},
        {"top-1 agreement", "top1_agreement", j->agreement.mean, standard_error(&j->agreement)},
    };
    const size_t count = j->base_model != NULL ? QM_COUNT(results) : 1;
    if (as_json) {
        return print_json(j, results, count);
    }
    print_text(j, results, count);
    return QM_OK;
}

static int perplexity(const cli_command *command, int argc, char **argv) {
    job j = {.context = 512, .max_chunks = -1};
    const char *output = "text";
    const cli_option options[] = {
        {"-m, --model", "FILE", "a GGUF file", .required = true, .text = &j.model_path,
         .file = CLI_MODEL},
        {"-f, --file", "FILE", "the text; - is standard input", .required = true,
         .text = &j.text_path, .file = CLI_INPUT},
        {"-c, --ctx-size", "N", "tokens in a chunk (default 512)", .integer = &j.context,
         .least = 4, .most = QM_MAX_CONTEXT},
        {"-b, --batch-size", "N", "tokens in one pass", .integer = &j.batch, .least = 1,
         .most = QM_MAX_CONTEXT},
        {"--chunks", "N", "stop after N chunks (default -1: all)", .integer = &j.max_chunks,
         .least = -1, .most = INT32_MAX},
        {"--kl-base", "FILE", "also compare each prediction with this model's",
         .text = &j.base_path, .file = CLI_MODEL},
        {"-o, --output", "FORMAT", "text (the default) or json", .text = &output,
         .choices = "text|json"},
        {.more = cli_cache_options(&j.compute)},
        {.more = cli_compute_options(&j.compute)},
        {0},
    };
    cli_parse(command, options, argc, argv);
    if (j.max_chunks == 0) {
        return cli_misuse(command, "--chunks takes a number from 1 up, or -1 for all");
    }
    qm_status status = measure(&j);
    if (status == QM_OK) {
        status = report(&j, strcmp(output, "json") == 0);
    }
    close_subject(&j.tested);
    close_subject(&j.base);
    qm_model_release(j.base_model);
    qm_gguf_close(j.base_file);
    free(j.text);
    return cli_compute_finish(&j.compute, status);
}

const cli_command cli_perplexity = {
    .name = "perplexity",
    .summary = "Measure how well a model predicts a text",
    .usage = "-m MODEL -f TEXT [OPTIONS]",
    .examples =
        "  qmill perplexity -m model.gguf -f wiki.test.raw\n"
        "  qmill perplexity -m q4_k_m.gguf -f wiki.test.raw --kl-base f16.gguf --chunks 20\n",
    .run = perplexity,
};

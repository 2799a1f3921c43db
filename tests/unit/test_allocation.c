/* Fails each allocation in turn, be it ours, Jansson's, PCRE2's or the C library's. */
#include "base/common.h"
#include "support/sandbox.h"

#include <qmill/generate.h>
#include <qmill/quantize.h>

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifndef __has_feature
#define __has_feature(name) 0 /* NOLINT(bugprone-reserved-identifier) */
#endif

/* NEXT() names the allocator that ours stands before. The address sanitizer looks for leaks itself,
 * and hands out blocks that ours does not see. */
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#define NEXT(name) __interceptor_##name
#define COUNTS_BLOCKS false
#elif defined(__GLIBC__) && !defined(QM_SANITIZED)
#define NEXT(name) __libc_##name
#define COUNTS_BLOCKS true
#endif

#define OUTPUT "out.gguf"
#define EARLIER "an earlier output"

enum { WIDTH = 32, VOCAB = 8, MOST_BYTES = 1 << 16 };

/* The allocation that finds 0 here fails. Workers allocate nothing but their own start-up. */
static _Thread_local long allocations_left = -1;
static atomic_long live_blocks;

#ifdef NEXT
/* NOLINTBEGIN(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name) */
void *NEXT(malloc)(size_t bytes);
void *NEXT(calloc)(size_t count, size_t bytes);
void *NEXT(memalign)(size_t alignment, size_t bytes);
void *NEXT(realloc)(void *memory, size_t bytes);
void NEXT(free)(void *memory);

/* These run before the sanitizer is ready. */
#define EARLY __attribute__((no_sanitize_address))

EARLY static bool grant(long blocks) {
    if (allocations_left-- == 0) {
        errno = ENOMEM;
        return false;
    }
    live_blocks += blocks;
    return true;
}

EARLY QM_API void *malloc(size_t bytes) {
    return grant(1) ? NEXT(malloc)(bytes) : NULL;
}

EARLY QM_API void *calloc(size_t count, size_t bytes) {
    return grant(1) ? NEXT(calloc)(count, bytes) : NULL;
}

EARLY QM_API void *aligned_alloc(size_t alignment, size_t bytes) {
    return grant(1) ? NEXT(memalign)(alignment, bytes) : NULL;
}

EARLY QM_API void *realloc(void *memory, size_t bytes) {
    return grant(memory == NULL) ? NEXT(realloc)(memory, bytes) : NULL;
}

EARLY QM_API void free(void *memory) {
    live_blocks -= memory != NULL;
    NEXT(free)(memory);
}

EARLY QM_API void *mmap(void *at, size_t bytes, int protection, int flags, int file, off_t offset) {
    return grant(0) ? mmap64(at, bytes, protection, flags, file, offset) : MAP_FAILED;
}
/* NOLINTEND(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name) */
#else
#define COUNTS_BLOCKS false
#endif

static void write_text(const char *name, const char *text) {
    sandbox_write(name, text, strlen(text));
}

/* Every tensor is a vector or a matrix of WIDTH columns. */
static const struct {
    const char *name;
    size_t rows; /* 0 for a vector */
} tensors[] = {
    {"embed_tokens", VOCAB},
    {"norm", 0},
    {"layers.0.input_layernorm", 0},
    {"layers.0.post_attention_layernorm", 0},
    {"layers.0.self_attn.q_proj", WIDTH},
    {"layers.0.self_attn.k_proj", WIDTH},
    {"layers.0.self_attn.v_proj", WIDTH},
    {"layers.0.self_attn.o_proj", WIDTH},
    {"layers.0.block_sparse_moe.gate", 1},
    {"layers.0.block_sparse_moe.experts.0.w1", WIDTH},
    {"layers.0.block_sparse_moe.experts.0.w2", WIDTH},
    {"layers.0.block_sparse_moe.experts.0.w3", WIDTH},
};

static void write_shard(const char *name, size_t first, size_t end) {
    FILE *file = fopen(name, "wb");
    assert_non_null(file);
    fseek(file, sizeof(uint64_t), SEEK_SET);
    size_t values = 0;
    for (size_t i = first; i < end; i++) {
        fprintf(file, "%c\"model.%s.weight\": {\"dtype\": \"F32\", \"shape\": [",
                i == first ? '{' : ',', tensors[i].name);
        if (tensors[i].rows > 0) {
            fprintf(file, "%zu, ", tensors[i].rows);
        }
        const size_t begin = values;
        values += qm_max(tensors[i].rows, 1) * WIDTH;
        fprintf(file, "%d], \"data_offsets\": [%zu, %zu]}", WIDTH, 4 * begin, 4 * values);
    }
    fputc('}', file);
    const uint64_t header_bytes = (uint64_t)ftell(file) - sizeof header_bytes;
    for (size_t i = 0; i < values; i++) {
        fwrite(&(float){(float)(i * i % 23) / 16 - 0.7F}, sizeof(float), 1, file);
    }
    rewind(file);
    fwrite(&header_bytes, sizeof header_bytes, 1, file);
    assert_int_equal(fclose(file), 0);
}

/* A Mixtral with byte-level BPE, in the sandbox itself. */
static void write_checkpoint(void) {
    write_text("config.json",
               "{\"model_type\": \"mixtral\", \"vocab_size\": 8, \"num_hidden_layers\": 1,"
               " \"hidden_size\": 32, \"intermediate_size\": 32, \"num_attention_heads\": 2,"
               " \"num_local_experts\": 1, \"num_experts_per_tok\": 1,"
               " \"tie_word_embeddings\": true, \"rope_scaling\": {\"type\": \"llama3\","
               " \"factor\": 2, \"low_freq_factor\": 1, \"high_freq_factor\": 4}}");
    write_text("model.safetensors.index.json", "{\"weight_map\": {\"a\": \"1\", \"b\": \"2\"}}");
    write_shard("1", 0, 2);
    write_shard("2", 2, QM_COUNT(tensors));
    write_text("tokenizer.json",
               "{\"pre_tokenizer\": {\"type\": \"ByteLevel\"}, \"added_tokens\": [{\"id\": 3,"
               " \"content\": \"<|im_end|>\"}], \"model\": {\"merges\": [\"a b\"],"
               " \"vocab\": {\"a\": 0, \"b\": 1, \"ab\": 2}}}");
    write_text("chat_template.jinja",
               "<|im_start|>system\nab<|im_end|>\n{{ text }}<|im_start|>assistant\n");
}

/* Pieces <unk>, <s>, </s>, a, b and ab; BPE with byte fallback; spaces are left alone. */
static void write_sentencepiece(void) {
    static const char model[] = "\n\t\n\5<unk>\30\2\n\7\n\3<s>\30\3\n\10\n\4</s>\30\3"
                                "\n\3\n\1a\n\3\n\1b\n\4\n\2ab"
                                "\22\5\30\2\230\2\1\32\2\40\0";
    assert_int_equal(remove("tokenizer.json"), 0);
    sandbox_write("tokenizer.model", model, sizeof model - 1);
}

/* What a job gives, to be compared with what it gives when nothing fails. */
typedef struct result {
    int32_t tokens[2];
    float logits[VOCAB];
    size_t file_bytes;
    char file[MOST_BYTES];
} result;

/* All that a job makes, so that it can return at the first failure. */
typedef struct job {
    result *result;
    qm_device *device;
    qm_gguf_writer *writer;
    qm_gguf *file;
    qm_tokenizer *tokenizer;
    qm_detokenizer *detokenizer;
    qm_chat *chat;
    qm_tokens tokens;
    qm_sampler *sampler;
    qm_model *model;
    qm_context *context;
    qm_generator *generator;
    qm_request *requests[2];
} job;

typedef qm_status (*job_fn)(job *j);

static void release(job *j) {
    qm_request_release(j->requests[0]);
    qm_request_release(j->requests[1]);
    qm_generator_release(j->generator);
    qm_context_release(j->context);
    qm_model_release(j->model);
    qm_sampler_release(j->sampler);
    qm_tokens_release(&j->tokens);
    qm_chat_release(j->chat);
    qm_detokenizer_release(j->detokenizer);
    qm_tokenizer_release(j->tokenizer);
    qm_gguf_close(j->file);
    qm_gguf_writer_close(j->writer);
    qm_device_close(j->device);
}

static int lowest_free_descriptor(void) {
    const int descriptor = open(".", O_RDONLY);
    close(descriptor);
    return descriptor;
}

static bool a_sandbox_file_is_mapped(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    bool found = false;
    for (char line[512]; maps != NULL && !found && fgets(line, sizeof line, maps) != NULL;) {
        found = strstr(line, "/qmill-test-") != NULL;
    }
    if (maps != NULL) {
        fclose(maps);
    }
    return found;
}

/* Returns whether the job got as far as the allocation that fails, which -1 is for none. */
static bool attempt(job_fn run, long failing, result *found, qm_status *status) {
    memset(found, 0, sizeof *found);
    write_text(OUTPUT, EARLIER);
    job j = {.result = found};
    allocations_left = failing;
    *status = run(&j);
    release(&j);
    const bool reached = allocations_left < 0;
    allocations_left = -1;
    found->file_bytes = sandbox_read(OUTPUT, found->file, sizeof found->file);
    return reached;
}

/* A failure that the job can do without must leave the result as it is. */
static void fail_each_allocation(job_fn run) {
#ifndef NEXT
    skip();
#endif
    static result wanted;
    static result found;
    qm_status status = QM_OK;
    attempt(run, -1, &wanted, &status);
    assert_ok(status);
    const size_t files = sandbox_file_count();
    const int descriptor = lowest_free_descriptor();
    const long blocks = live_blocks;
    long refusals = 0;
    for (long failing = 0; attempt(run, failing, &found, &status); failing++) {
        if (status == QM_OK) {
            assert_memory_equal(&found, &wanted, sizeof wanted);
        } else {
            assert_fails(status, QM_ERR_MEMORY, "memory");
            assert_string_equal(found.file, EARLIER);
            refusals++;
        }
        assert_true(!COUNTS_BLOCKS || live_blocks == blocks);
        assert_int_equal(sandbox_file_count(), files);
    }
    assert_ok(status);
    assert_true(refusals > 0);
    assert_int_equal(lowest_free_descriptor(), descriptor);
    assert_false(a_sandbox_file_is_mapped());
}

static qm_status open_device(job *j, uint32_t threads) {
    const qm_device_options options = {.size = sizeof options, .threads = threads};
    return qm_device_open("cpu", &options, &j->device);
}

static qm_status import(job *j) {
    QM_TRY(open_device(j, 1));
    return qm_quantize(j->device, ".", OUTPUT, "f16", NULL);
}

static void write_model(void) {
    job j = {0};
    assert_ok(import(&j));
    release(&j);
    assert_int_equal(rename(OUTPUT, "model.gguf"), 0);
}

static qm_status requantize(job *j) {
    const qm_type_override override = {"attn_[qk]", QM_TYPE_Q4_0};
    const qm_quantize_options options = {
        .size = sizeof options, .overrides = &override, .override_count = 1};
    QM_TRY(open_device(j, 1));
    return qm_quantize(j->device, "model.gguf", OUTPUT, "q8_0", &options);
}

static qm_status calibrate(job *j) {
    const qm_calibration_text text = {sizeof text, "abababab", 8, .chunk_size = 2,
                                      .most_chunks = 1};
    QM_TRY(open_device(j, 1));
    return qm_quantize(j->device, "model.gguf", OUTPUT, "q4_0",
                       &(qm_quantize_options){sizeof(qm_quantize_options), .calibration = &text});
}

/* The model is its own draft model. */
static qm_status generate(job *j) {
    QM_TRY(open_device(j, 1));
    QM_TRY(qm_gguf_open("model.gguf", &j->file));
    QM_TRY(qm_tokenizer_load(j->file, &j->tokenizer));
    QM_TRY(qm_model_load(j->device, j->file, &j->model));
    const qm_generator_options drafting = {sizeof drafting, .draft_model = j->model, j->tokenizer};
    QM_TRY(qm_generator_create(j->model, j->tokenizer, &drafting, &j->generator));
    const qm_request_options options = {
        .size = sizeof options,
        .prompt = (const int32_t[]){0, 1, 0},
        .prompt_count = 3,
        .max_tokens = 5,
        .stops = &(qm_string){"never", 5},
        .stop_count = 1,
    };
    for (size_t i = 0; i < QM_COUNT(j->requests); i++) {
        QM_TRY(qm_request_start(j->generator, &options, &j->requests[i]));
    }
    for (size_t i = 0; i < QM_COUNT(j->requests); i++) {
        for (qm_piece piece = {sizeof piece}; piece.finish == QM_FINISH_NONE;) {
            QM_TRY(qm_request_next(j->requests[i], &piece));
            j->result->tokens[i] += (piece.token + 1) * (int32_t)piece.generated;
        }
    }
    return QM_OK;
}

static qm_status reply(job *j) {
    const qm_message question = {QM_ROLE_USER, {"ab ba", 5}};
    const qm_sampler_options sampling = QM_SAMPLER_DEFAULTS;
    const qm_context_options options = {.size = sizeof options, .capacity = 64};
    float *logits = j->result->logits;
    QM_TRY(open_device(j, 2));
    QM_TRY(qm_gguf_open("model.gguf", &j->file));
    QM_TRY(qm_tokenizer_load(j->file, &j->tokenizer));
    QM_TRY(qm_detokenizer_create(j->tokenizer, 0, &j->detokenizer));
    QM_TRY(qm_chat_create(j->tokenizer, NULL, &j->chat));
    QM_TRY(qm_chat_encode(j->chat, &question, 1, &j->tokens));
    QM_TRY(qm_sampler_create(VOCAB, &sampling, &j->sampler));
    QM_TRY(qm_model_load(j->device, j->file, &j->model));
    QM_TRY(qm_context_create(j->model, &options, &j->context));
    if (qm_context_eval(j->context, j->tokens.ids, j->tokens.count, 1, logits) != QM_OK) {
        /* The context must be fit for another try. */
        QM_TRY(qm_context_eval(j->context, j->tokens.ids, j->tokens.count, 1, logits));
    }
    for (int32_t *token = j->result->tokens; token < j->result->tokens + 2; token++) {
        QM_TRY(qm_sampler_pick(j->sampler, logits, j->tokens.ids, j->tokens.count, token));
        QM_TRY(qm_context_eval(j->context, token, 1, 1, logits));
    }
    return QM_OK;
}

/* A failed call must change no sequence, and leave the context fit for work that needs no more
 * pages, here in sequence 2. So each is tried twice. */
static qm_status eval_twice(job *j, const qm_sequence_input *inputs, size_t count) {
    if (qm_context_eval_sequences(j->context, inputs, count) == QM_OK) {
        return QM_OK;
    }
    const qm_sequence_input small = {2, inputs->tokens, 1};
    QM_TRY(qm_context_eval_sequences(j->context, &small, 1));
    return qm_context_eval_sequences(j->context, inputs, count);
}

/* The cache grows twice, and copies a shared page. */
static qm_status fork_and_grow(job *j) {
    static const int32_t tokens[QM_PAGE_SIZE + 1] = {1, 2, 3};
    const qm_context_options options = {.size = sizeof options, .sequences = 3};
    const qm_sequence_input both[] = {{0, tokens, 2}, {1, tokens + 1, 1, 1, j->result->logits}};
    QM_TRY(open_device(j, 1));
    QM_TRY(qm_gguf_open("model.gguf", &j->file));
    QM_TRY(qm_model_load(j->device, j->file, &j->model));
    QM_TRY(qm_context_create(j->model, &options, &j->context));
    QM_TRY(eval_twice(j, &(qm_sequence_input){2, tokens, 1}, 1));
    QM_TRY(eval_twice(j, &(qm_sequence_input){0, tokens, QM_COUNT(tokens)}, 1));
    QM_TRY(qm_context_fork(j->context, 0, 1));
    return eval_twice(j, both, QM_COUNT(both));
}

static qm_status write_part(job *j, const char *name, uint16_t index) {
    const qm_gguf_entry place = {"split.no", QM_GGUF_U16, false, 1, &index};
    const qm_gguf_entry count = {"split.count", QM_GGUF_U16, false, 1, &(uint16_t){2}};
    const qm_gguf_tensor tensor = {.name = name, .type = QM_TYPE_F32, .dims = 1, .shape = {1}};
    qm_gguf_writer_close(j->writer);
    QM_TRY(qm_gguf_writer_open(name, &j->writer));
    QM_TRY(qm_gguf_writer_set(j->writer, &place));
    QM_TRY(qm_gguf_writer_set(j->writer, &count));
    QM_TRY(qm_gguf_writer_add_tensor(j->writer, &tensor));
    QM_TRY(qm_gguf_writer_write(j->writer, &(float){1}, sizeof(float)));
    return qm_gguf_writer_finish(j->writer);
}

static qm_status write_and_open_shards(job *j) {
    QM_TRY(write_part(j, "a-00001-of-00002.gguf", 0));
    QM_TRY(write_part(j, "a-00002-of-00002.gguf", 1));
    return qm_gguf_open("a-00001-of-00002.gguf", &j->file);
}

static void a_split_gguf_survives_any_failed_allocation(void **state) {
    (void)state;
    fail_each_allocation(write_and_open_shards);
}

static void importing_survives_any_failed_allocation(void **state) {
    (void)state;
    write_checkpoint();
    fail_each_allocation(import);
    write_sentencepiece();
    fail_each_allocation(import);
}

static void quantizing_survives_any_failed_allocation(void **state) {
    (void)state;
    write_checkpoint();
    write_model();
    fail_each_allocation(requantize);
    fail_each_allocation(calibrate);
}

static void replying_survives_any_failed_allocation(void **state) {
    (void)state;
    write_checkpoint();
    write_model();
    fail_each_allocation(reply);
    fail_each_allocation(fork_and_grow);
    fail_each_allocation(generate);
    write_sentencepiece();
    write_model();
    fail_each_allocation(reply);
}

int main(void) {
    if (access("/dev/shm", W_OK) == 0) {
        setenv("TMPDIR", "/dev/shm", false); /* thousands of outputs are flushed to the disk */
    }
    const struct CMUnitTest tests[] = {
        sandboxed_test(a_split_gguf_survives_any_failed_allocation),
        sandboxed_test(importing_survives_any_failed_allocation),
        sandboxed_test(quantizing_survives_any_failed_allocation),
        sandboxed_test(replying_survives_any_failed_allocation),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

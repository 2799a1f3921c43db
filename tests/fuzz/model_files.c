#include "model_files.h"

#include "base/common.h"

#include <qmill/model.h>
#include <qmill/quantize.h>
#include <qmill/text.h>

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FILE_MARK "\n==> "

enum { NAME_BYTES = 48, MOST_FILES = 16 };

static char folder[32];
static qm_device *device;

void fuzz_require(bool holds, const char *promise) {
    if (!holds) {
        fprintf(stderr, "Broken promise: %s (last error: %s)\n", promise, qm_last_error());
        abort();
    }
}

static void close_device(void) {
    qm_device_close(device);
}

qm_device *fuzz_device(void) {
    if (device == NULL) {
        const qm_device_options options = {.size = sizeof options, .threads = 1};
        fuzz_require(qm_device_open("cpu", &options, &device) == QM_OK, "the CPU opens");
        atexit(close_device);
    }
    return device;
}

static void empty_folder(void) {
    DIR *listing = opendir(fuzz_folder());
    for (const struct dirent *entry = NULL; listing != NULL && (entry = readdir(listing));) {
        fuzz_require(strstr(entry->d_name, ".partial") == NULL, "no temporary file is left");
        unlinkat(dirfd(listing), entry->d_name, 0);
    }
    if (listing != NULL) {
        closedir(listing);
    }
}

static void remove_folder(void) {
    empty_folder();
    rmdir(folder);
}

const char *fuzz_folder(void) {
    if (folder[0] == '\0') {
        const char *parent = access("/dev/shm", W_OK) == 0 ? "/dev/shm" : "/tmp";
        snprintf(folder, sizeof folder, "%s/qmill-fuzz-XXXXXX", parent);
        fuzz_require(mkdtemp(folder) != NULL, "there is a scratch folder");
        atexit(remove_folder);
    }
    return folder;
}

fuzz_path fuzz_path_of(const char *name) {
    fuzz_path path;
    snprintf(path.text, sizeof path.text, "%s/%s", fuzz_folder(), name);
    return path;
}

static void write_parts(const char *name, const qm_string *parts, size_t count) {
    const int file = open(fuzz_path_of(name).text, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    fuzz_require(file >= 0, "a scratch file opens");
    for (size_t i = 0; i < count; i++) {
        const ssize_t written = write(file, parts[i].data, parts[i].length);
        fuzz_require(written == (ssize_t)parts[i].length, "a scratch file is written");
    }
    close(file);
}

void fuzz_write(const char *name, qm_string contents) {
    write_parts(name, &contents, 1);
}

/* Takes from `text` all up to the first `mark`, and the mark. */
static qm_string take_until(qm_string *text, const char *mark, size_t mark_bytes) {
    const char *found = memmem(text->data, text->length, mark, mark_bytes);
    const qm_string before = {text->data, found ? (size_t)(found - text->data) : text->length};
    const size_t taken = qm_min(before.length + mark_bytes, text->length);
    *text = (qm_string){text->data + taken, text->length - taken};
    return before;
}

/* Names keep their letters, digits and inner dots, so that they stay within the folder. */
static void unpack_file(qm_string contents) {
    const qm_string line = take_until(&contents, "\n", 1);
    char name[NAME_BYTES] = "_";
    for (size_t i = 0; i < qm_min(line.length, sizeof name - 1); i++) {
        const bool is_kept = isalnum((unsigned char)line.data[i]) || (i > 0 && line.data[i] == '.');
        name[i] = is_kept ? line.data[i] : '_';
    }
    if (strstr(name, ".partial") != NULL || strcmp(name, FUZZ_OUTPUT) == 0) {
        return;
    }
    if (strstr(name, ".json") != NULL || strstr(name, ".safetensors") == NULL ||
        contents.length < 2 || memcmp(contents.data, "{\"", 2) != 0) {
        fuzz_write(name, contents);
        return;
    }
    const qm_string header = take_until(&contents, "", 1);
    const uint64_t length = header.length;
    const qm_string parts[] = {{(const char *)&length, sizeof length}, header, contents};
    write_parts(name, parts, QM_COUNT(parts));
}

void fuzz_unpack(const uint8_t *data, size_t size) {
    empty_folder();
    qm_string rest = {(const char *)data, size};
    take_until(&rest, FILE_MARK, strlen(FILE_MARK));
    for (size_t i = 0; i < MOST_FILES && rest.length > 0; i++) {
        unpack_file(take_until(&rest, FILE_MARK, strlen(FILE_MARK)));
    }
}

qm_gguf *fuzz_quantize(const char *source, const char *mix) {
    const fuzz_path output = fuzz_path_of(FUZZ_OUTPUT);
    unlink(output.text);
    if (qm_quantize(fuzz_device(), source, output.text, mix, NULL) != QM_OK) {
        fuzz_require(access(output.text, F_OK) != 0, "a failure writes nothing");
        return NULL;
    }
    qm_gguf *file = NULL;
    const qm_status status = qm_gguf_open(output.text, &file);
    /* The size of a tiny TurboQuant tensor cannot tell which fork's type it has. */
    fuzz_require(status == QM_OK || strstr(qm_last_error(), "is ambiguous") != NULL,
                 "what is written can be read");
    return file;
}

static void detokenize(const qm_tokenizer *tokenizer, const qm_tokens *tokens) {
    qm_detokenizer *detokenizer = NULL;
    const uint32_t flags = QM_DECODE_NEW_TEXT | QM_DECODE_SHOW_SPECIAL;
    fuzz_require(qm_detokenizer_create(tokenizer, flags, &detokenizer) == QM_OK, "it decodes");
    qm_string text;
    for (size_t i = 0; i < tokens->count; i++) {
        fuzz_require(qm_detokenizer_push(detokenizer, tokens->ids[i], &text) == QM_OK,
                     "every token is in the vocabulary");
    }
    qm_detokenizer_finish(detokenizer, &text);
    qm_detokenizer_release(detokenizer);
}

static void converse(const qm_tokenizer *tokenizer, qm_string text, qm_tokens *tokens) {
    const qm_message messages[] = {
        {QM_ROLE_SYSTEM, {"a", 1}},
        {QM_ROLE_USER, {" b ", 3}},
        {QM_ROLE_ASSISTANT, text},
        {QM_ROLE_USER, {"", 0}},
    };
    qm_chat *chat = NULL;
    if (qm_chat_create(tokenizer, NULL, &chat) == QM_OK) {
        const size_t before = tokens->count;
        fuzz_require(qm_chat_encode(chat, messages, 4, tokens) == QM_OK || tokens->count == before,
                     "a chat that is refused appends nothing");
    }
    qm_chat_release(chat);
}

void fuzz_use_tokenizer(const qm_gguf *file, qm_string text) {
    qm_tokenizer *tokenizer = NULL;
    if (qm_tokenizer_load(file, &tokenizer) != QM_OK) {
        return;
    }
    qm_tokens tokens = {0};
    const uint32_t flags = QM_ENCODE_ADD_SPECIAL | QM_ENCODE_PARSE_SPECIAL;
    fuzz_require(qm_tokenizer_encode(tokenizer, text.data, text.length, flags, &tokens) == QM_OK,
                 "any bytes encode");
    converse(tokenizer, text, &tokens);
    for (int32_t token = 0; token < (int32_t)qm_tokenizer_get_info(tokenizer)->vocab_size;
         token++) {
        qm_tokens_append(&tokens, token);
    }
    detokenize(tokenizer, &tokens);
    qm_tokens_release(&tokens);
    qm_tokenizer_release(tokenizer);
}

/* A prompt of two tokens, then the token that the model picks. */
static void generate(qm_context *context, uint32_t vocab_size) {
    const qm_sampler_options options = QM_SAMPLER_DEFAULTS;
    qm_sampler *sampler = NULL;
    fuzz_require(qm_sampler_create(vocab_size, &options, &sampler) == QM_OK, "it samples");
    float *logits = calloc(vocab_size, sizeof *logits);
    int32_t tokens[3] = {0, (int32_t)vocab_size - 1};
    if (qm_context_eval(context, tokens, 2, 1, logits) == QM_OK &&
        qm_sampler_pick(sampler, logits, tokens, 2, &tokens[2]) == QM_OK) {
        qm_context_eval(context, &tokens[2], 1, 1, logits);
    }
    free(logits);
    qm_sampler_release(sampler);
}

void fuzz_use_model(const qm_gguf *file) {
    const qm_context_options options = {.size = sizeof options, .capacity = 4};
    qm_model *model = NULL;
    qm_context *context = NULL;
    if (qm_model_load(fuzz_device(), file, &model) == QM_OK &&
        qm_context_create(model, &options, &context) == QM_OK) {
        generate(context, qm_model_get_info(model)->vocab_size);
    }
    qm_context_release(context);
    qm_model_release(model);
}

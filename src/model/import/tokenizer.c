#include "model/import/tokenizer.h"

#include "base/common.h"
#include "base/text.h"
#include "model/import/tokens.h"
#include "model/quantize/entries.h"
#include "model/text/chat_format.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SENTENCEPIECE_FILE "tokenizer.model"
#define TEMPLATE_FILE "chat_template.jinja"

/* The files that describe a tokenizer. Versions of transformers keep the same facts in different
 * ones. */
enum { SETTINGS, SPECIAL_TOKENS, ADDED_TOKENS, GENERATION, TEMPLATE, TOKENIZER, JSON_FILES };

static const char *const file_names[JSON_FILES] = {
    [SETTINGS] = "tokenizer_config.json",
    [SPECIAL_TOKENS] = "special_tokens_map.json",
    [ADDED_TOKENS] = "added_tokens.json",
    [GENERATION] = "generation_config.json",
    [TEMPLATE] = "chat_template.json",
    [TOKENIZER] = "tokenizer.json", /* last, since it is by far the largest */
};

typedef struct importer {
    const char *folder;
    const json_t *config;
    json_t *files[JSON_FILES]; /* NULL for those that the folder lacks */
    qm_token_list list;
} importer;

/* Where both files describe a SentencePiece model, only tokenizer.model has its true scores. */
static qm_status read_vocabulary(importer *im) {
    const json_t *json = im->files[TOKENIZER];
    if (!qm_tokenizer_json_is_byte_level(json) && qm_file_exists(im->folder, SENTENCEPIECE_FILE)) {
        qm_string contents = {0};
        QM_TRY(qm_file_map(im->folder, SENTENCEPIECE_FILE, &contents));
        const qm_status status = qm_sentencepiece_read(contents, &im->list);
        qm_unmap_file(contents);
        const json_t *prefix = json_object_get(im->files[SETTINGS], "add_prefix_space");
        if (json_is_boolean(prefix)) {
            im->list.space_prefix = json_is_true(prefix);
        }
        return status;
    }
    if (json == NULL) {
        return QM_FAIL(QM_ERR_IO, "'%s' has neither tokenizer.json nor " SENTENCEPIECE_FILE,
                       im->folder);
    }
    return qm_tokenizer_json_read(json, &im->list);
}

/* A token past the end of the embeddings, often one for padding, is of no use to the model. */
static qm_status add_token(qm_token_list *list, uint64_t id, const char *text, bool special) {
    if (id >= list->size || text[0] == '\0' || list->kinds[id] == QM_TOKEN_UNKNOWN) {
        return QM_OK;
    }
    return qm_token_list_set(list, id, (qm_string){text, strlen(text)},
                             special ? QM_TOKEN_CONTROL : QM_TOKEN_USER_DEFINED);
}

static qm_status add_described_token(qm_token_list *list, uint64_t id, const json_t *token) {
    return add_token(list, id, qm_json_text(token, "content"),
                     json_is_true(json_object_get(token, "special")));
}

/* Added tokens can be listed in several files. The newest format is read last, so that it wins. */
static qm_status read_added_tokens(importer *im) {
    const char *key = NULL;
    json_t *value = NULL;
    uint64_t id = 0;
    json_object_foreach(im->files[ADDED_TOKENS], key, value) {
        if (qm_json_whole(value, im->list.size - 1, &id) && im->list.texts[id].data == NULL) {
            QM_TRY(add_token(&im->list, id, key, false));
        }
    }
    json_t *by_id = json_object_get(im->files[SETTINGS], "added_tokens_decoder");
    json_object_foreach(by_id, key, value) {
        char *end = NULL;
        id = strtoull(key, &end, 10);
        if (end == key || *end != '\0') {
            return QM_FAIL(QM_ERR_DATA, "tokenizer_config.json: '%s' is not a token id", key);
        }
        QM_TRY(add_described_token(&im->list, id, value));
    }
    const json_t *listed = json_object_get(im->files[TOKENIZER], "added_tokens");
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const json_t *token = json_array_get(listed, i);
        if (!qm_json_whole(json_object_get(token, "id"), INT32_MAX, &id)) {
            return QM_FAIL(QM_ERR_DATA, "tokenizer.json: added token '%s' has no id",
                           qm_json_text(token, "content"));
        }
        QM_TRY(add_described_token(&im->list, id, token));
    }
    return QM_OK;
}

/* Element `index` of a list of ids, or of a single one. -1 if it names no token. */
static int64_t id_at(const importer *im, const json_t *ids, size_t index) {
    const json_t *value = json_is_array(ids) || index > 0 ? json_array_get(ids, index) : ids;
    uint64_t id = 0;
    return qm_json_whole(value, im->list.size - 1, &id) ? (int64_t)id : -1;
}

/* An end token's id that is outside the vocabulary is skipped. An id that is written as a string is
 * an error, because skipping it could leave the model unable to stop. */
static qm_status check_end_ids(const json_t *settings, const char *name) {
    const json_t *ids = json_object_get(settings, "eos_token_id");
    bool has_text = json_is_string(ids);
    for (size_t i = 0; i < json_array_size(ids); i++) {
        has_text = has_text || json_is_string(json_array_get(ids, i));
    }
    return has_text ? QM_FAIL(QM_ERR_DATA, "%s: 'eos_token_id' must be given as numbers", name)
                    : QM_OK;
}

/* The id of the token for a role such as "bos", or -1. */
static int64_t special_id(const importer *im, const char *role) {
    char key[32];
    snprintf(key, sizeof key, "%s_token", role);
    const json_t *token = qm_json_given(im->files[SETTINGS], key);
    if (token == NULL) {
        token = qm_json_given(im->files[SPECIAL_TOKENS], key);
    }
    const char *text =
        json_string_value(json_is_object(token) ? json_object_get(token, "content") : token);
    const int64_t id = text ? qm_token_list_find(&im->list, text) : -1;
    snprintf(key, sizeof key, "%s_token_id", role);
    return id >= 0 ? id : id_at(im, json_object_get(im->config, key), 0);
}

/* The post-processor's template for a single text: the list of the text and the special tokens
 * around it. NULL if there is none. */
static const json_t *text_frame(const json_t *tokenizer) {
    const json_t *processor = json_object_get(tokenizer, "post_processor");
    const json_t *steps = json_object_get(processor, "processors");
    for (size_t i = 0; i < json_array_size(steps); i++) {
        if (qm_json_says(json_array_get(steps, i), "type", "TemplateProcessing")) {
            processor = json_array_get(steps, i);
        }
    }
    return json_object_get(processor, "single");
}

/* Writes a flag such as add_bos_token. It is the setting in tokenizer_config.json if there is one,
 * and otherwise `framed`: whether tokenizer.json's post-processor adds the token. */
static void write_adding(const importer *im, qm_entries *entries, const char *key, bool framed) {
    const json_t *setting = json_object_get(im->files[SETTINGS], key);
    qm_put_bool(entries, key, json_is_boolean(setting) ? json_is_true(setting) : framed);
}

static void write_id(qm_entries *entries, const char *key, int64_t id) {
    if (id >= 0) {
        qm_put_u32(entries, key, (uint32_t)id);
    }
}

/* A model may have several end tokens. A GGUF has keys for two besides eos_token_id. */
static void write_other_ends(const importer *im, qm_entries *entries, int64_t eos) {
    static const char *const keys[] = {"eot_token_id", "eom_token_id"};
    const json_t *ids = qm_json_given(im->files[GENERATION], "eos_token_id");
    if (ids == NULL) {
        ids = json_object_get(im->config, "eos_token_id");
    }
    size_t written = 0;
    for (size_t i = qm_max(json_array_size(ids), 1); i-- > 0 && written < QM_COUNT(keys);) {
        const int64_t id = id_at(im, ids, i);
        if (id >= 0 && id != eos) {
            write_id(entries, keys[written++], id);
        }
    }
}

static qm_status write_special_tokens(const importer *im, qm_gguf_writer *writer) {
    qm_entries entries = {.writer = writer, .prefix = "tokenizer.ggml"};
    const json_t *frame = text_frame(im->files[TOKENIZER]);
    const json_t *opener = json_object_get(json_array_get(frame, 0), "SpecialToken");
    const json_t *closer =
        json_object_get(json_array_get(frame, json_array_size(frame) - 1), "SpecialToken");
    const int64_t opener_id =
        opener ? qm_token_list_find(&im->list, qm_json_text(opener, "id")) : -1;
    const int64_t eos = special_id(im, "eos");

    write_id(&entries, "bos_token_id", opener_id >= 0 ? opener_id : special_id(im, "bos"));
    write_id(&entries, "eos_token_id", eos);
    write_other_ends(im, &entries, eos);
    write_id(&entries, "unknown_token_id", special_id(im, "unk"));
    write_id(&entries, "padding_token_id", special_id(im, "pad"));
    write_adding(im, &entries, "add_bos_token", opener != NULL || im->files[TOKENIZER] == NULL);
    write_adding(im, &entries, "add_eos_token", closer != NULL);
    return entries.status;
}

/* Line ends become LF, as they do when transformers reads the file. */
static qm_status write_template_text(qm_string text, qm_entries *entries) {
    QM_TRY(qm_check_template_length(text.length));
    QM_TRY(qm_refuse_utf16(text.data, text.length, TEMPLATE_FILE));
    char *plain = malloc(text.length + 1);
    if (plain == NULL) {
        return qm_out_of_memory();
    }
    const size_t length = qm_plain_text(text.data, text.length, plain);
    qm_put_string(entries, "chat_template", (qm_string){plain, length});
    free(plain);
    return entries->status;
}

static qm_status write_template_file(const char *folder, qm_entries *entries) {
    qm_string contents = {0};
    QM_TRY(qm_file_map(folder, TEMPLATE_FILE, &contents));
    const qm_status status = write_template_text(contents, entries);
    qm_unmap_file(contents);
    return status;
}

/* In JSON, the template is a string or a list of {"name", "template"}. */
static qm_status write_chat_template(const importer *im, qm_gguf_writer *writer) {
    qm_entries entries = {.writer = writer, .prefix = "tokenizer"};
    if (qm_file_exists(im->folder, TEMPLATE_FILE)) {
        return write_template_file(im->folder, &entries);
    }
    const json_t *given = qm_json_given(im->files[SETTINGS], "chat_template");
    if (given == NULL) {
        given = json_object_get(im->files[TEMPLATE], "chat_template");
    }
    const char *text = json_string_value(given);
    for (size_t i = 0; i < json_array_size(given); i++) {
        if (qm_json_says(json_array_get(given, i), "name", "default")) {
            text = qm_json_text(json_array_get(given, i), "template");
        }
    }
    return text ? write_template_text((qm_string){text, strlen(text)}, &entries) : QM_OK;
}

static qm_status import(importer *im, uint32_t vocab_size, qm_gguf_writer *writer) {
    for (size_t i = 0; i < JSON_FILES; i++) {
        const qm_json_size limit = i == TOKENIZER ? qm_json_lists : qm_json_settings;
        QM_TRY(qm_json_load(im->folder, file_names[i], QM_OPTIONAL, limit, &im->files[i]));
    }
    QM_TRY(check_end_ids(im->config, "config.json"));
    QM_TRY(check_end_ids(im->files[GENERATION], file_names[GENERATION]));
    QM_TRY(qm_token_list_init(&im->list, vocab_size));
    QM_TRY(read_vocabulary(im));
    QM_TRY(read_added_tokens(im));
    QM_TRY(qm_token_list_write(&im->list, writer));
    QM_TRY(write_special_tokens(im, writer));
    return write_chat_template(im, writer);
}

qm_status qm_import_tokenizer(const char *folder, const json_t *config, uint32_t vocab_size,
                              qm_gguf_writer *writer) {
    importer im = {.folder = folder, .config = config};
    const qm_status status = import(&im, vocab_size, writer);
    qm_token_list_release(&im.list);
    for (size_t i = 0; i < JSON_FILES; i++) {
        json_decref(im.files[i]);
    }
    return status;
}

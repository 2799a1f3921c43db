/* The tokens that begin and end a text, and the others that a GGUF names. */
#include "base/common.h"
#include "model/entries.h"
#include "model/import/tokenizer_files.h"
#include "model/text/own_keys.h"

#include <stdio.h>

enum { MOST_ENDS = 256 };

/* A multimodal model may have a field in either place. */
static const json_t *config_field(const qm_tokenizer_import *im, const char *key) {
    const json_t *value = qm_json_given(im->config, key);
    return value ? value : qm_json_given(json_object_get(im->config, "text_config"), key);
}

/* Element `index` of a list of ids, or of a single one. -1 if it names no token. */
static int64_t id_at(const qm_tokenizer_import *im, const json_t *ids, size_t index) {
    const json_t *value = json_is_array(ids) || index > 0 ? json_array_get(ids, index) : ids;
    uint64_t id = 0;
    return qm_json_whole(value, im->list.size - 1, &id) ? (int64_t)id : -1;
}

/* An id that is written as a string is an error, because skipping it could leave the model unable
 * to stop. */
static qm_status check_end_ids(const json_t *ids, const char *name) {
    bool has_text = json_is_string(ids);
    for (size_t i = 0; i < json_array_size(ids); i++) {
        has_text = has_text || json_is_string(json_array_get(ids, i));
    }
    if (json_array_size(ids) > MOST_ENDS) {
        return QM_FAIL(QM_ERR_DATA, "%s: 'eos_token_id' has over %d ids", name, MOST_ENDS);
    }
    return has_text ? QM_FAIL(QM_ERR_DATA, "%s: 'eos_token_id' must be given as numbers", name)
                    : QM_OK;
}

/* The id of the token for a role such as "bos", or -1. */
static int64_t special_id(const qm_tokenizer_import *im, const char *role) {
    char key[32];
    const char *text = qm_named_token(im, role);
    const int64_t id = text ? qm_token_list_find(&im->list, text) : -1;
    snprintf(key, sizeof key, "%s_token_id", role);
    return id >= 0 ? id : id_at(im, config_field(im, key), 0);
}

/* The post-processor's template for a single text: the list of the text and the special tokens
 * around it. NULL if there is none. */
static const json_t *text_frame(const qm_tokenizer_import *im) {
    const json_t *processor = qm_json_given(im->files[QM_FILE_TOKENIZER], "post_processor");
    const json_t *steps = json_object_get(processor, "processors");
    const json_t *frame = NULL;
    for (size_t i = 0; i < (steps ? json_array_size(steps) : processor != NULL); i++) {
        const json_t *step = steps ? json_array_get(steps, i) : processor;
        if (frame == NULL && qm_json_says(step, "type", "TemplateProcessing")) {
            frame = json_object_get(step, "single");
        } else if (!qm_json_says(step, "type", "ByteLevel")) {
            qm_warn(im->warnings, "tokenizer.json: the post_processor '%.40s' is left out",
                    qm_json_text(step, "type"));
        }
    }
    return frame;
}

static int64_t framing_id(const qm_tokenizer_import *im, const json_t *frame, size_t index) {
    const json_t *token = json_object_get(json_array_get(frame, index), "SpecialToken");
    return token ? qm_token_list_find(&im->list, qm_json_text(token, "id")) : -1;
}

/* Writes a flag such as add_bos_token. Where tokenizer_config.json does not say, the post-processor
 * of a tokenizer.json does. */
static void write_adding(const qm_tokenizer_import *im, qm_entries *entries, const char *key,
                         bool framed, bool usual) {
    const json_t *setting = json_object_get(im->files[QM_FILE_SETTINGS], key);
    const bool adds = json_is_boolean(setting) ? json_is_true(setting) : usual;
    const bool has_frame = im->files[QM_FILE_TOKENIZER] != NULL;
    if (has_frame && json_is_boolean(setting) && adds != framed) {
        qm_warn(
            im->warnings,
            "tokenizer_config.json's %s is taken, though tokenizer.json's post_processor differs",
            key);
    }
    qm_put_bool(entries, key, has_frame && !json_is_boolean(setting) ? framed : adds);
}

static void write_id(qm_entries *entries, const char *key, int64_t id) {
    if (id >= 0) {
        qm_put_u32(entries, key, (uint32_t)id);
    }
}

/* llama.cpp has keys for two end tokens besides eos_token_id. The last two of the list get those,
 * and if there are more, all go in a key of our own. */
static void write_other_ends(const qm_tokenizer_import *im, qm_entries *entries, const json_t *ids,
                             int64_t eos) {
    static const char *const keys[] = {"eot_token_id", "eom_token_id"};
    int32_t others[MOST_ENDS];
    size_t count = 0;
    for (size_t i = json_is_array(ids) ? json_array_size(ids) : ids != NULL; i-- > 0;) {
        const int64_t id = id_at(im, ids, i);
        if (id < 0) {
            qm_warn(im->warnings, "an eos_token_id is not in the vocabulary, and is left out");
        } else if (id != eos) {
            others[count++] = (int32_t)id;
        }
    }
    for (size_t i = 0; i < qm_min(count, QM_COUNT(keys)); i++) {
        write_id(entries, keys[i], others[i]);
    }
    if (count > QM_COUNT(keys) && entries->status == QM_OK) {
        entries->status = qm_gguf_writer_set(
            im->writer, &(qm_gguf_entry){QM_KEY_END_TOKENS, QM_GGUF_I32, true, count, others});
    }
}

qm_status qm_import_special_ids(const qm_tokenizer_import *im) {
    const json_t *config_ends = config_field(im, "eos_token_id");
    const json_t *generation_ends = qm_json_given(im->files[QM_FILE_GENERATION], "eos_token_id");
    QM_TRY(check_end_ids(config_ends, "config.json"));
    QM_TRY(check_end_ids(generation_ends, "generation_config.json"));

    qm_entries entries = {.writer = im->writer, .prefix = "tokenizer.ggml"};
    const json_t *frame = text_frame(im);
    const int64_t opener = framing_id(im, frame, 0);
    const int64_t closer = framing_id(im, frame, json_array_size(frame) - 1);
    const int64_t eos = special_id(im, "eos");
    const bool closes = closer >= 0 && closer == eos;
    if (json_array_size(frame) > 1U + (opener >= 0) + closes) {
        qm_warn(im->warnings, "tokenizer.json: the post_processor adds more than BOS and EOS to a "
                              "text, and a GGUF can add only those");
    }
    write_id(&entries, "bos_token_id", opener >= 0 ? opener : special_id(im, "bos"));
    write_id(&entries, "eos_token_id", eos);
    write_other_ends(im, &entries, generation_ends ? generation_ends : config_ends, eos);
    write_id(&entries, "unknown_token_id", special_id(im, "unk"));
    write_id(&entries, "padding_token_id", special_id(im, "pad"));
    write_adding(im, &entries, "add_bos_token", opener >= 0, true);
    write_adding(im, &entries, "add_eos_token", closes, false);
    return entries.status;
}

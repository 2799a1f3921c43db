#include "model/import/tokens.h"

#include "base/common.h"
#include "model/entries.h"
#include "model/text/own_keys.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

qm_status qm_token_list_init(qm_token_list *list, uint32_t size) {
    list->texts = calloc(size, sizeof *list->texts);
    list->kinds = calloc(size, sizeof *list->kinds);
    list->scores = calloc(size, sizeof *list->scores);
    list->roles = calloc(size, sizeof *list->roles);
    if (list->texts == NULL || list->roles == NULL || list->kinds == NULL || list->scores == NULL) {
        return qm_out_of_memory();
    }
    list->size = size;
    return QM_OK;
}

static void free_strings(qm_string *strings, size_t count) {
    for (size_t i = 0; i < count; i++) {
        free((void *)strings[i].data);
    }
    free(strings);
}

void qm_token_list_release(qm_token_list *list) {
    free_strings(list->texts, list->size);
    free_strings(list->merges, list->merge_count);
    free(list->kinds);
    free(list->roles);
    free(list->scores);
}

qm_status qm_token_list_set(qm_token_list *list, uint64_t id, qm_string text, int32_t kind) {
    if (id >= list->size) {
        return QM_FAIL(QM_ERR_DATA,
                       "the tokenizer does not belong to this model: it has token %" PRIu64
                       ", and vocab_size is %u",
                       id, list->size);
    }
    if (text.length > QM_MOST_TOKEN_BYTES) {
        return QM_FAIL(QM_ERR_DATA, "token %" PRIu64 " is %zu bytes long; the limit is %d", id,
                       text.length, QM_MOST_TOKEN_BYTES);
    }
    char *copy = malloc(text.length + 1);
    if (copy == NULL) {
        return qm_out_of_memory();
    }
    const size_t length = qm_json_restore_nuls(text, copy);
    free((void *)list->texts[id].data);
    list->texts[id] = (qm_string){copy, length};
    list->kinds[id] = kind;
    return QM_OK;
}

int64_t qm_token_list_find(const qm_token_list *list, const char *text) {
    for (uint32_t id = 0; id < list->size; id++) {
        if (list->texts[id].data != NULL && qm_string_is(list->texts[id], text)) {
            return id;
        }
    }
    return -1;
}

/* Even an empty list is written, since without one the loader goes by the model's name. */
static qm_status write_strippers(const qm_token_list *list, const char *key, uint8_t role,
                                 qm_gguf_writer *writer) {
    int32_t *ids = malloc((list->size + 1) * sizeof *ids);
    QM_TRY(ids ? QM_OK : qm_out_of_memory());
    size_t count = 0;
    for (uint32_t id = 0; id < list->size; id++) {
        if (list->roles[id] & role) {
            ids[count++] = (int32_t)id;
        }
    }
    const qm_status status =
        qm_gguf_writer_set(writer, &(qm_gguf_entry){key, QM_GGUF_I32, true, count, ids});
    free(ids);
    return status;
}

static qm_status write_own_keys(const qm_token_list *list, qm_gguf_writer *writer) {
    qm_entries entries = {.writer = writer};
    if (list->pre_tokenizer != NULL && list->whole_words != list->pre_tokenizer->whole_words) {
        qm_put_bool(&entries, QM_KEY_IGNORE_MERGES, list->whole_words);
    }
    if (list->pre_tokenizer == NULL && list->merges != NULL) {
        qm_put_bool(&entries, QM_KEY_MERGE_BY_RANK, true);
    }
    if (list->space_prefix && list->prepend_scheme != NULL) {
        qm_put_text(&entries, QM_KEY_PREPEND_SCHEME, list->prepend_scheme);
    }
    QM_TRY(entries.status);
    QM_TRY(write_strippers(list, QM_KEY_LSTRIP_TOKENS, QM_STRIPS_LEFT, writer));
    return write_strippers(list, QM_KEY_RSTRIP_TOKENS, QM_STRIPS_RIGHT, writer);
}

qm_status qm_token_list_write(qm_token_list *list, qm_gguf_writer *writer) {
    for (uint32_t id = 0; id < list->size; id++) {
        if (list->texts[id].data == NULL) {
            char text[24];
            const size_t length = (size_t)snprintf(text, sizeof text, "[PAD%u]", id);
            QM_TRY(qm_token_list_set(list, id, (qm_string){text, length}, QM_TOKEN_UNUSED));
        }
    }
    qm_entries entries = {.writer = writer, .prefix = "tokenizer.ggml"};
    const char *other_model = list->is_gemma4 && list->merges != NULL ? "gemma4" : "llama";
    qm_put_text(&entries, "model", list->pre_tokenizer ? "gpt2" : other_model);
    qm_put_text(&entries, "pre", list->pre_tokenizer ? list->pre_tokenizer->names[0] : "default");
    qm_put_array(&entries, "tokens", QM_GGUF_STRING, list->texts, list->size);
    qm_put_array(&entries, "token_type", QM_GGUF_I32, list->kinds, list->size);
    if (list->merges != NULL) {
        qm_put_array(&entries, "merges", QM_GGUF_STRING, list->merges, list->merge_count);
    }
    if (list->pre_tokenizer == NULL) {
        qm_put_array(&entries, "scores", QM_GGUF_F32, list->scores, list->size);
        qm_put_bool(&entries, "add_space_prefix", list->space_prefix);
    }
    QM_TRY(entries.status);
    return write_own_keys(list, writer);
}

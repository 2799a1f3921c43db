/* The tokens that are matched whole, before the text around them is cut into words. */
#include "base/common.h"
#include "model/import/tokenizer_files.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each kind of loss is warned of once, by the first token that has it. */
typedef struct adder {
    qm_tokenizer_import *im;
    const char *past_vocab;
    const char *single_word;
    const char *normalized;
    const char *missing;
} adder;

static void note(const char **first, bool happens, const char *text) {
    *first = *first == NULL && happens ? text : *first;
}

/* A token is given as its text, or as an object with flags. */
static const char *text_of(const json_t *token) {
    return json_string_value(json_is_object(token) ? json_object_get(token, "content") : token);
}

const char *qm_named_token(const qm_tokenizer_import *im, const char *role) {
    char key[32];
    snprintf(key, sizeof key, "%s_token", role);
    const json_t *token = qm_json_given(im->files[QM_FILE_SETTINGS], key);
    const char *text =
        text_of(token ? token : json_object_get(im->files[QM_FILE_SPECIAL_TOKENS], key));
    return text != NULL && text[0] != '\0' ? text : NULL;
}

static bool is_named(const qm_tokenizer_import *im, const char *role, const char *text) {
    const char *named = qm_named_token(im, role);
    return named != NULL && strcmp(named, text) == 0;
}

static qm_status leave_out(adder *a, uint64_t id, const char *text) {
    if (is_named(a->im, "eos", text) || is_named(a->im, "bos", text)) {
        return QM_FAIL(QM_ERR_DATA,
                       "the tokenizer's bos or eos token '%.80s' is number %llu, but vocab_size is "
                       "%u: the embeddings were not resized",
                       text, (unsigned long long)id, a->im->list.size);
    }
    note(&a->past_vocab, !is_named(a->im, "pad", text), text);
    return QM_OK;
}

/* Gemma lists runs of its mark for a space, but spaces reach those only through merges. */
static bool is_run_of_spaces(const qm_token_list *list, uint64_t id, const char *text) {
    const size_t mark = strlen(QM_SPACE_MARK);
    while (strncmp(text, QM_SPACE_MARK, mark) == 0) {
        text += mark;
    }
    return *text == '\0' && list->pre_tokenizer == NULL && list->texts[id].data != NULL;
}

static qm_status add_token(adder *a, uint64_t id, const char *text, const json_t *flags) {
    qm_token_list *list = &a->im->list;
    if (text[0] == '\0') {
        return QM_OK;
    }
    if (id >= list->size) {
        return leave_out(a, id, text);
    }
    if (is_run_of_spaces(list, id, text) && !qm_json_is_on(flags, "special")) {
        list->kinds[id] = QM_TOKEN_NORMAL;
        return QM_OK;
    }
    note(&a->single_word, qm_json_is_on(flags, "single_word"), text);
    note(&a->normalized, qm_json_is_on(flags, "normalized") && list->normalizes_spaces, text);
    list->roles[id] = (qm_json_is_on(flags, "lstrip") ? QM_STRIPS_LEFT : 0) |
                      (qm_json_is_on(flags, "rstrip") ? QM_STRIPS_RIGHT : 0);
    if (list->kinds[id] == QM_TOKEN_UNKNOWN) {
        return QM_OK;
    }
    return qm_token_list_set(list, id, (qm_string){text, strlen(text)},
                             qm_json_is_on(flags, "special") ? QM_TOKEN_CONTROL
                                                             : QM_TOKEN_USER_DEFINED);
}

/* The newest format is read last, so that it wins. */
static qm_status read_lists(adder *a) {
    const qm_token_list *list = &a->im->list;
    json_t *const *files = a->im->files;
    const char *key = NULL;
    json_t *value = NULL;
    uint64_t id = 0;
    json_object_foreach(files[QM_FILE_ADDED_TOKENS], key, value) {
        if (qm_json_whole(value, INT32_MAX, &id) &&
            (id >= list->size || list->texts[id].data == NULL)) {
            QM_TRY(add_token(a, id, key, NULL));
        }
    }
    json_t *by_id = json_object_get(files[QM_FILE_SETTINGS], "added_tokens_decoder");
    json_object_foreach(by_id, key, value) {
        char *end = NULL;
        id = strtoull(key, &end, 10);
        if (end == key || *end != '\0') {
            return QM_FAIL(QM_ERR_DATA, "tokenizer_config.json: '%s' is not a token id", key);
        }
        QM_TRY(add_token(a, id, qm_json_text(value, "content"), value));
    }
    const json_t *listed = json_object_get(files[QM_FILE_TOKENIZER], "added_tokens");
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const json_t *token = json_array_get(listed, i);
        if (!qm_json_whole(json_object_get(token, "id"), INT32_MAX, &id)) {
            return QM_FAIL(QM_ERR_DATA, "tokenizer.json: added token '%s' has no id",
                           qm_json_text(token, "content"));
        }
        QM_TRY(add_token(a, id, qm_json_text(token, "content"), token));
    }
    return QM_OK;
}

static void make_special(adder *a, const char *text) {
    qm_token_list *list = &a->im->list;
    const int64_t id = text != NULL && text[0] != '\0' ? qm_token_list_find(list, text) : -1;
    if (id >= 0 && list->kinds[id] == QM_TOKEN_NORMAL) {
        list->kinds[id] = QM_TOKEN_CONTROL;
    }
    note(&a->missing, id < 0 && text != NULL && text[0] != '\0', text);
}

/* transformers also makes special any token that the settings name. Each is a search, so their
 * number has a limit. */
static qm_status read_named(adder *a, const json_t *settings, const char *key) {
    enum { MOST_NAMED = 4096 };
    json_t *named = json_object_get(settings, key);
    const char *name = NULL;
    json_t *value = NULL;
    if (json_array_size(named) + json_object_size(named) > MOST_NAMED) {
        return QM_FAIL(QM_ERR_DATA, "'%s' has over %d tokens", key, MOST_NAMED);
    }
    for (size_t i = 0; i < json_array_size(named); i++) {
        make_special(a, text_of(json_array_get(named, i)));
    }
    json_object_foreach(named, name, value) {
        make_special(a, text_of(value));
    }
    return QM_OK;
}

static void warn_if(const adder *a, const char *token, const char *loss) {
    if (token != NULL) {
        qm_warn(a->im->warnings, "the token '%.80s', and any like it, %s", token, loss);
    }
}

qm_status qm_import_added_tokens(qm_tokenizer_import *im) {
    adder a = {im};
    QM_TRY(read_lists(&a));
    static const char *const roles[] = {"bos", "eos", "unk", "pad", "sep", "cls", "mask"};
    for (size_t i = 0; i < QM_COUNT(roles); i++) {
        make_special(&a, qm_named_token(im, roles[i]));
    }
    for (size_t file = QM_FILE_SETTINGS; file <= QM_FILE_SPECIAL_TOKENS; file++) {
        QM_TRY(read_named(&a, im->files[file], "additional_special_tokens"));
        QM_TRY(read_named(&a, im->files[file], "extra_special_tokens"));
    }
    warn_if(&a, a.past_vocab, "lies past vocab_size, and is left out");
    warn_if(&a, a.past_vocab ? NULL : a.missing,
            "is named as special, but is not in the vocabulary");
    warn_if(&a, a.single_word, "has single_word, but is matched inside words too");
    warn_if(&a, a.normalized, "has normalized, but is matched before spaces are marked");
    return QM_OK;
}

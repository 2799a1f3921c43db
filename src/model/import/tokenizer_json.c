/* tokenizer.json: a normalizer, a pre-tokenizer and a BPE model. A GGUF names its pre-tokenizer and
 * cannot describe one, so only pipelines that match a known one step for step are taken. */
#include "model/import/tokens.h"

#include "base/common.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BEFORE_DIGITS "(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|"
#define AFTER_DIGITS "| ?[^\\s\\p{L}\\p{N}]+[\\r\\n]*|\\s*[\\r\\n]+|\\s+(?!\\S)|\\s+"

/* The known pre-tokenizers. Each ends with a ByteLevel step, which applies GPT-2's pattern unless a
 * Split step came before it. */
static const struct {
    const char *name;
    const char *first_step; /* or NULL */
    const char *pattern;    /* of a Split */
    bool whole_words;       /* a word that is in the vocabulary skips the merges */
} pre_tokenizers[] = {
    {"gpt-2", NULL, NULL, false},
    {"smollm", "Digits", NULL, false},
    {"llama-bpe", "Split", BEFORE_DIGITS "\\p{N}{1,3}" AFTER_DIGITS, true},
    {"qwen2", "Split", BEFORE_DIGITS "\\p{N}" AFTER_DIGITS, false},
};

/* A normalizer or a pre-tokenizer: null, one step, or a Sequence of them. */
typedef struct pipeline {
    const json_t *single;
    const json_t *sequence;
    size_t length;
} pipeline;

static pipeline read_pipeline(const json_t *json, const char *key, const char *list_key) {
    const json_t *value = qm_json_given(json, key);
    if (qm_json_says(value, "type", "Sequence")) {
        const json_t *steps = json_object_get(value, list_key);
        return (pipeline){.sequence = steps, .length = json_array_size(steps)};
    }
    return (pipeline){.single = value, .length = value != NULL};
}

static pipeline normalizers(const json_t *json) {
    return read_pipeline(json, "normalizer", "normalizers");
}

static pipeline splitters(const json_t *json) {
    return read_pipeline(json, "pre_tokenizer", "pretokenizers");
}

static const json_t *step_at(pipeline steps, size_t index) {
    return steps.single ? steps.single : json_array_get(steps.sequence, index);
}

static bool is_on(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

static bool is_off(const json_t *object, const char *key) {
    return json_is_false(json_object_get(object, key));
}

static qm_status refuse(const char *part, const json_t *value) {
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    qm_fail(QM_ERR_UNSUPPORTED, "tokenizer.json: qmill does not know this %s: %.300s", part,
            text ? text : "");
    free(text);
    return QM_ERR_UNSUPPORTED;
}

bool qm_tokenizer_json_is_byte_level(const json_t *json) {
    const pipeline steps = splitters(json);
    for (size_t i = 0; i < steps.length; i++) {
        if (qm_json_says(step_at(steps, i), "type", "ByteLevel")) {
            return true;
        }
    }
    return false;
}

static bool first_step_matches(const json_t *step, const char *type, const char *pattern) {
    if (!qm_json_says(step, "type", type)) {
        return false;
    }
    if (pattern == NULL) {
        return is_on(step, "individual_digits");
    }
    /* These patterns match every character, so isolating the matches gives the same words as
     * removing what lies between them. */
    const bool keeps_matches = qm_json_says(step, "behavior", "Isolated") ||
                               (qm_json_says(step, "behavior", "Removed") && is_on(step, "invert"));
    return keeps_matches && qm_json_says(json_object_get(step, "pattern"), "Regex", pattern);
}

static qm_status recognise_byte_level(const json_t *json, qm_token_list *list) {
    /* Qwen normalizes text to NFC. A GGUF cannot say so, but we accept it, because nearly all text
     * is in that form already. */
    const pipeline cleaning = normalizers(json);
    for (size_t i = 0; i < cleaning.length; i++) {
        if (!qm_json_says(step_at(cleaning, i), "type", "NFC")) {
            return refuse("normalizer", step_at(cleaning, i));
        }
    }
    const pipeline steps = splitters(json);
    const json_t *last = step_at(steps, steps.length - 1);
    const bool whole_words = is_on(json_object_get(json, "model"), "ignore_merges");
    for (size_t i = 0; i < QM_COUNT(pre_tokenizers); i++) {
        const char *first = pre_tokenizers[i].first_step;
        const char *pattern = pre_tokenizers[i].pattern;
        if (steps.length == (first ? 2 : 1) &&
            (first == NULL || first_step_matches(step_at(steps, 0), first, pattern)) &&
            qm_json_says(last, "type", "ByteLevel") && !is_on(last, "add_prefix_space") &&
            is_off(last, "use_regex") == (pattern != NULL) &&
            (!whole_words || pre_tokenizers[i].whole_words)) {
            list->pre_tokenizer = pre_tokenizers[i].name;
            return QM_OK;
        }
    }
    return refuse(whole_words ? "pre-tokenizer, with ignore_merges" : "pre-tokenizer",
                  json_object_get(json, "pre_tokenizer"));
}

/* Older files replace spaces by U+2581 in the normalizer, and newer ones in a Metaspace
 * pre-tokenizer. */
static qm_status recognise_sentencepiece(const json_t *json, qm_token_list *list) {
    bool marks_spaces = false;
    const pipeline cleaning = normalizers(json);
    for (size_t i = 0; i < cleaning.length; i++) {
        const json_t *step = step_at(cleaning, i);
        if (qm_json_says(step, "prepend", QM_SPACE_MARK)) {
            list->space_prefix = true;
        } else if (qm_json_says(json_object_get(step, "pattern"), "String", " ") &&
                   qm_json_says(step, "content", QM_SPACE_MARK)) {
            marks_spaces = true;
        } else {
            return refuse("normalizer", step);
        }
    }
    const pipeline steps = splitters(json);
    for (size_t i = 0; i < steps.length; i++) {
        const json_t *step = step_at(steps, i);
        if (!qm_json_says(step, "replacement", QM_SPACE_MARK) || !is_off(step, "split")) {
            return refuse("pre-tokenizer", step);
        }
        marks_spaces = true;
        list->space_prefix |= !qm_json_says(step, "prepend_scheme", "never");
    }
    if (!marks_spaces || !is_on(json_object_get(json, "model"), "byte_fallback")) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "tokenizer.json: the BPE is neither byte-level nor in "
                                           "SentencePiece's style with byte_fallback");
    }
    return QM_OK;
}

static qm_status read_vocab(const json_t *model, qm_token_list *list) {
    json_t *vocab = json_object_get(model, "vocab");
    if (json_object_size(vocab) == 0) {
        return QM_FAIL(QM_ERR_DATA, "tokenizer.json has no vocabulary");
    }
    const char *text = NULL;
    json_t *value = NULL;
    json_object_foreach(vocab, text, value) {
        uint64_t id = 0;
        if (!qm_json_whole(value, INT32_MAX, &id) || (id < list->size && list->texts[id].data)) {
            return QM_FAIL(QM_ERR_DATA, "tokenizer.json: token '%s' has no id of its own", text);
        }
        int32_t kind = QM_TOKEN_NORMAL;
        if (list->pre_tokenizer == NULL && qm_json_says(model, "unk_token", text)) {
            kind = QM_TOKEN_UNKNOWN;
        } else if (list->pre_tokenizer == NULL && fnmatch("<0x[0-9A-F][0-9A-F]>", text, 0) == 0) {
            kind = QM_TOKEN_BYTE;
        }
        QM_TRY(qm_token_list_set(list, id, (qm_string){text, strlen(text)}, kind));
    }
    return QM_OK;
}

/* A merge is written "left right" or ["left", "right"]. Makes a new string of its two halves, with
 * `separator` between them. */
static qm_status join_merge(const json_t *merge, const char *separator, char **joined) {
    const char *left = json_string_value(json_is_array(merge) ? json_array_get(merge, 0) : merge);
    const char *right = json_string_value(json_array_get(merge, 1));
    size_t left_length = left ? strlen(left) : 0;
    if (json_is_string(merge) && left != NULL && strchr(left, ' ') != NULL) {
        left_length = strcspn(left, " ");
        right = left + left_length + 1;
    }
    if (left == NULL || right == NULL) {
        return refuse("merge", merge);
    }
    const size_t bytes = left_length + strlen(separator) + strlen(right) + 1;
    *joined = malloc(bytes);
    if (*joined == NULL) {
        return qm_out_of_memory();
    }
    snprintf(*joined, bytes, "%.*s%s%s", (int)left_length, left, separator, right);
    return QM_OK;
}

static qm_status find_result(const json_t *merge, const json_t *vocab, uint64_t *id) {
    char *joined = NULL;
    QM_TRY(join_merge(merge, "", &joined));
    qm_status status = QM_OK;
    if (!qm_json_whole(json_object_get(vocab, joined), INT32_MAX, id)) {
        status = qm_fail(QM_ERR_DATA, "tokenizer.json: a merge makes '%s', which is not a token",
                         joined);
    }
    free(joined);
    return status;
}

/* SentencePiece joins the pair whose result scores highest, so a token's score is minus the rank of
 * the first merge that makes it. */
static qm_status score_by_merges(const json_t *merges, const json_t *vocab, qm_token_list *list) {
    const size_t count = json_array_size(merges);
    for (uint32_t id = 0; id < list->size; id++) {
        list->scores[id] = -(float)count;
    }
    for (size_t rank = count; rank-- > 0;) {
        uint64_t id = 0;
        QM_TRY(find_result(json_array_get(merges, rank), vocab, &id));
        list->scores[id] = -(float)rank;
    }
    return QM_OK;
}

static qm_status copy_merges(const json_t *merges, const json_t *vocab, qm_token_list *list) {
    list->merges = calloc(json_array_size(merges) + 1, sizeof *list->merges);
    if (list->merges == NULL) {
        return qm_out_of_memory();
    }
    for (size_t rank = 0; rank < json_array_size(merges); rank++) {
        const json_t *merge = json_array_get(merges, rank);
        uint64_t id = 0;
        char *joined = NULL;
        QM_TRY(find_result(merge, vocab, &id));
        QM_TRY(join_merge(merge, " ", &joined));
        list->merges[list->merge_count++] = (qm_string){joined, strlen(joined)};
    }
    return QM_OK;
}

qm_status qm_tokenizer_json_read(const json_t *json, qm_token_list *list) {
    const json_t *model = json_object_get(json, "model");
    const json_t *merges = json_object_get(model, "merges");
    if (!json_is_array(merges)) {
        return QM_FAIL(QM_ERR_UNSUPPORTED,
                       "tokenizer.json: the model, of type '%s', has no merges; qmill imports BPE",
                       qm_json_text(model, "type"));
    }
    if (!qm_json_says(model, "continuing_subword_prefix", "") ||
        !qm_json_says(model, "end_of_word_suffix", "")) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "tokenizer.json: qmill cannot import BPE with a "
                                           "continuing_subword_prefix or an end_of_word_suffix");
    }
    const bool byte_level = qm_tokenizer_json_is_byte_level(json);
    QM_TRY(byte_level ? recognise_byte_level(json, list) : recognise_sentencepiece(json, list));
    QM_TRY(read_vocab(model, list));
    const json_t *vocab = json_object_get(model, "vocab");
    return byte_level ? copy_merges(merges, vocab, list) : score_by_merges(merges, vocab, list);
}

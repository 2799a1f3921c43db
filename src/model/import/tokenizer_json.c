/* tokenizer.json: a normalizer, a pre-tokenizer and a BPE model. A GGUF names its pre-tokenizer and
 * cannot describe one, so only pipelines that match a known one step for step are taken. */
#include "model/import/tokens.h"

#include "base/common.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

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

static qm_status refuse(const char *part, const json_t *value) {
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    qm_fail(QM_ERR_UNSUPPORTED, "tokenizer.json: qmill does not know this %s: %.300s", part,
            text ? text : "");
    free(text);
    return QM_ERR_UNSUPPORTED;
}

static bool is_byte_level(const json_t *json) {
    const pipeline steps = splitters(json);
    for (size_t i = 0; i < steps.length; i++) {
        if (qm_json_says(step_at(steps, i), "type", "ByteLevel")) {
            return true;
        }
    }
    return false;
}

/* The pattern whose matches a step isolates: "" if it cuts nothing, and NULL if it is not known.
 * Removing what lies between matches is the same, for the patterns that match every character. */
static const char *pattern_of(const json_t *step, bool is_last) {
    if (qm_json_says(step, "type", "ByteLevel") && is_last &&
        !qm_json_is_on(step, "add_prefix_space")) {
        return qm_json_is_off(step, "use_regex") ? "" : QM_GPT2_PATTERN;
    }
    if (qm_json_says(step, "type", "Digits")) {
        return qm_json_is_on(step, "individual_digits") ? QM_DIGIT_PATTERN : QM_NUMBER_PATTERN;
    }
    const char *pattern =
        json_string_value(json_object_get(json_object_get(step, "pattern"), "Regex"));
    const bool removes_rest = qm_json_says(step, "behavior", "Removed") &&
                              qm_json_is_on(step, "invert") && pattern != NULL &&
                              fnmatch("*|\\\\s+", pattern, 0) == 0;
    return qm_json_says(step, "type", "Split") &&
                   (qm_json_says(step, "behavior", "Isolated") || removes_rest)
               ? pattern
               : NULL;
}

static bool has_patterns(pipeline steps, const char *const *patterns) {
    size_t count = 0;
    for (size_t i = 0; i < steps.length; i++) {
        const char *pattern = pattern_of(step_at(steps, i), i + 1 == steps.length);
        if (pattern != NULL && pattern[0] == '\0') {
            continue;
        }
        if (pattern == NULL || count == QM_MOST_PATTERNS || patterns[count] == NULL ||
            strcmp(pattern, patterns[count++]) != 0) {
            return false;
        }
    }
    return count == QM_MOST_PATTERNS || patterns[count] == NULL;
}

static qm_status recognise_byte_level(const json_t *json, const qm_warnings *warnings,
                                      qm_token_list *list) {
    const pipeline cleaning = normalizers(json);
    for (size_t i = 0; i < cleaning.length; i++) {
        if (!qm_json_says(step_at(cleaning, i), "type", "NFC")) {
            return refuse("normalizer", step_at(cleaning, i));
        }
    }
    for (const qm_pretokenizer *known = qm_pretokenizers; known->names[0] != NULL; known++) {
        const qm_pretokenizer *best = list->pre_tokenizer;
        if (has_patterns(splitters(json), known->patterns) &&
            (best == NULL ||
             (best->whole_words != list->whole_words && known->whole_words == list->whole_words))) {
            list->pre_tokenizer = known;
        }
    }
    if (list->pre_tokenizer == NULL) {
        return refuse("pre-tokenizer", json_object_get(json, "pre_tokenizer"));
    }
    if (cleaning.length > 0) {
        qm_warn(warnings,
                "tokenizer.json: a GGUF cannot have the normalizer NFC, which matters only "
                "for text with separate accents");
    }
    return QM_OK;
}

static bool has_space_pattern(const json_t *step) {
    return qm_json_says(json_object_get(step, "pattern"), "String", " ");
}

/* Before prepend_scheme, there was add_prefix_space. */
static qm_status read_metaspace(const json_t *step, qm_token_list *list) {
    if (!qm_json_says(step, "replacement", QM_SPACE_MARK) || !qm_json_is_off(step, "split")) {
        return refuse("pre-tokenizer", step);
    }
    if (!list->space_prefix && !qm_json_says(step, "prepend_scheme", "never") &&
        !qm_json_is_off(step, "add_prefix_space")) {
        list->space_prefix = true;
        list->prepend_scheme = qm_json_says(step, "prepend_scheme", "first") ? "first" : "always";
    }
    return QM_OK;
}

/* Older files replace spaces by U+2581 in the normalizer, and newer ones in a Metaspace
 * pre-tokenizer. Gemma then splits at spaces, of which none is left. */
static qm_status recognise_sentencepiece(const json_t *json, qm_token_list *list) {
    const json_t *model = json_object_get(json, "model");
    const pipeline cleaning = normalizers(json);
    for (size_t i = 0; i < cleaning.length; i++) {
        const json_t *step = step_at(cleaning, i);
        if (qm_json_says(step, "prepend", QM_SPACE_MARK) && !list->space_prefix) {
            list->space_prefix = true;
        } else if (has_space_pattern(step) && qm_json_says(step, "content", QM_SPACE_MARK)) {
            list->normalizes_spaces = true;
        } else {
            return refuse("normalizer", step);
        }
    }
    bool marks_spaces = list->normalizes_spaces;
    const pipeline steps = splitters(json);
    for (size_t i = 0; i < steps.length; i++) {
        const json_t *step = step_at(steps, i);
        if (!marks_spaces || !has_space_pattern(step) || qm_json_is_on(step, "invert")) {
            QM_TRY(read_metaspace(step, list));
            marks_spaces = true;
        }
    }
    if (!marks_spaces || !qm_json_is_on(model, "byte_fallback")) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "tokenizer.json: the BPE is neither byte-level nor in "
                                           "SentencePiece's style with byte_fallback");
    }
    if (list->whole_words) {
        return QM_FAIL(QM_ERR_UNSUPPORTED,
                       "tokenizer.json: qmill imports ignore_merges only for byte-level BPE");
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

/* llama.cpp joins the pair whose result scores highest, so a token's score is minus the rank of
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
        const size_t length = qm_json_restore_nuls((qm_string){joined, strlen(joined)}, joined);
        list->merges[list->merge_count++] = (qm_string){joined, length};
    }
    return QM_OK;
}

qm_status qm_tokenizer_json_read(const json_t *json, const qm_warnings *warnings,
                                 qm_token_list *list) {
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
    if (json_number_value(json_object_get(model, "dropout")) != 0) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "tokenizer.json: qmill cannot import BPE with dropout");
    }
    list->whole_words = qm_json_is_on(model, "ignore_merges");
    const bool byte_level = is_byte_level(json);
    QM_TRY(byte_level ? recognise_byte_level(json, warnings, list)
                      : recognise_sentencepiece(json, list));
    QM_TRY(read_vocab(model, list));
    const json_t *vocab = json_object_get(model, "vocab");
    QM_TRY(copy_merges(merges, vocab, list));
    return byte_level ? QM_OK : score_by_merges(merges, vocab, list);
}

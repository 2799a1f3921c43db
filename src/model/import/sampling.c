/* generation_config.json as llama.cpp's general.sampling.* keys. */
#include "base/common.h"
#include "model/entries.h"
#include "model/import/tokenizer_files.h"
#include "model/patterns.h"

#include <math.h>

static const struct {
    const char *field;
    const char *key;
    double least;
    double most;
    bool is_count;
} steps[] = {
    {"temperature", "temp", 0, 1000},
    {"top_k", "top_k", -1, INT32_MAX, .is_count = true},
    {"top_p", "top_p", 0, 1},
    {"min_p", "min_p", 0, 1},
    {"repetition_penalty", "penalty_repeat", 0.01, 1000},
};

/* Fields that change no token, or whose work the caller's own limits do. */
static const char *const idle_fields[] = {
    "_*",          "[be]os_token_id", "pad_token_id", "transformers_version", "do_sample",
    "use_cache",   "cache_*",         "*compile*",    "max_length",           "max_new_tokens",
    "output_*",    "return_*",        "*assistant*",  "trust_remote_code",    "attn_implementation",
    "chat_format", "*_lookbehind",
};

/* These are off at 1, and all others at 0. */
static const char *const factor_fields[] = {
    "num_beam*",      "num_return_sequences",       "typical_p",
    "length_penalty", "encoder_repetition_penalty", "guidance_scale"};

static bool is_off(const char *field, const json_t *value) {
    if (json_is_number(value)) {
        const bool is_factor = qm_matches_any(field, factor_fields, QM_COUNT(factor_fields));
        return json_number_value(value) == (is_factor ? 1 : 0);
    }
    return !json_is_true(value) &&
           json_array_size(value) + json_object_size(value) + json_string_length(value) == 0;
}

static void warn_of_others(const qm_tokenizer_import *im) {
    const char *field = NULL;
    json_t *value = NULL;
    json_object_foreach(im->files[QM_FILE_GENERATION], field, value) {
        bool is_known = qm_matches_any(field, idle_fields, QM_COUNT(idle_fields));
        for (size_t i = 0; i < QM_COUNT(steps); i++) {
            is_known |= qm_matches_any(field, &steps[i].field, 1);
        }
        if (!is_known && !is_off(field, value)) {
            qm_warn(im->warnings,
                    "generation_config.json: '%.80s' is left out, as a GGUF has no key for it",
                    field);
        }
    }
}

static void put_count(qm_entries *entries, const char *key, int32_t count) {
    qm_put_value(entries, key, QM_GGUF_I32, &count);
}

/* transformers is greedy if do_sample is false, and penalizes a token anywhere in the text. */
qm_status qm_import_sampling(const qm_tokenizer_import *im) {
    const json_t *json = im->files[QM_FILE_GENERATION];
    qm_entries entries = {.writer = im->writer, .prefix = "general.sampling"};
    for (size_t i = 0; i < QM_COUNT(steps); i++) {
        const json_t *given = qm_json_given(json, steps[i].field);
        const double value = json_is_number(given) ? json_number_value(given) : NAN;
        if (given != NULL && !(value >= steps[i].least && value <= steps[i].most)) {
            return QM_FAIL(QM_ERR_DATA,
                           "generation_config.json: '%s' must be a number from %g to %g",
                           steps[i].field, steps[i].least, steps[i].most);
        }
        if (given != NULL && steps[i].is_count) {
            put_count(&entries, steps[i].key, (int32_t)fmax(value, 0));
        } else if (given != NULL) {
            qm_put_f32(&entries, steps[i].key, value);
        }
    }
    if (qm_json_is_off(json, "do_sample")) {
        qm_put_f32(&entries, "temp", 0);
    }
    if (qm_json_given(json, "repetition_penalty") != NULL) {
        put_count(&entries, "penalty_last_n", -1);
    }
    warn_of_others(im);
    return entries.status;
}

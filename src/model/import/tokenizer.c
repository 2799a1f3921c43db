#include "model/import/tokenizer.h"

#include "base/common.h"
#include "model/import/tokenizer_files.h"

#include <string.h>

#define SENTENCEPIECE_FILE "tokenizer.model"

static const char *const file_names[QM_TOKENIZER_FILES] = {
    [QM_FILE_SETTINGS] = "tokenizer_config.json",
    [QM_FILE_SPECIAL_TOKENS] = "special_tokens_map.json",
    [QM_FILE_ADDED_TOKENS] = "added_tokens.json",
    [QM_FILE_GENERATION] = "generation_config.json",
    [QM_FILE_TEMPLATE] = "chat_template.json",
    [QM_FILE_TOKENIZER] = "tokenizer.json", /* last, since it is by far the largest */
};

static qm_status read_sentencepiece(const char *folder, qm_token_list *list) {
    qm_string contents = {0};
    QM_TRY(qm_file_map(folder, SENTENCEPIECE_FILE, &contents));
    const qm_status status = qm_sentencepiece_read(contents, list);
    qm_unmap_file(contents);
    return status;
}

static bool have_same_tokens(const qm_token_list *a, const qm_token_list *b) {
    for (uint32_t id = 0; id < a->size; id++) {
        if (!qm_strings_equal(a->texts[id], b->texts[id])) {
            return false;
        }
    }
    return true;
}

/* transformers reads only tokenizer.json. llama.cpp merges by scores, and a tokenizer.model has the
 * true ones, unless it is left over from another vocabulary. */
static qm_status take_true_scores(qm_tokenizer_import *im) {
    qm_token_list original = {0};
    qm_status status = qm_token_list_init(&original, im->list.size);
    if (status == QM_OK) {
        status = read_sentencepiece(im->folder, &original);
    }
    if (status == QM_OK && have_same_tokens(&original, &im->list)) {
        memcpy(im->list.scores, original.scores, im->list.size * sizeof *original.scores);
    }
    qm_token_list_release(&original);
    return status == QM_ERR_MEMORY ? status : QM_OK;
}

static qm_status read_vocabulary(qm_tokenizer_import *im) {
    const json_t *json = im->files[QM_FILE_TOKENIZER];
    const bool has_original = qm_file_exists(im->folder, SENTENCEPIECE_FILE);
    if (json == NULL) {
        return has_original
                   ? read_sentencepiece(im->folder, &im->list)
                   : QM_FAIL(QM_ERR_IO, "'%s' has neither tokenizer.json nor " SENTENCEPIECE_FILE,
                             im->folder);
    }
    QM_TRY(qm_tokenizer_json_read(json, im->warnings, &im->list));
    return has_original && im->list.pre_tokenizer == NULL ? take_true_scores(im) : QM_OK;
}

/* Llama's class in transformers decides on the prefix itself, whatever tokenizer.json has. */
static void apply_prefix_settings(qm_tokenizer_import *im) {
    const json_t *settings = im->files[QM_FILE_SETTINGS];
    const json_t *prefix = json_object_get(settings, "add_prefix_space");
    const json_t *legacy = json_object_get(settings, "legacy");
    const bool is_llama = im->files[QM_FILE_TOKENIZER] == NULL ||
                          strncmp(qm_json_text(settings, "tokenizer_class"), "LlamaTokenizer",
                                  strlen("LlamaTokenizer")) == 0;
    if (im->list.pre_tokenizer == NULL && is_llama) {
        im->list.space_prefix =
            json_is_boolean(prefix) ? json_is_true(prefix) : im->list.space_prefix;
        im->list.prepend_scheme = json_is_false(legacy) ? "first" : im->list.prepend_scheme;
    } else if (json_is_boolean(prefix) && json_is_true(prefix) != im->list.space_prefix) {
        qm_warn(im->warnings,
                "tokenizer_config.json: add_prefix_space is left out, as tokenizer.json differs");
    }
}

static void warn_of_settings(const qm_tokenizer_import *im) {
    static const char *const switches[] = {"split_special_tokens", "do_lower_case",
                                           "fix_mistral_regex"};
    for (size_t i = 0; i < QM_COUNT(switches); i++) {
        if (qm_json_is_on(im->files[QM_FILE_SETTINGS], switches[i])) {
            qm_warn(im->warnings,
                    "tokenizer_config.json: %s is left out, as a GGUF has no key for it",
                    switches[i]);
        }
    }
}

static qm_status import(qm_tokenizer_import *im, uint32_t vocab_size) {
    for (size_t i = 0; i < QM_TOKENIZER_FILES; i++) {
        const qm_json_size limit = i == QM_FILE_TOKENIZER ? qm_json_lists : qm_json_settings;
        QM_TRY(qm_json_load(im->folder, file_names[i], QM_OPTIONAL, limit, &im->files[i]));
    }
    QM_TRY(qm_token_list_init(&im->list, vocab_size));
    QM_TRY(read_vocabulary(im));
    apply_prefix_settings(im);
    warn_of_settings(im);
    QM_TRY(qm_import_added_tokens(im));
    im->list.is_gemma4 =
        strncmp(qm_json_text(im->config, "model_type"), "gemma4", strlen("gemma4")) == 0;
    QM_TRY(qm_token_list_write(&im->list, im->writer));
    QM_TRY(qm_import_special_ids(im));
    QM_TRY(qm_import_templates(im));
    return qm_import_sampling(im);
}

qm_status qm_import_tokenizer(const char *folder, const json_t *config, uint32_t vocab_size,
                              const qm_warnings *warnings, qm_gguf_writer *writer) {
    qm_tokenizer_import im = {folder, config, .warnings = warnings, .writer = writer};
    const qm_status status = import(&im, vocab_size);
    qm_token_list_release(&im.list);
    for (size_t i = 0; i < QM_TOKENIZER_FILES; i++) {
        json_decref(im.files[i]);
    }
    return status;
}

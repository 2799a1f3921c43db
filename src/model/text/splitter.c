#include "model/text/splitter.h"

#include "base/common.h"
#include "base/utf8.h"
#include "model/metadata.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>

/* Unicode's White_Space, for use inside brackets. PCRE2's own \s also takes U+180E. */
#define SPACE "\\t-\\r\\x{85}\\p{Z}"

#define CONTRACTION "'(?:s|t|re|ve|m|ll|d)"
#define PUNCTUATION " ?[^" SPACE "\\p{L}\\p{N}]+"

/* Matches a run of white space. Its last character is left to start the next word, unless the run
 * ends the text or is followed by a character in `except`. */
#define SPACES(except) "[" SPACE "]+(?![^" SPACE except "])|[" SPACE "]+"

#define LLAMA3_PATTERN(digits)                                                                     \
    "(?i:" CONTRACTION ")|[^\\r\\n\\p{L}\\p{N}]?\\p{L}+|" digits "|" PUNCTUATION "[\\r\\n]*|"      \
    "[" SPACE "]*[\\r\\n]+|" SPACES("")

static const qm_pretokenizer pretokenizers[] = {
    {
        .names = {"gpt-2", "phi-2"},
        .pattern = CONTRACTION "| ?\\p{L}+| ?\\p{N}+|" PUNCTUATION "|" SPACES(""),
    },
    {
        /* SmolLM splits off each digit, and then applies GPT-2's pattern to the rest. This one
         * pattern does both. */
        .names = {"smollm"},
        .pattern = CONTRACTION "| ?\\p{L}+|\\p{N}|" PUNCTUATION "|" SPACES("\\p{N}"),
    },
    {
        .names = {"llama-bpe", "llama3", "llama-v3", "falcon3", "falcon-h1", "pixtral", "midm-2.0",
                  "lfm2"},
        .pattern = LLAMA3_PATTERN("\\p{N}{1,3}"),
        .whole_words = true,
        .add_bos = true,
    },
    {
        .names = {"smaug-bpe"},
        .pattern = LLAMA3_PATTERN("\\p{N}{1,3}"),
    },
    {
        .names = {"qwen2", "deepseek-r1-qwen", "megrez"},
        .pattern = LLAMA3_PATTERN("\\p{N}"),
    },
};

struct qm_splitter {
    pcre2_code *code;
    pcre2_match_context *limits;
};

qm_status qm_pretokenizer_find(const qm_gguf *file, const qm_pretokenizer **pretokenizer) {
    qm_string name = {"default", sizeof "default" - 1}; /* what llama.cpp assumes without the key */
    QM_TRY(qm_metadata_string(file, "tokenizer.ggml.pre", QM_OPTIONAL, &name));
    for (size_t i = 0; i < QM_COUNT(pretokenizers); i++) {
        for (const char *const *known = pretokenizers[i].names; *known != NULL; known++) {
            if (qm_string_is(name, *known)) {
                *pretokenizer = &pretokenizers[i];
                return QM_OK;
            }
        }
    }
    return QM_FAIL(QM_ERR_UNSUPPORTED,
                   "the pre-tokenizer '%.*s' (tokenizer.ggml.pre) is not supported; qmill has "
                   "gpt-2, smollm, llama-bpe and qwen2",
                   qm_string_shown(name), name.data);
}

static qm_status pcre2_failure(int error) {
    if (error == PCRE2_ERROR_NOMEMORY || error == PCRE2_ERROR_HEAP_FAILED) {
        return qm_out_of_memory();
    }
    PCRE2_UCHAR message[128] = "";
    pcre2_get_error_message(error, message, sizeof message);
    return QM_FAIL(QM_ERR_UNSUPPORTED, "PCRE2 cannot run the pre-tokenizer: %s", (char *)message);
}

static qm_status compile(qm_splitter *splitter, const char *pattern) {
    int error = 0;
    PCRE2_SIZE offset = 0;
    splitter->code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
                                   PCRE2_UTF | PCRE2_ANCHORED, &error, &offset, NULL);
    if (splitter->code == NULL) {
        return pcre2_failure(error);
    }
    pcre2_jit_compile(splitter->code, PCRE2_JIT_COMPLETE); /* if it fails, PCRE2 interprets */

    splitter->limits = pcre2_match_context_create(NULL);
    if (splitter->limits == NULL) {
        return qm_out_of_memory();
    }
    /* The patterns take linear time, but a long run of spaces can pass the default limit. */
    pcre2_set_match_limit(splitter->limits, UINT32_MAX);
    return QM_OK;
}

qm_status qm_splitter_create(const qm_pretokenizer *pretokenizer, qm_splitter **splitter) {
    *splitter = calloc(1, sizeof **splitter);
    if (*splitter == NULL) {
        return qm_out_of_memory();
    }
    const qm_status status = compile(*splitter, pretokenizer->pattern);
    if (status != QM_OK) {
        qm_splitter_release(*splitter);
        *splitter = NULL;
    }
    return status;
}

void qm_splitter_release(qm_splitter *splitter) {
    if (splitter != NULL) {
        pcre2_code_free(splitter->code);
        pcre2_match_context_free(splitter->limits);
        free(splitter);
    }
}

/* Where the valid UTF-8 that starts at `at` ends. */
static size_t find_valid_end(qm_string text, size_t at) {
    while (at < text.length) {
        uint32_t code = 0;
        const size_t bytes = qm_utf8_decode(text.data + at, text.length - at, &code);
        if (bytes == 0) {
            break;
        }
        at += bytes;
    }
    return at;
}

static qm_status split(const qm_splitter *splitter, pcre2_match_data *match, qm_string text,
                       qm_word_fn take, void *user) {
    size_t valid_end = 0;
    for (size_t at = 0; at < text.length;) {
        if (at >= valid_end) {
            valid_end = find_valid_end(text, at);
        }
        qm_string word = {text.data + at, 1};
        if (at < valid_end) {
            const int result = pcre2_match(splitter->code, (PCRE2_SPTR)word.data, valid_end - at, 0,
                                           PCRE2_NO_UTF_CHECK, match, splitter->limits);
            if (result < 0) {
                return pcre2_failure(result);
            }
            word.length = pcre2_get_ovector_pointer(match)[1];
        }
        QM_TRY(take(user, word));
        at += word.length;
    }
    return QM_OK;
}

qm_status qm_splitter_run(const qm_splitter *splitter, qm_string text, qm_word_fn take,
                          void *user) {
    pcre2_match_data *match = pcre2_match_data_create(1, NULL);
    if (match == NULL) {
        return qm_out_of_memory();
    }
    const qm_status status = split(splitter, match, text, take, user);
    pcre2_match_data_free(match);
    return status;
}

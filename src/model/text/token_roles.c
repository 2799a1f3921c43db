/* What special tokens do besides standing for themselves. Most files do not say, so as in
 * llama.cpp, tokens are also known by their spellings. */
#include "base/common.h"
#include "model/metadata.h"
#include "model/text/own_keys.h"
#include "model/text/vocab.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

/* These end generation, and are control tokens even in the many files that give another kind. */
static const struct {
    const char *spelling;
    const char *unless[2]; /* in a vocabulary with one of these, it is something else */
} ends[] = {
    {"</s>", {"<end_of_turn>", "<turn|>"}},   /* Gemma has it for HTML */
    {"<|end|>", {"<|return|>", "<|flush|>"}}, /* it ends only the reasoning of gpt-oss */
    {"<|endoftext|>"},
    {"<|end_of_text|>"},
    {"<|im_end|>"},
    {"<|eot_id|>"},
    {"<|eom_id|>"},
    {"<EOT>"},
    {"<｜end▁of▁sentence｜>"},
    {"<end_of_turn>"},
};

/* These do so only if they are special tokens. The last ones end a completion of code. */
static const char *const special_ends[] = {
    "<|return|>", "<|call|>",         "<|calls|>",          "<|flush|>",  "<eos>",
    "<turn|>",    "<|tool_response>", "<end_of_utterance>", "[EOT]",      "[EOS]",
    "_<EOT>",     "<|fim_pad|>",      "<fim-pad>",          "<fim_pad>",  "<PAD>",
    "[PAD]",      "<|fim_repo|>",     "<|repo_name|>",      "<fim-repo>", "<REPO>",
    "<reponame>", "<|file_sep|>",
};

/* Without these, nobody could tell a reply's reasoning and tool calls from its answer. */
static const char *const tags[] = {
    "<think>",
    "</think>",
    "[THINK]",
    "[/THINK]",
    "<seed:think>",
    "</seed:think>",
    "<|channel>",
    "<channel|>",
    "<|START_THINKING|>",
    "<|END_THINKING|>",
    "<|channel|>",
    "<|message|>",
    "<|start|>",
    "<|end|>",
    "<|constrain|>",
    "<tool_call>",
    "</tool_call>",
    "<|tool_call>",
    "<tool_call|>",
    "<|\"|>",
    "[TOOL_CALLS]",
    "[ARGS]",
    "<|tool_call_start|>",
    "<|tool_call_end|>",
};

static int32_t find(const qm_vocab *vocab, const char *spelling) {
    return spelling ? qm_vocab_find(vocab, spelling, strlen(spelling)) : QM_NO_TOKEN;
}

static void make_end(qm_vocab *vocab, int32_t token) {
    vocab->kinds[token] = QM_TOKEN_CONTROL;
    vocab->roles[token] |= QM_ENDS_TEXT;
}

static void mark_by_spelling(qm_vocab *vocab) {
    for (size_t i = 0; i < QM_COUNT(ends); i++) {
        const int32_t token = find(vocab, ends[i].spelling);
        if (token != QM_NO_TOKEN && find(vocab, ends[i].unless[0]) == QM_NO_TOKEN &&
            find(vocab, ends[i].unless[1]) == QM_NO_TOKEN) {
            make_end(vocab, token);
        }
    }
    for (size_t i = 0; i < QM_COUNT(special_ends); i++) {
        const int32_t token = find(vocab, special_ends[i]);
        if (token != QM_NO_TOKEN && qm_vocab_is_special(vocab, token)) {
            make_end(vocab, token);
        }
    }
    for (size_t i = 0; i < QM_COUNT(tags); i++) {
        const int32_t token = find(vocab, tags[i]);
        if (token != QM_NO_TOKEN && !(vocab->roles[token] & QM_ENDS_TEXT)) {
            vocab->roles[token] |= QM_IS_TAG;
        }
    }
}

/* The key has one id, or a list of them. */
static qm_status mark_by_key(const qm_gguf *file, const char *key, uint8_t role, qm_vocab *vocab) {
    const qm_gguf_entry *entry = qm_gguf_find_entry(file, key);
    for (size_t i = 0; entry != NULL && i < entry->count; i++) {
        int64_t id = 0;
        QM_TRY(qm_gguf_entry_int(entry, i, &id));
        if (id == QM_NO_TOKEN || id == UINT32_MAX) { /* how some converters write -1 */
            continue;
        }
        if ((uint64_t)id >= vocab->count) {
            return QM_FAIL(QM_ERR_DATA, "%s is %" PRId64 ", but the vocabulary has %zu tokens", key,
                           id, vocab->count);
        }
        vocab->roles[id] |= role;
    }
    return QM_OK;
}

static bool is_phi3(const qm_gguf *file) {
    const qm_gguf_entry *entry = qm_gguf_find_entry(file, "general.name");
    const bool has_name = entry != NULL && entry->type == QM_GGUF_STRING && entry->count == 1;
    const qm_string name = has_name ? *(const qm_string *)entry->values : (qm_string){0};
    for (size_t at = 0; at + strlen("phi3") <= name.length; at++) {
        if (strncasecmp(name.data + at, "phi3", 4) == 0 ||
            (at + strlen("phi-3") <= name.length && strncasecmp(name.data + at, "phi-3", 5) == 0)) {
            return true;
        }
    }
    return false;
}

/* Phi-3's special tokens take the white space after them, which llama.cpp's files leave unsaid. */
static void mark_phi3(qm_vocab *vocab) {
    for (int32_t token = 0; (size_t)token < vocab->count; token++) {
        const qm_string spelling = vocab->spellings[token];
        if (qm_vocab_is_special(vocab, token) && !qm_string_is(spelling, "<unk>") &&
            !qm_string_is(spelling, "<s>") && !qm_string_is(spelling, "<|endoftext|>")) {
            vocab->roles[token] |= QM_STRIPS_RIGHT;
        }
    }
}

qm_status qm_vocab_find_roles(const qm_gguf *file, qm_vocab *vocab) {
    static const char *const end_keys[] = {
        "tokenizer.ggml.eot_token_id",     "tokenizer.ggml.eom_token_id",
        "tokenizer.ggml.fim_pad_token_id", "tokenizer.ggml.fim_rep_token_id",
        "tokenizer.ggml.fim_sep_token_id", QM_KEY_END_TOKENS,
    };
    mark_by_spelling(vocab);
    for (size_t i = 0; i < QM_COUNT(end_keys); i++) {
        QM_TRY(mark_by_key(file, end_keys[i], QM_ENDS_TEXT, vocab));
    }
    if (qm_gguf_find_entry(file, QM_KEY_RSTRIP_TOKENS) == NULL && is_phi3(file)) {
        mark_phi3(vocab);
    }
    QM_TRY(mark_by_key(file, QM_KEY_LSTRIP_TOKENS, QM_STRIPS_LEFT, vocab));
    return mark_by_key(file, QM_KEY_RSTRIP_TOKENS, QM_STRIPS_RIGHT, vocab);
}

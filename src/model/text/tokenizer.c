#include "model/text/tokenizer.h"

#include "base/common.h"
#include "model/metadata.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const qm_scheme *const schemes[] = {&qm_bpe_scheme, &qm_sentencepiece_scheme,
                                           &qm_gemma4_scheme};

static qm_status find_scheme(const qm_gguf *file, const qm_scheme **scheme) {
    qm_string name = {0};
    QM_TRY(qm_metadata_string(file, "tokenizer.ggml.model", QM_REQUIRED, &name));
    for (size_t i = 0; i < QM_COUNT(schemes); i++) {
        if (qm_string_is(name, schemes[i]->name)) {
            *scheme = schemes[i];
            return QM_OK;
        }
    }
    if (qm_string_is(name, "no_vocab") || qm_string_is(name, "none")) {
        return QM_FAIL(QM_ERR_UNSUPPORTED,
                       "the model's tokenizer is '%.*s', so it cannot read or write text; "
                       "'qmill bench' and 'qmill logits' accept it",
                       qm_string_shown(name), name.data);
    }
    return QM_FAIL(QM_ERR_UNSUPPORTED,
                   "the tokenizer '%.*s' is not supported; qmill has 'gpt2' (byte-level BPE), "
                   "'llama' (SentencePiece) and 'gemma4'",
                   qm_string_shown(name), name.data);
}

/* A missing key leaves the token as it was. */
static qm_status read_token(const qm_tokenizer *tokenizer, const char *key, int32_t *token) {
    int64_t id = *token;
    QM_TRY(qm_metadata_int(tokenizer->file, key, QM_OPTIONAL, &id));
    if (id == UINT32_MAX) { /* how some converters write -1 */
        id = QM_NO_TOKEN;
    }
    if (id < QM_NO_TOKEN || id >= (int64_t)tokenizer->vocab.count) {
        return QM_FAIL(QM_ERR_DATA, "%s is %" PRId64 ", but the vocabulary has %zu tokens", key, id,
                       tokenizer->vocab.count);
    }
    *token = (int32_t)id;
    return QM_OK;
}

/* Reads a flag such as add_bos_token, which says whether every text gets `token` added to it. */
static qm_status read_add_flag(const qm_gguf *file, const char *key, int32_t token, bool *add) {
    int64_t value = *add && token != QM_NO_TOKEN;
    QM_TRY(qm_metadata_int(file, key, QM_OPTIONAL, &value));
    *add = value != 0;
    if (*add && token == QM_NO_TOKEN) {
        return QM_FAIL(QM_ERR_DATA, "%s is set, but the model names no such token", key);
    }
    return QM_OK;
}

static qm_status load(qm_tokenizer *tokenizer) {
    const qm_gguf *file = tokenizer->file;
    qm_tokenizer_info *info = &tokenizer->info;
    QM_TRY(find_scheme(file, &tokenizer->scheme));
    QM_TRY(qm_vocab_load(file, &tokenizer->vocab));
    info->vocab_size = (uint32_t)tokenizer->vocab.count;
    QM_TRY(tokenizer->scheme->load(tokenizer));

    QM_TRY(read_token(tokenizer, "tokenizer.ggml.unknown_token_id", &tokenizer->unknown));
    QM_TRY(read_token(tokenizer, "tokenizer.ggml.bos_token_id", &info->bos));
    QM_TRY(read_token(tokenizer, "tokenizer.ggml.eos_token_id", &info->eos));
    /* The padding token often lies past the vocabulary, and only a template could want it. */
    if (read_token(tokenizer, "tokenizer.ggml.padding_token_id", &tokenizer->padding) != QM_OK) {
        tokenizer->padding = QM_NO_TOKEN;
    }
    qm_vocab_make_control(&tokenizer->vocab, info->bos, 0);
    qm_vocab_make_control(&tokenizer->vocab, info->eos, QM_ENDS_TEXT);
    QM_TRY(qm_vocab_list_specials(&tokenizer->vocab));
    QM_TRY(read_add_flag(file, "tokenizer.ggml.add_bos_token", info->bos, &info->add_bos));
    return read_add_flag(file, "tokenizer.ggml.add_eos_token", info->eos, &info->add_eos);
}

qm_status qm_tokenizer_load(const qm_gguf *file, qm_tokenizer **tokenizer) {
    if (file == NULL || tokenizer == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "qm_tokenizer_load was given a null pointer");
    }
    *tokenizer = malloc(sizeof **tokenizer);
    if (*tokenizer == NULL) {
        return qm_out_of_memory();
    }
    **tokenizer = (qm_tokenizer){
        .info = {.bos = QM_NO_TOKEN, .eos = QM_NO_TOKEN},
        .file = file,
        .unknown = QM_NO_TOKEN,
        .padding = QM_NO_TOKEN,
    };
    const qm_status status = load(*tokenizer);
    if (status != QM_OK) {
        qm_tokenizer_release(*tokenizer);
        *tokenizer = NULL;
    }
    return status;
}

void qm_tokenizer_release(qm_tokenizer *tokenizer) {
    if (tokenizer == NULL) {
        return;
    }
    if (tokenizer->state != NULL) {
        tokenizer->scheme->release(tokenizer->state);
    }
    qm_vocab_release(&tokenizer->vocab);
    free(tokenizer);
}

const qm_tokenizer_info *qm_tokenizer_get_info(const qm_tokenizer *tokenizer) {
    return &tokenizer->info;
}

bool qm_tokenizer_is_end(const qm_tokenizer *tokenizer, int32_t token) {
    return (size_t)token < tokenizer->vocab.count && (tokenizer->vocab.roles[token] & QM_ENDS_TEXT);
}

/* Mistral's templates already have the spaces that SentencePiece would add. */
static bool gets_prefix(const qm_tokenizer *tokenizer, const qm_special_filter *filter,
                        qm_string plain, bool is_first) {
    const size_t mark = strlen(QM_SPACE_MARK);
    const bool is_spaced = plain.data[0] == ' ' ||
                           (plain.length >= mark && memcmp(plain.data, QM_SPACE_MARK, mark) == 0);
    return tokenizer->space_prefix && (is_first || !tokenizer->prefix_only_first) &&
           !(is_spaced && (tokenizer->prefix_unless_spaced || filter->is_data != NULL));
}

qm_status qm_tokenizer_encode_filtered(const qm_tokenizer *tokenizer, qm_string text,
                                       const qm_special_filter *filter, qm_tokens *tokens) {
    for (bool is_first = true; text.length > 0; is_first = false) {
        qm_string plain;
        const int32_t special = qm_vocab_take_special(&tokenizer->vocab, filter, &text, &plain);
        if (plain.length > 0) {
            const bool prefix = gets_prefix(tokenizer, filter, plain, is_first);
            QM_TRY(tokenizer->scheme->encode(tokenizer, plain, prefix, tokens));
        }
        if (special != QM_NO_TOKEN) {
            QM_TRY(qm_tokens_append(tokens, special));
        }
    }
    return QM_OK;
}

static qm_status encode(const qm_tokenizer *tokenizer, qm_string text, uint32_t flags,
                        qm_tokens *tokens) {
    const qm_tokenizer_info *info = &tokenizer->info;
    const qm_special_filter filter = {.control = (flags & QM_ENCODE_PARSE_SPECIAL) != 0};
    const bool add_special = (flags & QM_ENCODE_ADD_SPECIAL) != 0;
    if (add_special && info->add_bos) {
        QM_TRY(qm_tokens_append(tokens, info->bos));
    }
    QM_TRY(qm_tokenizer_encode_filtered(tokenizer, text, &filter, tokens));
    return add_special && info->add_eos ? qm_tokens_append(tokens, info->eos) : QM_OK;
}

qm_status qm_tokenizer_encode(const qm_tokenizer *tokenizer, const char *text, size_t length,
                              uint32_t flags, qm_tokens *tokens) {
    if (tokenizer == NULL || tokens == NULL || (text == NULL && length > 0)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "qm_tokenizer_encode was given a null pointer");
    }
    if (flags & ~(uint32_t)(QM_ENCODE_ADD_SPECIAL | QM_ENCODE_PARSE_SPECIAL)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "unknown encoding flags 0x%" PRIx32, flags);
    }
    const size_t count_before = tokens->count;
    const qm_status status = encode(tokenizer, (qm_string){text, length}, flags, tokens);
    if (status != QM_OK) {
        tokens->count = count_before;
    }
    return status;
}

/* libqmill-model: from text to tokens, from logits to a token, and from tokens back to text. */
#ifndef QMILL_TEXT_H
#define QMILL_TEXT_H

#include <qmill/gguf.h>

QM_BEGIN_DECLS

/* A list of tokens that grows. Start from a zeroed struct, and lower `count` to reuse it. */
typedef struct qm_tokens {
    int32_t *ids;
    size_t count;
    size_t capacity;
} qm_tokens;

QM_API qm_status qm_tokens_append(qm_tokens *tokens, int32_t token);

/* Frees the list's memory and leaves it empty. */
QM_API void qm_tokens_release(qm_tokens *tokens);

/* A byte-level BPE or SentencePiece tokenizer. Read-only, so any thread may use it. */
typedef struct qm_tokenizer qm_tokenizer;

enum { QM_NO_TOKEN = -1 };

typedef struct qm_tokenizer_info {
    uint32_t vocab_size;
    int32_t bos; /* or QM_NO_TOKEN */
    int32_t eos;
    bool add_bos; /* whether QM_ENCODE_ADD_SPECIAL adds it */
    bool add_eos;
} qm_tokenizer_info;

/* The file must stay open until the tokenizer is released. QM_ERR_UNSUPPORTED names a tokenizer or
 * a pre-tokenizer that qmill lacks. */
QM_API qm_status qm_tokenizer_load(const qm_gguf *file, qm_tokenizer **tokenizer);
QM_API void qm_tokenizer_release(qm_tokenizer *tokenizer);
QM_API const qm_tokenizer_info *qm_tokenizer_get_info(const qm_tokenizer *tokenizer);

enum {
    QM_ENCODE_ADD_SPECIAL = 1,   /* add BOS and EOS where the model asks for them */
    QM_ENCODE_PARSE_SPECIAL = 2, /* read "<|im_start|>" and the like as control tokens */
};

/* Appends the tokens of any bytes, UTF-8 or not. A failure appends nothing. */
QM_API qm_status qm_tokenizer_encode(const qm_tokenizer *tokenizer, const char *text, size_t length,
                                     uint32_t flags, qm_tokens *tokens);

/* Whether generation stops at this token: the end of a text, or of a turn in a chat. */
QM_API bool qm_tokenizer_is_end(const qm_tokenizer *tokenizer, int32_t token);

enum { QM_MOST_TOKEN_BYTES = 2048 };

/* Gives the bytes that a token stands for, which need not be whole characters. A control token has
 * none. */
QM_API qm_status qm_tokenizer_token_bytes(const qm_tokenizer *tokenizer, int32_t token,
                                          char bytes[QM_MOST_TOKEN_BYTES], size_t *length);

/* Turns a stream of tokens into valid UTF-8, for one thread at a time. A character that is spread
 * over tokens comes out whole with the last of them. Bytes that make no character become U+FFFD. */
typedef struct qm_detokenizer qm_detokenizer;

enum {
    /* The tokens begin a text or a reply, so drop the space that SentencePiece puts before one. */
    QM_DECODE_NEW_TEXT = 1,
    /* Spell out all control tokens, not only the tags of reasoning and of tool calls. */
    QM_DECODE_SHOW_SPECIAL = 2,
};

/* The tokenizer must outlive the detokenizer. */
QM_API qm_status qm_detokenizer_create(const qm_tokenizer *tokenizer, uint32_t flags,
                                       qm_detokenizer **detokenizer);
QM_API void qm_detokenizer_release(qm_detokenizer *detokenizer);

/* Gives the characters that this token completes, if any. They are valid until the next call. */
QM_API qm_status qm_detokenizer_push(qm_detokenizer *detokenizer, int32_t token, qm_string *text);

/* Ends the stream, ready for another. Gives U+FFFD if it stopped inside a character. */
QM_API void qm_detokenizer_finish(qm_detokenizer *detokenizer, qm_string *text);

/* Turns a conversation into a prompt, by a Jinja template. Read-only. */
typedef struct qm_chat qm_chat;

typedef enum qm_role { QM_ROLE_SYSTEM = 0, QM_ROLE_USER = 1, QM_ROLE_ASSISTANT = 2 } qm_role;

typedef struct qm_message {
    qm_role role;
    qm_string text;
} qm_message;

/* The names of the built-in templates, then NULL. */
QM_API const char *qm_chat_format_name(size_t index);

/* A NULL format is the model's own template; QM_ERR_UNSUPPORTED if it has none. The tokenizer must
 * outlive the chat. */
QM_API qm_status qm_chat_create(const qm_tokenizer *tokenizer, const char *format, qm_chat **chat);
QM_API qm_status qm_chat_create_from_template(const qm_tokenizer *tokenizer, const char *source,
                                              size_t length, qm_chat **chat);
QM_API void qm_chat_release(qm_chat *chat);

/* Appends the prompt that asks for the next reply; a failure appends nothing. If the last message
 * is the assistant's, the reply continues it. The text of a message never becomes a control token
 * or one of the template's markers. QM_ERR_ARGUMENT: the template refuses the conversation. */
QM_API qm_status qm_chat_encode(const qm_chat *chat, const qm_message *messages, size_t count,
                                qm_tokens *tokens);

/* The same for a JSON list of messages, as transformers takes them, or for an object of the
 * template's variables, such as {"messages": [...], "tools": [...], "enable_thinking": false}. */
QM_API qm_status qm_chat_encode_json(const qm_chat *chat, const char *json, size_t length,
                                     qm_tokens *tokens);

/* Picks tokens from logits, for one thread at a time. */
typedef struct qm_sampler qm_sampler;

/* The steps, in the order that they apply. Zero turns one off, and a temperature of zero takes the
 * likeliest token, so NULL options are greedy. */
typedef struct qm_sampler_options {
    size_t size;
    float repeat_penalty;   /* divides the positive logits of recent tokens, multiplies the rest */
    uint32_t repeat_last_n; /* how many tokens are recent */
    uint32_t top_k;         /* keeps this many tokens */
    float top_p;            /* keeps the fewest tokens that have this much of the probability */
    float min_p;            /* keeps the tokens that are this likely, relative to the best */
    float temperature;
    uint64_t seed;
    /* These two apply just after the repeat penalty. */
    float presence_penalty;  /* is subtracted from the logit of each recent token */
    float frequency_penalty; /* the same, for each time that it came */
} qm_sampler_options;

/* An initialiser with llama.cpp's default settings. */
#define QM_SAMPLER_DEFAULTS                                                                        \
    { sizeof(qm_sampler_options), 1.0F, 64, 40, 0.95F, 0.05F, 0.8F, 0, 0.0F, 0.0F }

/* The same, but with what the file's general.sampling.* keys recommend. Set `size` first.
 * `unused_key` becomes NULL, or one of those keys that qmill has no step for. */
QM_API qm_status qm_sampler_defaults(const qm_gguf *file, qm_sampler_options *options,
                                     const char **unused_key);

QM_API qm_status qm_sampler_create(uint32_t vocab_size, const qm_sampler_options *options,
                                   qm_sampler **sampler);
QM_API void qm_sampler_release(qm_sampler *sampler);

/* Picks the token that follows `history`, which only the penalties read. A logit of minus
 * infinity bans its token. QM_ERR_DATA: a logit is NaN or plus infinity, or all are banned. */
QM_API qm_status qm_sampler_pick(qm_sampler *sampler, const float *logits, const int32_t *history,
                                 size_t history_count, int32_t *token);

QM_END_DECLS

#endif

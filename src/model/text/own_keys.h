/* qmill's own keys, for what a tokenizer can do in transformers but a GGUF has no key for. Other
 * engines ignore them. */
#ifndef QM_MODEL_TEXT_OWN_KEYS_H
#define QM_MODEL_TEXT_OWN_KEYS_H

/* Lists of token ids. */
#define QM_KEY_END_TOKENS "tokenizer.qmill.end_tokens"
#define QM_KEY_LSTRIP_TOKENS "tokenizer.qmill.lstrip_tokens"
#define QM_KEY_RSTRIP_TOKENS "tokenizer.qmill.rstrip_tokens"

#define QM_KEY_IGNORE_MERGES "tokenizer.qmill.ignore_merges"   /* overrides the pre-tokenizer's */
#define QM_KEY_MERGE_BY_RANK "tokenizer.qmill.merge_by_rank"   /* SentencePiece uses the merges */
#define QM_KEY_PREPEND_SCHEME "tokenizer.qmill.prepend_scheme" /* "always" or "first" */

#endif

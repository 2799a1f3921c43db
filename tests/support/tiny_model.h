/* A llama with random F32 weights, whose vocabulary and feed-forward network have its width. */
#ifndef QM_TESTS_TINY_MODEL_H
#define QM_TESTS_TINY_MODEL_H

#include <qmill/gguf.h>

/* It has two heads, which share one KV head, and up to a width of 64, a tokenizer. The file has no
 * name left. */
qm_gguf *open_tiny_model(uint32_t layers, uint32_t width);

/* The same as a Qwen3.5 with a prediction head. Its first layer, and every other, is a delta net.
 */
qm_gguf *open_tiny_recurrent_model(uint32_t layers, uint32_t width);

#endif

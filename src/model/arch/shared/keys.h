/* A config as GGUF metadata: the keys that begin with the architecture's name. */
#ifndef QM_MODEL_ARCH_SHARED_KEYS_H
#define QM_MODEL_ARCH_SHARED_KEYS_H

#include "model/arch/shared/config.h"

#include <qmill/gguf.h>

/* Fills in a zeroed config. Release it even after a failure. A key that is known to change results,
 * and that the architecture does not implement, is an error. `unknown_key` is set to the first key
 * that qmill has never heard of, or to NULL. */
qm_status qm_config_read(const qm_gguf *file, qm_config *config, const char **unknown_key);

qm_status qm_config_write(const qm_config *config, qm_gguf_writer *writer);

/* What reading and writing share. */

/* A key that is just one field of the config. It is a count from `least` to `most`, or a float if
 * `most` is 0. A float is required if `least` is not 0. */
typedef struct qm_plain_key {
    const char *name;
    size_t offset;
    uint32_t feature; /* the QM_HAS_... that has it; 0 for every architecture */
    uint32_t least;
    uint32_t most;
} qm_plain_key;

/* The last has no name. */
extern const qm_plain_key qm_plain_keys[];

#define QM_KEY_LAYERS "block_count"
#define QM_KEY_FFN_WIDTH "feed_forward_length"
#define QM_KEY_HEADS "attention.head_count"
#define QM_KEY_KV_HEADS "attention.head_count_kv"
#define QM_KEY_KEY_SIZE "attention.key_length"
#define QM_KEY_VALUE_SIZE "attention.value_length"
#define QM_KEY_WINDOW "attention.sliding_window"
#define QM_KEY_WINDOW_PATTERN "attention.sliding_window_pattern"
#define QM_KEY_ROUTER "expert_gating_func"
#define QM_KEY_EXPERT_NORM "expert_weights_norm"
#define QM_KEY_DELTA_WIDTH "ssm.inner_size"
#define QM_KEY_ROPE_SIZE "rope.dimension_count"
#define QM_KEY_ROPE_SECTIONS "rope.dimension_sections"
#define QM_KEY_ROPE_BASE "rope.freq_base"
#define QM_KEY_ROPE_SCALING "rope.scaling.type"
#define QM_KEY_ROPE_FACTOR "rope.scaling.factor"
#define QM_KEY_ROPE_CONTEXT "rope.scaling.original_context_length"
#define QM_KEY_ROPE_MAGNITUDE "rope.scaling.attn_factor"

/* The keys of the layers that slide have this after their names. */
#define QM_SLIDING "_swa"

enum { QM_ROUTER_SOFTMAX = 1, QM_ROUTER_SIGMOID = 2 };

#endif

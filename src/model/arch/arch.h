/* The description of an architecture, which loading, recording and the import share.
 *
 * Each file NAME.c in this folder defines one, as qm_arch_NAME, and the build lists them. A
 * description gives only what differs from the metadata keys and the tensors in shared/. */
#ifndef QM_MODEL_ARCH_ARCH_H
#define QM_MODEL_ARCH_ARCH_H

#include "model/arch/shared/tensors.h"
#include "model/import/settings.h"

enum { QM_MAX_MODEL_TYPES = 4 };

/* A kind of Hugging Face checkpoint that imports as the architecture. */
typedef struct qm_model_type {
    const char *name;            /* config.json's model_type */
    const char *multimodal_name; /* that of a checkpoint which has this one as its text_config */
    qm_default defaults[QM_MOST_DEFAULTS];
    uint32_t biases; /* the QM_BIAS_... that every such checkpoint has */

    /* Its norms multiply by 1 + their weights, except for a delta net's. */
    bool has_centered_norms;
    /* Its experts are one tensor, with their gate and up rows in turn; [in, out] unless MXFP4. */
    bool has_interleaved_experts;
    /* Its prediction head is under "mtp.", rather than being one more layer. */
    bool has_mtp_module;
    const char *tensor_names[QM_ROLES]; /* those that differ from qm_tensor_defs */

    /* Optional. They read the fields of config.json that only this type has, and refuse what a GGUF
     * cannot express. `read` runs before the layers are made, and `read_layer` on each of them. */
    void (*read)(qm_settings *settings, qm_config *config);
    void (*read_layer)(qm_settings *settings, qm_config *config, uint32_t index);
} qm_model_type;

/* The groups of metadata keys, and of tensors for RoPE, that an architecture may have. */
enum {
    QM_HAS_EXPERTS = 1 << 0,
    QM_HAS_SHARED_EXPERT = 1 << 1,
    QM_HAS_SIGMOID_ROUTER = 1 << 2, /* with leading dense layers, and a scale for the experts */
    QM_HAS_DELTA_NET = 1 << 3,
    QM_HAS_CONVOLUTION = 1 << 4, /* in the layers that have no KV heads */
    QM_HAS_SCALES = 1 << 5,      /* of embeddings, attention, residuals and logits */
    QM_HAS_LOGIT_CAP = 1 << 6,
    QM_HAS_TEMPERATURE = 1 << 7,
    QM_HAS_PREDICTION = 1 << 8,
    QM_HAS_LAYER_VARIETY = 1 << 9, /* inputs for each layer, shared KV, and two head sizes */

    QM_HAS_ROPE_DIVISORS = 1 << 10,
    QM_HAS_LONG_ROPE = 1 << 11,
    QM_HAS_PARTIAL_ROPE = 1 << 12,
    QM_HAS_SLIDING_ROPE = 1 << 13,   /* layers with a window have their own base, and no scaling */
    QM_HAS_UNROUNDED_YARN = 1 << 14, /* its blend need not begin and end at whole pairs */
};

struct qm_architecture {
    const char *name; /* general.architecture, and the prefix of the other keys */
    qm_rope_style rope_style;
    qm_activation activation; /* of its feed-forward networks */
    uint32_t features;        /* QM_HAS_... */
    uint32_t parts;           /* the QM_PART_... of every layer, where they apply */
    uint32_t optional_parts;  /* those that only a file's tensors tell of */
    uint32_t window_period;   /* if no key says otherwise, all layers slide but every Nth */
    const char *tensor_names[QM_ROLES]; /* those that differ from qm_tensor_defs */

    /* Optional. They set what no key states, once the layers have their parts. */
    void (*adjust_layer)(uint32_t index, qm_layer_config *layer);
    void (*adjust)(qm_config *config);

    const qm_model_type *model_types[QM_MAX_MODEL_TYPES];
};

/* Every architecture has the feature 0. */
static inline bool qm_has_feature(const qm_config *config, uint32_t feature) {
    return (config->architecture->features & feature) == feature;
}

/* In the order of their files' names, and then NULL. */
extern const qm_architecture *const qm_architectures[];

/* A failure's message lists the known names. A type is found by either of its names. */
qm_status qm_find_architecture(qm_string name, const qm_architecture **architecture);
qm_status qm_find_model_type(const char *name, const qm_architecture **architecture,
                             const qm_model_type **type);

#endif

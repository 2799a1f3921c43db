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
    const char *name; /* config.json's model_type */

    /* What transformers assumes where config.json is silent. */
    double rope_base;
    double norm_epsilon;
    uint32_t context;
    uint32_t head_size; /* 0: the width divided by the heads */

    uint32_t biases;                    /* the QM_BIAS_... that every such checkpoint has */
    const char *tensor_names[QM_ROLES]; /* those that differ from qm_tensor_defs */

    /* Optional. They read the fields of config.json that only this type has, and refuse what a GGUF
     * cannot express. `read` runs before the layers are made, and `read_layer` on each of them. */
    void (*read)(qm_settings *settings, qm_config *config);
    void (*read_layer)(qm_settings *settings, qm_config *config, uint32_t index);
} qm_model_type;

struct qm_architecture {
    const char *name; /* general.architecture, and the prefix of the other keys */
    qm_rope_style rope_style;
    uint32_t norms; /* QM_NORM_... */
    bool may_have_experts;
    bool may_have_rope_divisors;        /* llama.cpp reads rope_freqs, so the import may write it */
    const char *tensor_names[QM_ROLES]; /* those that differ from qm_tensor_defs */

    /* Optional. Changes a layer in the ways that follow from its index, and that no key states. */
    void (*adjust_layer)(uint32_t index, qm_layer_config *layer);

    const qm_model_type *model_types[QM_MAX_MODEL_TYPES];
};

/* In the order of their files' names, and then NULL. */
extern const qm_architecture *const qm_architectures[];

/* On failure, the message lists the names that are known. */
qm_status qm_find_architecture(qm_string name, const qm_architecture **architecture);
qm_status qm_find_model_type(const char *name, const qm_architecture **architecture,
                             const qm_model_type **type);

#endif

/* Mixes: which type each tensor of a model gets. They are llama.cpp's, so that a file of a given
 * name has the size and the quality that people expect of it. */
#ifndef QM_MODEL_QUANTIZE_MIX_H
#define QM_MODEL_QUANTIZE_MIX_H

#include <qmill/gguf.h>

typedef struct qm_mix qm_mix;

/* What the choice depends on, beside the tensor itself. */
typedef struct qm_mix_shape {
    uint32_t layers;
    uint32_t heads;
    uint32_t kv_heads;
    uint32_t experts;
    bool tied; /* the embeddings are also the output matrix */
    bool is_calibrated;
} qm_mix_shape;

/* Fails for a type that qmill reads but cannot encode. */
qm_status qm_mix_refuse_read_only(qm_type type);

/* Looks a name up, in either case. */
qm_status qm_mix_find(const char *name, const qm_mix **mix);
qm_type qm_mix_main_type(const qm_mix *mix);

/* Whether llama.cpp refuses the mix without an importance matrix. */
bool qm_mix_needs_calibration(const qm_mix *mix);

/* The value of general.file_type. */
uint32_t qm_mix_file_type(const qm_mix *mix);

/* Whether a tensor is a weight matrix, to be quantized. Norms, biases and routers are not. */
bool qm_mix_covers(const qm_gguf_tensor *tensor);

/* The type that the mix wants for a tensor, by its name and dims. One that mixes do not cover keeps
 * its own. Pass the result through qm_mix_fit(). */
qm_type qm_mix_choose(const qm_mix *mix, const qm_mix_shape *shape, const qm_gguf_tensor *tensor);

/* `wanted`, or its stand-in if rows of this length are not a whole number of its blocks. */
qm_type qm_mix_fit(qm_type wanted, uint64_t row_length);

#endif

/* A model to be quantized, as GGUF tensors whose rows can be read in any order. */
#ifndef QM_MODEL_QUANTIZE_SOURCE_H
#define QM_MODEL_QUANTIZE_SOURCE_H

#include "model/quantize/mix.h"

typedef struct qm_source_tensor {
    qm_gguf_tensor header; /* the name and the shape to write, and the type that the rows have */
    bool stored_as_f32;    /* write it as F32, unless it is a matrix that the mix quantizes */
    bool mapped;           /* the rows are in a read-only file mapping */

    /* The data of each expert's matrix, which a checkpoint stores apart. NULL if all the data is at
     * header.data. */
    const void **slices;

    /* If not 0, each run of this many rows (or elements, of a vector) is written with its two
     * halves interleaved: RoPE's pairs are far apart in a checkpoint, and adjacent for llama. */
    uint32_t interleave;
} qm_source_tensor;

typedef struct qm_source {
    qm_mix_shape shape;
    qm_source_tensor *tensors;
    size_t count;

    void *state;
    void (*release)(struct qm_source *source); /* call it if set, even after a failed open */
} qm_source;

/* Both fill in a zeroed source and pass its metadata to the writer. */
qm_status qm_source_open_gguf(qm_source *source, const char *path, qm_gguf_writer *writer);
qm_status qm_source_open_folder(qm_source *source, const char *path, qm_gguf_writer *writer);

#endif

/* A model to be quantized, as GGUF tensors whose rows can be read in any order. */
#ifndef QM_MODEL_QUANTIZE_SOURCE_H
#define QM_MODEL_QUANTIZE_SOURCE_H

#include "model/quantize/mix.h"
#include "model/warnings.h"

/* From index `first` on, a checkpoint stores runs of `groups` groups, each of `members` units. They
 * are written with the first unit of every group, then the second of every group, and so on. */
typedef struct qm_shuffle {
    uint32_t first;
    uint32_t groups; /* 0: nothing moves */
    uint32_t members;
    uint32_t unit;
} qm_shuffle;

typedef struct qm_stored_side {
    size_t step; /* bytes from one row to the next, or from one element of a row */
    qm_shuffle shuffle;
} qm_stored_side;

typedef struct qm_source_tensor {
    qm_gguf_tensor header; /* the name and the shape to write, and the type that the rows have */
    bool stored_as_f32;    /* write it as F32, unless it is a matrix that the mix quantizes */
    bool mapped;           /* the rows are in a read-only file mapping */

    qm_stored_side columns;
    qm_stored_side rows;
    size_t matrix_step;
    const void **slices;   /* if the matrices are stored apart, the data of each */
    const uint8_t *scales; /* of MXFP4, if they are stored apart from the codes */
} qm_source_tensor;

/* A mapped tensor that is stored as a GGUF would have it. */
qm_source_tensor qm_source_tensor_of(const qm_gguf_tensor *header);

/* Returns a row, counting through all the matrices. If it is not stored in one piece, it is put
 * together in `room`. */
const uint8_t *qm_source_row(const qm_source_tensor *tensor, size_t row, uint8_t *room);
const uint8_t *qm_source_row_start(const qm_source_tensor *tensor, size_t row);

typedef struct qm_source {
    qm_warnings warnings; /* set before it is opened */
    qm_mix_shape shape;
    qm_source_tensor *tensors;
    size_t count;

    void *state;
    void (*release)(struct qm_source *source); /* call it if set, even after a failed open */
} qm_source;

/* Both fill in the source and pass its metadata to the writer. */
qm_status qm_source_open_gguf(qm_source *source, const char *path, qm_gguf_writer *writer);
qm_status qm_source_open_folder(qm_source *source, const char *path, qm_gguf_writer *writer);

#endif

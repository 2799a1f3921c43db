/* Tensor types, and the encoding and decoding of rows. */
#ifndef QMILL_FORMAT_H
#define QMILL_FORMAT_H

#include <qmill/status.h>

QM_BEGIN_DECLS

/* A GGUF type id. A file can hold ids beyond the ones below: qmill lists such tensors and does not
 * compute with them. */
typedef uint32_t qm_type;

enum {
    QM_TYPE_F32 = 0,
    QM_TYPE_F16 = 1,
    QM_TYPE_Q4_0 = 2,
    QM_TYPE_Q4_1 = 3,
    QM_TYPE_Q5_0 = 6,
    QM_TYPE_Q5_1 = 7,
    QM_TYPE_Q8_0 = 8,
    QM_TYPE_Q2_K = 10,
    QM_TYPE_Q3_K = 11,
    QM_TYPE_Q4_K = 12,
    QM_TYPE_Q5_K = 13,
    QM_TYPE_Q6_K = 14,
    QM_TYPE_IQ2_XXS = 16,
    QM_TYPE_IQ2_XS = 17,
    QM_TYPE_IQ3_XXS = 18,
    QM_TYPE_IQ1_S = 19,
    QM_TYPE_IQ4_NL = 20,
    QM_TYPE_IQ3_S = 21,
    QM_TYPE_IQ2_S = 22,
    QM_TYPE_IQ4_XS = 23,
    QM_TYPE_I32 = 26, /* indices and positions; not a type for weights */
    QM_TYPE_IQ1_M = 29,
    QM_TYPE_BF16 = 30,
    QM_TYPE_TQ1_0 = 34,
    QM_TYPE_TQ2_0 = 35,
    QM_TYPE_MXFP4 = 39,
    QM_TYPE_NVFP4 = 40,
    QM_TYPE_TQ3_1S = 45,
    QM_TYPE_TQ4_1S = 46,
};

enum { QM_MAX_DIMS = 4 };

/* A type's lower-case name, such as "q4_k", or NULL for an id that qmill has never heard of. */
QM_API const char *qm_type_name(qm_type type);

/* Looks a name up, in either case. */
QM_API qm_status qm_type_from_name(const char *name, qm_type *type);

/* Whether qmill encodes, decodes and multiplies weights of this type. */
QM_API bool qm_type_supported(qm_type type);

/* Whether qmill decodes and multiplies weights of this type, even if it cannot encode them. */
QM_API bool qm_type_readable(qm_type type);

/* Elements in one block, or 0 for an unknown id. A row is a whole number of blocks. */
QM_API size_t qm_type_block_size(qm_type type);

/* The bytes that a row of `count` elements takes. */
QM_API qm_status qm_row_size(qm_type type, size_t count, size_t *bytes);

/* Encodes `count` values into qm_row_size() bytes, which need no alignment. Consecutive rows can
 * go in one call. A quantized type refuses values that are not finite or that its scales cannot
 * reach. */
QM_API qm_status qm_encode_row(qm_type type, const float *values, size_t count, void *row);

/* Decodes `count` values, bit for bit as ggml does. */
QM_API qm_status qm_decode_row(qm_type type, const void *row, size_t count, float *values);

QM_END_DECLS

#endif

/* The decoders behind the format table. Blocks need no alignment, and must not overlap the values.
 * Freestanding. */
#ifndef QM_FORMAT_DECODE_H
#define QM_FORMAT_DECODE_H

#include <stddef.h>
#include <stdint.h>

/* decode_float.c */
void qm_decode_f32(const uint8_t *blocks, size_t block_count, float *values);
void qm_decode_f16(const uint8_t *blocks, size_t block_count, float *values);
void qm_decode_bf16(const uint8_t *blocks, size_t block_count, float *values);

/* decode_scaled.c */
void qm_decode_q4_0(const uint8_t *blocks, size_t block_count, float *values);
void qm_decode_q4_1(const uint8_t *blocks, size_t block_count, float *values);
void qm_decode_q5_0(const uint8_t *blocks, size_t block_count, float *values);
void qm_decode_q5_1(const uint8_t *blocks, size_t block_count, float *values);
void qm_decode_q8_0(const uint8_t *blocks, size_t block_count, float *values);
void qm_decode_q2_k(const uint8_t *blocks, size_t block_count, float *values);
void qm_decode_q3_k(const uint8_t *blocks, size_t block_count, float *values);
void qm_decode_q4_k(const uint8_t *blocks, size_t block_count, float *values);
void qm_decode_q5_k(const uint8_t *blocks, size_t block_count, float *values);
void qm_decode_q6_k(const uint8_t *blocks, size_t block_count, float *values);
void qm_decode_iq4_nl(const uint8_t *blocks, size_t block_count, float *values);
void qm_decode_iq4_xs(const uint8_t *blocks, size_t block_count, float *values);
void qm_decode_mxfp4(const uint8_t *blocks, size_t block_count, float *values);

/* turbo.c */
void qm_decode_tq3_1s(const uint8_t *blocks, size_t block_count, float *values);
void qm_decode_tq4_1s(const uint8_t *blocks, size_t block_count, float *values);

#endif

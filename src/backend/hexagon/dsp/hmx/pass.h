/* Products on HMX, in passes of 32 outputs by some tokens, over a few chunks of the depth.
 *
 * HMX multiplies tiles of 32 x 32 halves in VTCM. A tile's vector i has rows 2i and 2i + 1 in the
 * two halves of each word. Activations are token by depth, weights depth by output, and results
 * token by output. A chunk of a token, or of an output's weights, is scaled by a power of two so
 * that no sum overflows a half, and the chunks' results are added in float.
 *
 * Workers take turns at the unit, so some expand their weights while it multiplies another's. */
#ifndef QM_BACKEND_HEXAGON_DSP_HMX_PASS_H
#define QM_BACKEND_HEXAGON_DSP_HMX_PASS_H

#include "backend/hexagon/dsp/dsp.h"
#include "backend/hexagon/dsp/hvx/floats.h"

enum {
    QM_HMX_SIDE = 32,
    QM_HMX_WEIGHT_BITS = 3, /* a scaled weight is below 2 to this power */
    QM_HMX_ACTIVATION_BITS = 4,
};

/* A worker's part of VTCM. The innermost dimension of each array goes through its tiles. */
typedef struct qm_hmx_room {
    vi32 weights[QM_HMX_CHUNKS][QM_HVX_CHUNK / 2];
    vi32 activations[QM_HMX_CHUNKS][QM_HMX_TOKENS / QM_HMX_SIDE][QM_HVX_CHUNK / 2];
    vi32 results[QM_HMX_CHUNKS][QM_HMX_TOKENS / 2];
    vi32 scales[QM_HMX_SIDE / 2];
} qm_hmx_room;

_Static_assert(sizeof(qm_hmx_room) == QM_HMX_ROOM_BYTES, "the host leaves this much");

/* What a pass keeps outside VTCM, since scalar code reads it. */
typedef struct qm_hmx_pass {
    qm_hmx_room *room;
    size_t depth;
    size_t tokens;
    vi32 weight_exponents[QM_HMX_CHUNKS];
    int32_t token_exponents[QM_HMX_CHUNKS][QM_HMX_TOKENS];
} qm_hmx_pass;

qm_hmx_room *qm_hmx_own_room(void);

/* Fills a qm_hmx_chunk for each QM_HVX_CHUNK of `count`, which is a multiple of QM_HMX_SIDE. */
void qm_hmx_round(const qm_activation_format *format, const float *x, size_t count,
                  uint8_t *activations);

/* Puts the chunks of an even token, and of the one after it, into the pass's tiles. */
void qm_hmx_place_tokens(qm_hmx_pass *pass, size_t token, const qm_hmx_chunk *even,
                         const qm_hmx_chunk *odd);

/* Adds each token's 32 results to its aligned sums. A failure is left for qm_hmx_status(). */
void qm_hmx_add_products(const qm_hmx_pass *pass, float *sums, size_t sums_per_token);

#endif

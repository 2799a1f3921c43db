/* Rounding activations to bytes, as op/activations.h specifies, with scales in fixed point. */
#ifndef QM_BACKEND_HEXAGON_DSP_HVX_ACTIVATIONS_H
#define QM_BACKEND_HEXAGON_DSP_HVX_ACTIVATIONS_H

#include "backend/hexagon/table.h"

/* Fills a qm_hvx_chunk for each QM_HVX_CHUNK of `count`. */
void qm_hvx_quantize(const qm_activation_format *format, const float *x, size_t count,
                     uint8_t *activations);

#endif

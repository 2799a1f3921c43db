/* TurboQuant's rotation R of 32 values: fixed signs, a Hadamard transform, and a normalisation. A
 * rotated format stores u = R w in place of the weights w. R is orthogonal, so a kernel can rotate
 * the activations instead of rotating the weights back: w . x = u . (R x). Freestanding. */
#ifndef QM_FORMAT_ROTATION_H
#define QM_FORMAT_ROTATION_H

#include "format/fields.h"

enum { QM_ROTATION_SIZE = 32 };

static const float qm_rotation_signs[QM_ROTATION_SIZE] = {
    +1, -1, +1, -1, +1, +1, -1, +1, -1, -1, +1, -1, +1, +1, -1, +1,
    -1, -1, +1, -1, +1, -1, -1, +1, -1, +1, +1, -1, +1, -1, -1, +1,
};

/* 1 / sqrt(32), which makes the transform orthogonal. */
#define QM_ROTATION_NORM 0x1.6A09E6p-3F

/* Adds and subtracts neighbours, and puts the sums before the differences. */
static inline void qm_butterflies(const float *restrict from, float *restrict to) {
#pragma GCC unroll 4
    for (size_t i = 0; i < QM_ROTATION_SIZE / 2; i++) {
        to[i] = from[2 * i] + from[2 * i + 1];
        to[QM_ROTATION_SIZE / 2 + i] = from[2 * i] - from[2 * i + 1];
    }
}

/* Overwrites `values`. The format prescribes butterflies at distances 1, 2, 4, 8 and 16. These five
 * passes round exactly as those do and end in the same order, and unlike those they vectorise. */
QM_SPECIALISED void qm_hadamard(float *restrict values, float *restrict result) {
    qm_butterflies(values, result);
    qm_butterflies(result, values);
    qm_butterflies(values, result);
    qm_butterflies(result, values);
    qm_butterflies(values, result);
}

/* Applies R in place. */
void qm_rotate(float values[QM_ROTATION_SIZE]);

/* Applies the inverse of R. Overwrites `rotated`. */
QM_SPECIALISED void qm_rotate_back(float *restrict rotated, float *restrict values) {
    float mixed[QM_ROTATION_SIZE];
    qm_hadamard(rotated, mixed);
    for (size_t i = 0; i < QM_ROTATION_SIZE; i++) {
        values[i] = mixed[i] * (QM_ROTATION_NORM * qm_rotation_signs[i]);
    }
}

#endif

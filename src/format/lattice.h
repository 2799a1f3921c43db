/* The blocks of IQ1, IQ2 and IQ3. Each four or eight elements are one point of a fixed list, which
 * gives each a number below 8. A flip adds 8 to that, and the sum selects a level q of the format's
 * codebook. With a multiplier s for each group, a weight is
 *
 *     y = d * unit * (2 s + 1) * q
 *
 * Freestanding. */
#ifndef QM_FORMAT_LATTICE_H
#define QM_FORMAT_LATTICE_H

#include "format/fields.h"

/* Numbers of `width` bits, in runs. Number i starts at this bit of the block:
 *
 *     at + i / run * stride + i % run * step
 *
 * None lies in two of the block's words. A width of 0 means that there are no such numbers. */
typedef struct qm_series {
    uint16_t at;
    uint8_t width;
    uint8_t run;
    uint8_t step;
    uint8_t stride;
} qm_series;

static inline size_t qm_series_bit(qm_series series, size_t index) {
    return series.at + index / series.run * series.stride + index % series.run * series.step;
}

QM_SPECIALISED uint32_t qm_series_read(qm_series series, const uint8_t *block, size_t index) {
    if (series.width == 0) {
        return 0;
    }
    const size_t bit = qm_series_bit(series, index);
    const uint32_t bits =
        bit % 8 + series.width > 8 ? qm_load_u16(block + bit / 8) : block[bit / 8];
    return bits >> bit % 8 & ((1U << series.width) - 1);
}

static inline void qm_series_write(qm_series series, uint8_t *block, size_t index,
                                   uint32_t number) {
    for (size_t i = 0; i < series.width; i++) {
        const size_t bit = qm_series_bit(series, index) + i;
        block[bit / 8] =
            (uint8_t)((block[bit / 8] & ~(1U << bit % 8)) | (number >> i & 1) << bit % 8);
    }
}

enum { QM_OCTET = 8, QM_FLIP = 8 };

typedef struct qm_lattice {
    /* Nibble j of a point has the number of element j. In a point of eight, its low half has that,
     * and its high half the number of element j + 4. */
    const uint16_t *points;
    uint8_t point_size;
    float unit;

    /* A point's index is low + (high << low.width). */
    qm_series low;
    qm_series high;

    /* The flips of eight elements, as a bit each. With a width of 7, the last makes their count
     * even. With a width of 1, all eight have the same. */
    qm_series flips;
    qm_series multipliers;
    qm_series scale; /* the four nibbles of d, if it is not stored in one piece */
} qm_lattice;

static inline size_t qm_lattice_point_count(const qm_lattice *lattice) {
    return (size_t)1 << (lattice->low.width + lattice->high.width);
}

static inline uint32_t qm_point_number(const qm_lattice *lattice, uint32_t point, size_t element) {
    return lattice->point_size == 4 ? point >> 4 * element & 7
                                    : point >> (element % 4 * 4 + element / 4 * 2) & 3;
}

QM_SPECIALISED uint32_t qm_lattice_flips(const qm_lattice *lattice, const uint8_t *block,
                                         size_t octet) {
    const uint32_t stored = qm_series_read(lattice->flips, block, octet);
    if (lattice->flips.width == 1) {
        return stored * 0xFF;
    }
    return lattice->flips.width == 7 ? stored | (uint32_t)__builtin_parity(stored) << 7 : stored;
}

/* Gives the codebook's indices for eight elements. */
QM_SPECIALISED void qm_lattice_read(const qm_lattice *lattice, const uint8_t *block, size_t octet,
                                    int8_t codes[QM_OCTET]) {
    const uint32_t flips = qm_lattice_flips(lattice, block, octet);
#pragma GCC unroll 8
    for (size_t i = 0; i < QM_OCTET; i++) {
        const size_t at = octet * (QM_OCTET / lattice->point_size) + i / lattice->point_size;
        const uint32_t index = qm_series_read(lattice->low, block, at) |
                               qm_series_read(lattice->high, block, at) << lattice->low.width;
        codes[i] =
            (int8_t)(qm_point_number(lattice, lattice->points[index], i % lattice->point_size) +
                     QM_FLIP * (flips >> i & 1));
    }
}

/* The lists, in lattice_points.c. A spare entry lets a gather load each as part of a word. */
extern const uint16_t qm_iq1_points[2048 + 1];
extern const uint16_t qm_iq2_xxs_points[256 + 1];
extern const uint16_t qm_iq2_xs_points[512 + 1];
extern const uint16_t qm_iq2_s_points[1024 + 1];
extern const uint16_t qm_iq3_xxs_points[256 + 1];
extern const uint16_t qm_iq3_s_points[512 + 1];

#endif

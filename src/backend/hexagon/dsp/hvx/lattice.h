/* Reading the blocks of IQ1, IQ2 and IQ3, 32 rows at a time. format/lattice.h has the terms. */
#ifndef QM_BACKEND_HEXAGON_DSP_HVX_LATTICE_H
#define QM_BACKEND_HEXAGON_DSP_HVX_LATTICE_H

#include "backend/hexagon/dsp/hvx/unpack.h"

INLINE vi32 series_number(const qm_format *format, qm_series series, const uint8_t *block,
                          size_t index) {
    return series.width == 0
               ? (vi32){0}
               : bits_at(format, block, qm_series_bit(series, index)) & ((1 << series.width) - 1);
}

/* Those of four groups, in a byte each. */
INLINE vi32 lattice_multipliers(const qm_format *format, const uint8_t *block, size_t first) {
    vi32 bytes = splat(EACH_BYTE);
    UNROLLED
    for (int i = 0; i < 4; i++) {
        bytes |= series_number(format, format->lattice->multipliers, block, first + i)
                 << (8 * i + 1);
    }
    return bytes;
}

INLINE vi32 point_index(const qm_format *format, const uint8_t *block, size_t point) {
    const qm_lattice *lattice = format->lattice;
    return series_number(format, lattice->low, block, point) |
           series_number(format, lattice->high, block, point) << lattice->low.width;
}

/* Looks each byte up among 256 halves. An instruction matches 16 of them, in a vector that has
 * entries i and 32 + i side by side. Even bytes give the low vector, and odd ones the high. */
INLINE HVX_VectorPair look_up_halves(const uint16_t *table, vi32 bytes) {
    HVX_VectorPair found = Q6_W_vzero();
    UNROLLED
    for (int part = 0; part < 16; part++) {
        const HVX_Vector entries = Q6_Vh_vshuff_Vh(((const HVX_UVector *)table)[part / 4]);
        found = Q6_Wh_vlut16or_WhVbVhR(found, bytes, entries, part);
    }
    return found;
}

/* Four points from `first` on, in the low half of each word. */
INLINE void look_up_points(const qm_format *format, const uint8_t *block, size_t first,
                           vi32 points[4]) {
    const vi16 even = Q6_Vh_vshuffe_VhVh(point_index(format, block, first + 2),
                                         point_index(format, block, first));
    const vi16 odd = Q6_Vh_vshuffe_VhVh(point_index(format, block, first + 3),
                                        point_index(format, block, first + 1));
    points[0] = points[1] = (vi32){0};
#pragma clang loop unroll(disable)
    for (size_t page = 0; page < qm_lattice_point_count(format->lattice) / 256; page++) {
        const HVX_VectorPair found =
            look_up_halves(format->lattice->points + 256 * page, Q6_Vb_vshuffe_VbVb(odd, even));
        const vi32 own = Q6_Vh_vsplat_R(page);
        points[0] = Q6_V_vmux_QVV(Q6_Q_vcmp_eq_VhVh(even >> 8, own), Q6_V_lo_W(found), points[0]);
        points[1] = Q6_V_vmux_QVV(Q6_Q_vcmp_eq_VhVh(odd >> 8, own), Q6_V_hi_W(found), points[1]);
    }
    points[2] = points[0] >> 16;
    points[3] = points[1] >> 16;
}

/* As qm_lattice_flips(). */
INLINE vi32 flips_of(const qm_format *format, const uint8_t *block, size_t octet) {
    const qm_series series = format->lattice->flips;
    const vi32 stored = series_number(format, series, block, octet);
    if (series.width == 1) {
        return -stored;
    }
    return series.width == 7 ? stored | (vi32)Q6_Vh_vpopcount_Vh(stored) << 7 : stored;
}

/* Gives what code_quad() would, for a whole block. */
INLINE void unpack_lattice(const qm_format *format, const uint8_t *block, vi32 *quads) {
    const size_t size = format->lattice->point_size;
#pragma clang loop unroll(disable)
    for (size_t first = 0; first < format->block_size; first += 4 * size) {
        vi32 points[4];
        look_up_points(format, block, first / size, points);
        UNROLLED
        for (size_t i = 0; i < size; i++) {
            const vi32 nibbles = spread(points[4 * i / size], 4);
            const vi32 numbers = size == 4 ? nibbles : nibbles >> (int)(i % 2 * 2) & 3 * EACH_BYTE;
            const vi32 flips =
                flips_of(format, block, first / QM_OCTET + i / 2) >> (int)(i % 2 * 4);
            quads[first / 4 + i] =
                look_up_levels(format->codebook, 4, numbers | spread(flips, 1) << 3);
        }
    }
}

#endif

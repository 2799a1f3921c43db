/* Reading keys and values of each type into vectors of floats, which is exact. A `type` argument is
 * a constant. */
#ifndef QM_KERNELS_ATTENTION_CACHE_ROWS_H
#define QM_KERNELS_ATTENTION_CACHE_ROWS_H

#include "backend/cpu/kernels/set.h"

enum {
    VECTORS = 2,             /* across a register tile */
    WIDTH = VECTORS * LANES, /* as F16, one vector; it divides a block of Q8_0 */
    KEY_VECTORS = 128,       /* that keys are transposed into at a time */
    KEYS_AHEAD = 2 * WIDTH,
    LINE_HALVES = QM_CACHE_LINE / 2,
};

/* The offset of an element in a row; for Q8_0, of its block. */
INLINE size_t offset_of(qm_type type, size_t element) {
    if (type == QM_TYPE_Q8_0) {
        return element / QM_Q8_0_SIZE * QM_Q8_0_BYTES;
    }
    return element * (type == QM_TYPE_F16 ? sizeof(uint16_t) : sizeof(float));
}

INLINE vf32 low_half_floats(vu32 words) {
    vf32 low;
    vf32 high;
    split_halves(words, &low, &high);
    return low;
}

/* WIDTH elements of a row, from a multiple of WIDTH. */
INLINE void load_elements(qm_type type, const uint8_t *row, size_t element, vf32 out[VECTORS]) {
    const uint8_t *from = row + offset_of(type, element);
    UNROLLED
    for (int v = 0; v < VECTORS; v++) {
        if (type == QM_TYPE_F16) {
            out[v] = load_halves(from + 2 * v * LANES);
        } else if (type == QM_TYPE_F32) {
            out[v] = load((const float *)from + v * LANES);
        } else {
            const vu32 codes =
                load_bytes(from + QM_Q8_0_CODES_AT + element % QM_Q8_0_SIZE + v * LANES);
            const vf32 scale = low_half_floats(splat_word(*(const uint16_t *)from));
            out[v] = to_floats((codes ^ 0x80) - 0x80) * scale;
        }
    }
}

/* A line from each of `count` rows, which is a constant. The addresses need not be valid. */
INLINE void prefetch_rows(const uint8_t *row, size_t stride, size_t count) {
    UNROLLED
    for (size_t i = 0; i < count; i++, row = afresh(row + stride)) {
        __builtin_prefetch(row, 0, PREFETCH_LOCALITY);
    }
}

/* load_transposed(), from rows that are evenly spaced. */
INLINE void transpose_rows(const uint8_t *first, size_t stride, vu32 words[4]) {
    const uint8_t *rows[LANES];
    first = afresh(first);
    UNROLLED
    for (size_t lane = 0; lane < LANES; lane++) {
        rows[lane] = first + lane * stride;
    }
    load_transposed(rows, 0, words);
}

/* Eight elements of WIDTH keys, as one vector of F16 for each element. */
INLINE void transpose_eight(const uint8_t *first_key, size_t stride, vu32 elements[8]) {
    vu32 words[2][4]; /* of the even keys, and of the odd ones */
    UNROLLED
    for (size_t odd = 0; odd < 2; odd++) {
        transpose_rows(first_key + odd * stride, 2 * stride, words[odd]);
    }
    UNROLLED
    for (int i = 0; i < 4; i++) {
        elements[2 * i] = (words[0][i] & 0xFFFF) | words[1][i] << 16;
        elements[2 * i + 1] = words[0][i] >> 16 | (words[1][i] & 0xFFFF0000);
    }
}

/* The same at the end of the keys or of a head, through a copy that is padded with zeros. */
static void transpose_ragged(const uint8_t *first_key, size_t stride, size_t keys, size_t count,
                             vu32 elements[8]) {
    uint8_t padded[WIDTH][16] = {0};
    for (size_t key = 0; key < keys; key++) {
        if (count >= 8) {
            __builtin_memcpy(padded[key], first_key + key * stride, 16);
        } else {
            __builtin_memcpy(padded[key], first_key + key * stride, 2 * count);
        }
    }
    transpose_eight(padded[0], 16, elements);
}

/* Some elements of WIDTH keys, or of those that there are before `end`. */
typedef struct key_tile {
    size_t position;
    size_t end;
    size_t element;
    size_t count;
} key_tile;

/* Gives one vector of F16 for each element. Meanwhile it fetches the values of these positions, and
 * some later keys. */
OUTLINED void transpose_halves(const qm_attention_call *call, key_tile tile,
                               vu32 elements[KEY_VECTORS]) {
    const size_t stride = call->keys.stride;
    const uint8_t *keys = call->keys.first + tile.position * stride + 2 * tile.element;
    for (size_t i = 0; i < tile.count; i += 8) {
        if (tile.position + WIDTH > tile.end || i + 8 > tile.count) {
            transpose_ragged(keys + 2 * i, stride, qm_min(WIDTH, tile.end - tile.position),
                             tile.count - i, elements + i);
            continue;
        }
        const size_t row = tile.position + i / 16 % 2 * LANES;
        const size_t line = 2 * (tile.element + qm_round_down(i, LINE_HALVES));
        if (i % 16 == 0) {
            prefetch_rows(call->values.first + row * call->values.stride + line,
                          call->values.stride, LANES);
        } else if (!call->keys_fetched) {
            const size_t ahead = qm_min(row + KEYS_AHEAD, tile.end - LANES);
            prefetch_rows(call->keys.first + ahead * stride + line, stride, LANES);
        }
        transpose_eight(keys + 2 * i, stride, elements + i);
    }
}

/* Each of the next two writes element i of a key in each lane to out[VECTORS * i]. */

INLINE void transpose_floats(const uint8_t *const keys[LANES], size_t count, vu32 *out) {
    for (size_t i = 0; i < count; i += 4) {
        vu32 words[4] = {0};
        if (i + 4 <= count) {
            load_transposed(keys, i * sizeof(float), words);
        }
        for (size_t j = 0; i + 4 > count && i + j < count; j++) {
            for (size_t lane = 0; lane < LANES; lane++) {
                words[j][lane] = ((const uint32_t *)keys[lane])[i + j];
            }
        }
        UNROLLED
        for (size_t j = 0; j < 4; j++) {
            out[VECTORS * (i + j)] = words[j];
        }
    }
}

INLINE void transpose_q8_0(const uint8_t *const keys[LANES], size_t count, vu32 *out) {
    for (size_t i = 0; i < count; i += 16) {
        const size_t block = offset_of(QM_TYPE_Q8_0, i);
        vu32 words[4];
        load_transposed(keys, block, words);
        const vf32 scales = low_half_floats(words[0]);
        load_transposed(keys, block + QM_Q8_0_CODES_AT + i % QM_Q8_0_SIZE, words);
        UNROLLED
        for (size_t j = 0; j < 16; j++) {
            const vi32 codes = (vi32)(words[j / 4] << (24 - j % 4 * 8)) >> 24;
            out[VECTORS * (i + j)] = (vu32)(to_floats((vu32)codes) * scales);
        }
    }
}

/* For keys of the other types: gives VECTORS vectors of F32 for each element. Lanes past the end
 * repeat the last key. */
static void transpose_to_floats(const qm_attention_call *call, key_tile tile,
                                vu32 elements[KEY_VECTORS]) {
    const qm_cache_rows *rows = &call->keys;
    const uint8_t *first = rows->first + offset_of(rows->type, tile.element);
    for (size_t v = 0; v < VECTORS; v++) {
        const uint8_t *keys[LANES];
        UNROLLED
        for (size_t lane = 0; lane < LANES; lane++) {
            keys[lane] =
                first + qm_min(tile.position + v * LANES + lane, tile.end - 1) * rows->stride;
        }
        if (rows->type == QM_TYPE_F32) {
            transpose_floats(keys, tile.count, elements + v);
        } else {
            transpose_q8_0(keys, tile.count, elements + v);
        }
    }
}

#endif

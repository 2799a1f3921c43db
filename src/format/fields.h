/* How blocks store their small integers and their 16-bit floats. Freestanding. */
#ifndef QM_FORMAT_FIELDS_H
#define QM_FORMAT_FIELDS_H

#include "format/half.h"

#include <stddef.h>

/* For functions that take a constant description, and should compile to code for just that one. */
#define QM_SPECIALISED static inline __attribute__((always_inline))

static inline uint16_t qm_load_u16(const uint8_t *bytes) {
    uint16_t value;
    __builtin_memcpy(&value, bytes, sizeof value);
    return value;
}

static inline void qm_store_u16(uint8_t *bytes, uint16_t value) {
    __builtin_memcpy(bytes, &value, sizeof value);
}

/* `width` bits of each of a series of numbers. The first `run` numbers take the lowest bits of
 * `run` bytes, the next `run` the bits above those, and so on; when these bytes are full, the next
 * `run` bytes begin. So a run of 1 is a plain little-endian bit stream. */
typedef struct qm_plane {
    uint8_t at;    /* the first byte, within the block */
    uint8_t width; /* 1, 2, 4 or 8; 0 if there is no such plane */
    uint8_t run;
} qm_plane;

/* A series of integers, each stored as low + (high << low.width) + bias. A low plane of width 8
 * holds signed bytes. */
typedef struct qm_field {
    qm_plane low;
    qm_plane high;
    uint8_t bias;
} qm_field;

/* ORs the plane into `numbers`, from bit `shift` up. */
QM_SPECIALISED void qm_plane_read(qm_plane plane, const uint8_t *restrict block, size_t count,
                                  unsigned shift, uint8_t *restrict numbers) {
    const size_t layers = 8 / plane.width;
    const unsigned mask = (1U << plane.width) - 1;
    for (size_t start = 0; start < count / layers; start += plane.run) {
        const uint8_t *bytes = block + plane.at + start;
#pragma GCC unroll 8
        for (size_t layer = 0; layer < layers; layer++) {
            uint8_t *run = numbers + start * layers + layer * plane.run;
            for (size_t i = 0; i < plane.run; i++) {
                run[i] |= (uint8_t)(((bytes[i] >> (layer * plane.width)) & mask) << shift);
            }
        }
    }
}

/* The reverse of qm_plane_read(), into bytes that start as zeros. */
QM_SPECIALISED void qm_plane_write(qm_plane plane, const uint8_t *restrict numbers, size_t count,
                                   unsigned shift, uint8_t *restrict block) {
    const size_t layers = 8 / plane.width;
    const unsigned mask = (1U << plane.width) - 1;
    for (size_t start = 0; start < count / layers; start += plane.run) {
        uint8_t *bytes = block + plane.at + start;
#pragma GCC unroll 8
        for (size_t layer = 0; layer < layers; layer++) {
            const uint8_t *run = numbers + start * layers + layer * plane.run;
            for (size_t i = 0; i < plane.run; i++) {
                bytes[i] |= (uint8_t)(((run[i] >> shift) & mask) << (layer * plane.width));
            }
        }
    }
}

QM_SPECIALISED void qm_field_read(qm_field field, const uint8_t *block, size_t count,
                                  int8_t *numbers) {
    uint8_t *stored = (uint8_t *)numbers;
    __builtin_memset(stored, 0, count);
    qm_plane_read(field.low, block, count, 0, stored);
    if (field.high.width != 0) {
        qm_plane_read(field.high, block, count, field.low.width, stored);
    }
    for (size_t i = 0; i < count; i++) {
        stored[i] = (uint8_t)(stored[i] - field.bias);
    }
}

/* Writes into bytes that start as zeros, and leaves `numbers` changed. */
QM_SPECIALISED void qm_field_write(qm_field field, int8_t *numbers, size_t count, uint8_t *block) {
    uint8_t *stored = (uint8_t *)numbers;
    for (size_t i = 0; i < count; i++) {
        stored[i] = (uint8_t)(stored[i] + field.bias);
    }
    qm_plane_write(field.low, stored, count, 0, block);
    if (field.high.width != 0) {
        qm_plane_write(field.high, stored, count, field.low.width, block);
    }
}

/* Q4_K and Q5_K keep eight scales and then eight offsets, of six bits each, in 12 bytes. The first
 * four of each kind fill the low six bits of bytes 0-7. The last four have their low nibbles in
 * bytes 8-11, and their top two bits in what is left of bytes 0-7. */
static inline void qm_six_bit_read(const uint8_t bytes[12], int8_t numbers[16]) {
    for (size_t kind = 0; kind < 2; kind++) {
        for (size_t i = 0; i < 4; i++) {
            const uint8_t shared = bytes[4 * kind + i];
            const int nibble = (bytes[8 + i] >> (4 * kind)) & 15;
            numbers[8 * kind + i] = (int8_t)(shared & 63);
            numbers[8 * kind + 4 + i] = (int8_t)(nibble | (shared >> 6) << 4);
        }
    }
}

/* The reverse of qm_six_bit_read(), into bytes that start as zeros. */
static inline void qm_six_bit_write(const int8_t numbers[16], uint8_t bytes[12]) {
    for (size_t kind = 0; kind < 2; kind++) {
        for (size_t i = 0; i < 4; i++) {
            const int8_t split = numbers[8 * kind + 4 + i];
            bytes[4 * kind + i] = (uint8_t)(numbers[8 * kind + i] | (split >> 4) << 6);
            bytes[8 + i] |= (uint8_t)((split & 15) << (4 * kind));
        }
    }
}

#endif

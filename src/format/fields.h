/* How blocks store their small integers and their 16-bit floats. Freestanding. */
#ifndef QM_FORMAT_FIELDS_H
#define QM_FORMAT_FIELDS_H

#include "format/half.h"

#include <stddef.h>

/* For functions that take a constant description, and should compile to code for just that one. */
#define QM_SPECIALISED static inline __attribute__((always_inline))

/* At -O2, GCC vectorises only loops of a fixed length whose arrays cannot overlap. */
enum { QM_VECTOR_STEP = 16 };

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
 * `run` bytes begin. So a run of 1 packs the numbers back to back, from bit 0 up, and only then may
 * they straddle bytes. */
typedef struct qm_plane {
    uint8_t at;    /* the first byte, within the block */
    uint8_t width; /* 1, 2, 4 or 8, or 3 with a run of 1; 0 if there is no such plane */
    uint8_t run;
} qm_plane;

/* A series of integers, each stored as low + (high << low.width) + bias. A low plane of width 8
 * holds signed bytes. */
typedef struct qm_field {
    qm_plane low;
    qm_plane high;
    uint8_t bias;
} qm_field;

/* How many different numbers the field can hold. */
static inline size_t qm_field_values(qm_field field) {
    return (size_t)1 << (field.low.width + field.high.width);
}

/* Eight bytes can be worked on at once, as one word. */
#define QM_EACH_BYTE 0x0101010101010101U

static inline uint64_t qm_load_u64(const void *bytes) {
    uint64_t word;
    __builtin_memcpy(&word, bytes, sizeof word);
    return word;
}

static inline void qm_merge_u64(uint8_t *bytes, uint64_t word) {
    word |= qm_load_u64(bytes);
    __builtin_memcpy(bytes, &word, sizeof word);
}

/* Bit i of a byte becomes byte i of a word. */
static inline uint64_t qm_spread_bits(uint8_t byte) {
    const uint64_t own_bit = (byte * QM_EACH_BYTE) & 0x8040201008040201U;
    return ((own_bit + 0x7F * QM_EACH_BYTE) >> 7) & QM_EACH_BYTE;
}

/* qm_plane_read() for a run of 1, where each eight numbers fill `width` whole bytes. */
QM_SPECIALISED void qm_octets_read(qm_plane plane, const uint8_t *restrict block, size_t count,
                                   unsigned shift, uint8_t *restrict numbers) {
    const unsigned mask = (1U << plane.width) - 1;
    for (size_t octet = 0; octet < count / 8; octet++) {
        const uint8_t *bytes = block + plane.at + octet * plane.width;
        if (plane.width == 1) {
            qm_merge_u64(numbers + 8 * octet, qm_spread_bits(bytes[0]) << shift);
            continue;
        }
        uint32_t bits = 0;
        __builtin_memcpy(&bits, bytes, plane.width);
#pragma GCC unroll 8
        for (size_t i = 0; i < 8; i++) {
            numbers[8 * octet + i] |= (uint8_t)(((bits >> (i * plane.width)) & mask) << shift);
        }
    }
}

/* ORs the plane into `numbers`, from bit `shift` up. */
QM_SPECIALISED void qm_plane_read(qm_plane plane, const uint8_t *restrict block, size_t count,
                                  unsigned shift, uint8_t *restrict numbers) {
    if (plane.run == 1 && plane.width % 2 != 0) {
        qm_octets_read(plane, block, count, shift, numbers);
        return;
    }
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

/* TQ1_0 has digits of base three, the first as the most significant, as a fraction of 256. Runs of
 * 32 and then 16 bytes have five in each, and the last 4 bytes have four. */
typedef struct qm_trit_place {
    size_t byte;
    size_t digit;
} qm_trit_place;

static inline qm_trit_place qm_trit_place_of(size_t element) {
    if (element < 160) {
        return (qm_trit_place){element % 32, element / 32};
    }
    return element < 240 ? (qm_trit_place){32 + element % 16, (element - 160) / 16}
                         : (qm_trit_place){48 + element % 4, (element - 240) / 4};
}

static inline uint8_t qm_power_of_three(size_t digit) {
    static const uint8_t powers[] = {1, 3, 9, 27, 81};
    return powers[digit];
}

static inline int qm_trit_read(const uint8_t *block, size_t element) {
    const qm_trit_place place = qm_trit_place_of(element);
    return (uint8_t)(block[place.byte] * qm_power_of_three(place.digit)) * 3 >> 8;
}

/* The reverse of the readers above, for encoders only (encode_fields.c). They write into bytes that
 * start as zeros. `count` is a multiple of 8. */
void qm_field_write(const qm_field *field, const int8_t *numbers, size_t count, uint8_t *block);
void qm_six_bit_write(const int8_t numbers[16], uint8_t bytes[12]);

#endif

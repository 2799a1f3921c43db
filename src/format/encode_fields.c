/* The writers that fields.h declares. They are not specialised for a format, and get their speed
 * from working on eight numbers at once. */
#include "format/fields.h"

/* Eight numbers plus the bias, with no carry from one byte into the next. */
static inline uint64_t stored_form(const int8_t *numbers, uint8_t bias) {
    const uint64_t word = qm_load_u64(numbers);
    const uint64_t tops = 0x80 * QM_EACH_BYTE;
    return ((word & ~tops) + bias * QM_EACH_BYTE) ^ (word & tops);
}

/* The reverse of qm_spread_bits(). */
static inline uint8_t gather_bits(uint64_t word) {
    return (uint8_t)(((word & QM_EACH_BYTE) * 0x0102040810204080U) >> 56);
}

/* The low `width` bits of each of eight bytes, back to back. `width` is at most 4. */
static inline uint32_t squeeze(uint64_t word, unsigned width) {
    const uint64_t ones = word & ((1U << width) - 1) * QM_EACH_BYTE;
    const uint64_t twos = (ones | ones >> (8 - width)) & 0x00FF00FF00FF00FFU;
    const uint64_t fours = (twos | twos >> (16 - 2 * width)) & 0x0000FFFF0000FFFFU;
    return (uint32_t)(fours | fours >> (32 - 4 * width));
}

/* For a run of 1, where each eight numbers fill `width` whole bytes. */
static inline void write_octets(unsigned width, const int8_t *numbers, size_t count, uint8_t bias,
                                unsigned shift, uint8_t *bytes) {
    for (size_t done = 0; done < count; done += 8, bytes += width) {
        const uint64_t word = stored_form(numbers + done, bias) >> shift;
        const uint32_t bits = width == 1 ? gather_bits(word) : squeeze(word, width);
        for (unsigned i = 0; i < width; i++) {
            bytes[i] = (uint8_t)(bits >> 8 * i);
        }
    }
}

QM_SPECIALISED void write_plane(qm_plane plane, const int8_t *numbers, size_t count, uint8_t bias,
                                unsigned shift, uint8_t *block) {
    const unsigned mask = (1U << plane.width) - 1;
    uint8_t *bytes = block + plane.at;
    if (plane.run == 1) {
        if (plane.width == 1) { /* as a constant, for the speed of Q5_0 and Q5_1 */
            write_octets(1, numbers, count, bias, shift, bytes);
        } else {
            write_octets(plane.width, numbers, count, bias, shift, bytes);
        }
        return;
    }
    for (size_t done = 0; done < count; bytes += plane.run) {
        for (unsigned bit = 0; bit < 8; bit += plane.width, done += plane.run) {
            size_t i = 0;
            for (; i + 8 <= plane.run; i += 8) {
                const uint64_t word = stored_form(numbers + done + i, bias) >> shift;
                qm_merge_u64(bytes + i, (word & (mask * QM_EACH_BYTE)) << bit);
            }
            for (; i < plane.run; i++) {
                bytes[i] |= (uint8_t)((((numbers[done + i] + bias) >> shift) & mask) << bit);
            }
        }
    }
}

void qm_field_write(const qm_field *field, const int8_t *numbers, size_t count, uint8_t *block) {
    write_plane(field->low, numbers, count, field->bias, 0, block);
    if (field->high.width != 0) {
        write_plane(field->high, numbers, count, field->bias, field->low.width, block);
    }
}

void qm_six_bit_write(const int8_t numbers[16], uint8_t bytes[12]) {
    for (size_t kind = 0; kind < 2; kind++) {
        for (size_t i = 0; i < 4; i++) {
            const int8_t split = numbers[8 * kind + 4 + i];
            bytes[4 * kind + i] = (uint8_t)(numbers[8 * kind + i] | (split >> 4) << 6);
            bytes[8 + i] |= (uint8_t)((split & 15) << (4 * kind));
        }
    }
}

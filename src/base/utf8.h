#ifndef QM_BASE_UTF8_H
#define QM_BASE_UTF8_H

#include <stddef.h>
#include <stdint.h>

/* The length of the character that starts with this byte, or 0 if none does. */
static inline size_t qm_utf8_length(char first) {
    const uint8_t byte = (uint8_t)first;
    if (byte < 0x80) {
        return 1;
    }
    if (byte < 0xC2 || byte > 0xF4) {
        return 0;
    }
    return 2U + (byte >= 0xE0) + (byte >= 0xF0);
}

/* Decodes the first character of text that is not empty. Returns its bytes, or 0 if it is cut
 * short, overlong, a surrogate or otherwise not UTF-8. */
static inline size_t qm_utf8_decode(const char *text, size_t length, uint32_t *code) {
    static const uint32_t least_code[] = {0, 0, 0x80, 0x800, 0x10000};
    const size_t bytes = qm_utf8_length(text[0]);
    if (bytes == 0 || bytes > length) {
        return 0;
    }
    uint32_t value = (uint8_t)text[0] & (0xFFU >> bytes);
    for (size_t i = 1; i < bytes; i++) {
        if (((uint8_t)text[i] & 0xC0) != 0x80) {
            return 0;
        }
        value = value << 6 | ((uint8_t)text[i] & 0x3FU);
    }
    if (value < least_code[bytes] || value > 0x10FFFF || (value >= 0xD800 && value < 0xE000)) {
        return 0;
    }
    *code = value;
    return bytes;
}

#endif

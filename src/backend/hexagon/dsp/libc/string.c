#include "backend/hexagon/dsp/libc/runtime.h"

#include <hexagon_types.h>
#include <hvx_hexagon_protos.h>

enum { VECTOR = sizeof(HVX_Vector) };

/* An unaligned access touches both vectors that it straddles, and nothing beyond them. A long
 * stretch ends with a vector that overlaps the one before. */
void *memcpy(void *restrict to, const void *restrict from, size_t bytes) {
    uint8_t *out = to;
    const uint8_t *in = from;
    if (bytes >= VECTOR) {
        for (size_t at = 0; at < bytes - VECTOR; at += VECTOR) {
            *(HVX_UVector *)(out + at) = *(const HVX_UVector *)(in + at);
        }
        *(HVX_UVector *)(out + bytes - VECTOR) = *(const HVX_UVector *)(in + bytes - VECTOR);
    } else if (((uintptr_t)to | (uintptr_t)from | bytes) % 4 == 0) {
        for (size_t i = 0; i < bytes / 4; i++) {
            ((uint32_t *)to)[i] = ((const uint32_t *)from)[i];
        }
    } else {
        for (size_t i = 0; i < bytes; i++) {
            out[i] = in[i];
        }
    }
    return to;
}

void *memmove(void *to, const void *from, size_t bytes) {
    uint8_t *out = to;
    const uint8_t *in = from;
    const size_t ahead = (uintptr_t)to - (uintptr_t)from;
    if (ahead >= bytes && -ahead >= bytes) {
        return memcpy(to, from, bytes);
    }
    for (size_t i = 0; i < bytes; i++) {
        const size_t at = ahead < bytes ? bytes - 1 - i : i;
        out[at] = in[at];
    }
    return to;
}

void *memset(void *to, int byte, size_t bytes) {
    uint8_t *out = to;
    if (bytes < VECTOR) {
        for (size_t i = 0; i < bytes; i++) {
            out[i] = (uint8_t)byte;
        }
        return to;
    }
    const HVX_Vector filled = Q6_Vb_vsplat_R(byte);
    for (size_t at = 0; at < bytes - VECTOR; at += VECTOR) {
        *(HVX_UVector *)(out + at) = filled;
    }
    *(HVX_UVector *)(out + bytes - VECTOR) = filled;
    return to;
}

void *__hexagon_memcpy_likely_aligned_min32bytes_mult8bytes(void *to, const void *from,
                                                            size_t bytes) {
    return memcpy(to, from, bytes);
}

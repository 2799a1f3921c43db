/* Hexagon has no instruction to divide or to take a root. An integer divided by zero gives zero. */
#include "backend/hexagon/dsp/divide.h"
#include "backend/hexagon/dsp/libc/runtime.h"
#include "format/half.h"

/* One step for each bit that the quotient can have. */
uint64_t __hexagon_udivdi3(uint64_t a, uint64_t b) {
    if (b == 0 || a < b) {
        return 0;
    }
    if ((b & (b - 1)) == 0) {
        return a >> __builtin_ctzll(b);
    }
    uint64_t quotient = 0;
    for (int shift = __builtin_clzll(b) - __builtin_clzll(a); shift >= 0; shift--) {
        if (a >= b << shift) {
            a -= b << shift;
            quotient |= UINT64_C(1) << shift;
        }
    }
    return quotient;
}

uint64_t __hexagon_umoddi3(uint64_t a, uint64_t b) {
    return a - __hexagon_udivdi3(a, b) * b;
}

static uint64_t magnitude(int64_t x) {
    return x < 0 ? -(uint64_t)x : (uint64_t)x;
}

int64_t __hexagon_divdi3(int64_t a, int64_t b) {
    const uint64_t quotient = __hexagon_udivdi3(magnitude(a), magnitude(b));
    return (int64_t)((a < 0) != (b < 0) ? -quotient : quotient);
}

int64_t __hexagon_moddi3(int64_t a, int64_t b) {
    return (int64_t)((uint64_t)a - (uint64_t)__hexagon_divdi3(a, b) * (uint64_t)b);
}

uint32_t __hexagon_udivsi3(uint32_t a, uint32_t b) {
    if (__builtin_popcount(b) == 1) {
        return a >> __builtin_ctz(b);
    }
    return (uint32_t)__hexagon_udivdi3(a, b);
}

uint32_t __hexagon_umodsi3(uint32_t a, uint32_t b) {
    return a - __hexagon_udivsi3(a, b) * b;
}

int32_t __hexagon_divsi3(int32_t a, int32_t b) {
    return (int32_t)__hexagon_divdi3(a, b);
}

int32_t __hexagon_modsi3(int32_t a, int32_t b) {
    return (int32_t)__hexagon_moddi3(a, b);
}

float __hexagon_divsf3(float a, float b) {
    return qm_dsp_divide(a, b);
}

/* Bit by bit, with one bit more than a float holds. A root is never halfway between two floats. */
float __hexagon_sqrtf(float x) {
    if (!(x > 0) || x == __builtin_inff()) {
        return x < 0 ? __builtin_nanf("") : x;
    }
    const int boost = x < 0x1p-126F ? 24 : 0;
    const uint32_t bits = qm_float_bits(boost ? x * 0x1p24F : x);
    const int exponent = (int)(bits >> 23) - 127 - boost;
    const uint64_t square = (uint64_t)((bits & 0x7FFFFF) | 0x800000) << (25 + (exponent & 1));
    uint32_t root = 0;
    for (uint32_t bit = 1 << 24; bit != 0; bit >>= 1) {
        root |= (uint64_t)(root | bit) * (root | bit) <= square ? bit : 0;
    }
    return qm_float_from_bits((uint32_t)(((exponent >> 1) + 126) << 23) + (root + 1) / 2);
}

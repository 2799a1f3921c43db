#include "backend/cpu/kernels/set.h"

enum { CHAINS = 12, STRIPS = 4, PREFETCH_DISTANCE = 1024 };

/* The constraint that names a vector register in an asm statement. */
#if defined(__AVX512F__)
#define IN_REGISTER "+v"
#elif defined(__x86_64__) && QM_VECTOR_BYTES <= 32
#define IN_REGISTER "+x"
#elif defined(__aarch64__)
#define IN_REGISTER "+w"
#else
#define IN_REGISTER "+m"
#endif

/* The compiler must have the value in a register here, and knows nothing of it afterwards. */
INLINE vu32 unknown(vu32 words) {
    __asm__ volatile("" : IN_REGISTER(words));
    return words;
}

INLINE uint32_t run_chains(uint64_t rounds, bool integer) {
    vu32 sums[CHAINS] = {0};
    vu32 a = splat_word(0x3F010203);
    const vu32 b = unknown(splat_word(0x30040506));
    for (; rounds > 0; rounds--) {
        UNROLLED
        for (int i = 0; i < CHAINS; i++) {
            a = unknown(a);
            const vf32 fused = multiply_add((vf32)a, (vf32)b, (vf32)sums[i]);
            sums[i] = unknown(integer ? dot(sums[i], a, b) : (vu32)fused);
        }
    }
    UNROLLED
    for (int i = 1; i < CHAINS; i++) {
        sums[0] ^= sums[i];
    }
    return sums[0][0];
}

static uint32_t integer_peak(uint64_t rounds) {
    return run_chains(rounds, true);
}

static uint32_t float_peak(uint64_t rounds) {
    return run_chains(rounds, false);
}

static uint32_t read_peak(const uint8_t *memory, size_t bytes) {
    const size_t strip_bytes = bytes / STRIPS;
    vu32 sum = {0};
    for (size_t at = 0; at < strip_bytes; at += QM_CACHE_LINE) {
        UNROLLED
        for (size_t strip = 0; strip < STRIPS; strip++) {
            const uint8_t *line = memory + strip * strip_bytes + at;
            __builtin_prefetch(at + PREFETCH_DISTANCE < strip_bytes ? line + PREFETCH_DISTANCE
                                                                    : line,
                               0, PREFETCH_LOCALITY);
            UNROLLED
            for (size_t i = 0; i < QM_CACHE_LINE; i += VECTOR_BYTES) {
                sum ^= load_words(line + i);
            }
        }
    }
    return unknown(sum)[0];
}

const qm_peak_code FOR_THIS_ISA(qm_peaks) = {
    .integer_multiply_adds = CHAINS * VECTOR_BYTES,
    .float_multiply_adds = CHAINS * LANES,
    .integer = integer_peak,
    .floating = float_peak,
    .read = read_peak,
};

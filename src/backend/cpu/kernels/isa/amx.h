/* The primitives for AVX-512 VNNI with AMX, which adds eight registers of 16 rows by 64 bytes.
 * Intel calls them tiles; here they are TMM registers, since a tile is a worker's piece of an op.
 *
 * These are written in assembly because the intrinsics take only literal register numbers, and do
 * not tell the compiler that they touch memory. */
#include "backend/cpu/kernels/isa/avx512.h"

#define HAS_TMM

INLINE void tmm_load_config(const void *config) {
    __asm__ volatile("ldtilecfg (%0)" : : "r"(config) : "memory");
}

INLINE void tmm_store_config(void *config) {
    __asm__ volatile("sttilecfg (%0)" : : "r"(config) : "memory");
}

INLINE void tmm_zero(int tmm) {
    __asm__ volatile("tilezero %%tmm%c0" : : "i"(tmm));
}

INLINE void tmm_load(int tmm, const void *from, size_t stride) {
    __asm__ volatile("tileloadd (%1,%2,1), %%tmm%c0"
                     :
                     : "i"(tmm), "r"(from), "r"(stride)
                     : "memory");
}

INLINE void tmm_store(int tmm, void *to, size_t stride) {
    __asm__ volatile("tilestored %%tmm%c0, (%1,%2,1)"
                     :
                     : "i"(tmm), "r"(to), "r"(stride)
                     : "memory");
}

/* For each row t of `x` and each row `step` of `codes`, does what dot() would do to row t of
 * `totals` with the four signed activations of that step. */
INLINE void tmm_dot(int totals, int x, int codes, bool signed_codes) {
    if (signed_codes) {
        __asm__ volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0"
                         :
                         : "i"(totals), "i"(x), "i"(codes));
    } else {
        __asm__ volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0"
                         :
                         : "i"(totals), "i"(x), "i"(codes));
    }
}

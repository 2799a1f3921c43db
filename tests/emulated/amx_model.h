/* Stands in for kernels/isa/amx.h. Each thread has eight registers in memory. As the hardware does,
 * it stops the program if the shapes of an instruction's registers do not agree. */
#include "backend/cpu/kernels/isa/avx512.h"

#include <stdlib.h>
#include <string.h>

#define HAS_TMM

enum { MODEL_ROWS = 16, MODEL_ROW_BYTES = 64 };

typedef struct model_amx {
    struct {
        uint8_t palette;
        uint8_t reserved[15];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } config;
    uint8_t registers[8][MODEL_ROWS][MODEL_ROW_BYTES];
} model_amx;

/* It is weak so that all the formats' files share it. */
__attribute__((weak)) _Thread_local model_amx amx;

INLINE void model_require(bool condition) {
    if (!condition) {
        abort();
    }
}

INLINE void tmm_load_config(const void *config) {
    memcpy(&amx.config, config, sizeof amx.config);
    memset(amx.registers, 0, sizeof amx.registers);
}

INLINE void tmm_store_config(void *config) {
    memcpy(config, &amx.config, sizeof amx.config);
}

INLINE void tmm_zero(int tmm) {
    model_require(amx.config.palette == 1 && amx.config.rows[tmm] > 0);
    memset(amx.registers[tmm], 0, sizeof amx.registers[tmm]);
}

__attribute__((unused)) static void tmm_load(int tmm, const void *from, size_t stride) {
    tmm_zero(tmm);
    for (size_t row = 0; row < amx.config.rows[tmm]; row++) {
        memcpy(amx.registers[tmm][row], (const uint8_t *)from + row * stride,
               amx.config.row_bytes[tmm]);
    }
}

__attribute__((unused)) static void tmm_store(int tmm, void *to, size_t stride) {
    for (size_t row = 0; row < amx.config.rows[tmm]; row++) {
        memcpy((uint8_t *)to + row * stride, amx.registers[tmm][row], amx.config.row_bytes[tmm]);
    }
}

__attribute__((unused)) static void tmm_dot(int totals, int x, int codes, bool signed_codes) {
    model_require(amx.config.rows[totals] == amx.config.rows[x] &&
                  amx.config.row_bytes[totals] == amx.config.row_bytes[codes] &&
                  amx.config.row_bytes[x] == 4 * amx.config.rows[codes]);
    for (size_t row = 0; row < amx.config.rows[totals]; row++) {
        vi32 sums = (vi32)load_words(amx.registers[totals][row]);
        for (size_t i = 0; i < amx.config.row_bytes[x]; i++) {
            const vu32 raised = load_words(amx.registers[codes][i / 4]) << (24 - i % 4 * 8);
            const vi32 weights = signed_codes ? (vi32)raised >> 24 : (vi32)(raised >> 24);
            sums += weights * (int8_t)amx.registers[x][row][i];
        }
        store_words(amx.registers[totals][row], (vu32)sums);
    }
}

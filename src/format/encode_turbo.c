/* The encoder of TQ3_1S and TQ4_1S. The rotation keeps lengths, so the best fit to the rotated
 * values is the best fit to the weights. Each half of a block is one group of the search. */
#include "base/common.h"
#include "format/encode.h"
#include "format/turbo.h"

#include <string.h>

enum { HALF_BLOCK = QM_TURBO_SIZE / 2, BATCH_SIZE = QM_LANES * HALF_BLOCK };

/* Eight codes fill `width` whole bytes. */
static void write_codes(unsigned width, const int8_t *codes, uint8_t *stream) {
    for (size_t octet = 0; octet < QM_TURBO_SIZE / 8; octet++) {
        uint32_t bits = 0;
        for (size_t i = 0; i < 8; i++) {
            bits |= (uint32_t)codes[octet * 8 + i] << (width * i);
        }
        for (size_t i = 0; i < width; i++) {
            stream[octet * width + i] = (uint8_t)(bits >> (8 * i));
        }
    }
}

bool qm_encode_turbo(const qm_encoder *encoder, const float *values, size_t count, uint8_t *row) {
    const unsigned width = qm_turbo_width(encoder->type);
    qm_search search = {.effort = encoder->effort, .halves = true};
    qm_grid_of_codebook(&search.grid, qm_turbo_codebook(encoder->type), (size_t)1 << width);
    const float reach = QM_HALF_MAX * search.grid.most;

    for (size_t done = 0; done < count; done += BATCH_SIZE) {
        const size_t size = qm_min(BATCH_SIZE, count - done);
        float rotated[BATCH_SIZE];
        memcpy(rotated, values + done, size * sizeof *values);
        for (size_t first = 0; first < size; first += QM_TURBO_SIZE) {
            qm_turbo_rotate(rotated + first);
        }
        qm_groups groups;
        if (!qm_groups_load(&groups, rotated, size, HALF_BLOCK, reach)) {
            return false;
        }
        const qm_fit fit = qm_search_fit(&search, &groups);
        int8_t codes[BATCH_SIZE];
        qm_search_codes(&search, &groups, fit, codes);
        for (size_t block = 0; block < size / QM_TURBO_SIZE; block++) {
            qm_store_u16(row, qm_float_to_half(fit.scale[2 * block]));
            qm_store_u16(row + 2, qm_float_to_half(fit.scale[2 * block + 1]));
            write_codes(width, codes + block * QM_TURBO_SIZE, row + QM_TURBO_CODES_AT);
            row += qm_turbo_block_bytes(encoder->type);
        }
    }
    return true;
}

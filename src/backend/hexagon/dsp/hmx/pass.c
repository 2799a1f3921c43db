#include "backend/hexagon/dsp/hmx/pass.h"

enum { TILE_VECTORS = QM_HMX_SIDE / 2, HALF_ONE = 0x3C00 };

static qm_hmx_room *rooms;
static atomic_bool was_refused;

void qm_hmx_use_rooms(uint8_t *vtcm) {
    rooms = (qm_hmx_room *)vtcm;
}

qm_hmx_room *qm_hmx_own_room(void) {
    return rooms ? &rooms[qm_port_thread_index()] : NULL;
}

qm_status qm_hmx_status(void) {
    return atomic_exchange(&was_refused, false)
               ? QM_FAIL(QM_ERR_DEVICE, "the DSP refuses to lock HMX: unset QMILL_HMX")
               : QM_OK;
}

static void round_chunk(const float *x, size_t vectors, qm_hmx_chunk *chunk) {
    const HVX_UVector *floats = (const HVX_UVector *)x;
    vi32 greatest = {0};
    for (size_t v = 0; v < vectors; v++) {
        greatest = greater(greatest, (vi32)floats[v] & INT32_MAX);
    }
    const vi32 exponent =
        wide_of(combine_lanes(greater, greatest)).exponent - QM_HMX_ACTIVATION_BITS;
    chunk->exponent = exponent[0];
    for (size_t v = 0; v < vectors; v += 2) {
        const vi32 low = scaled_halves_of(floats[v], exponent);
        const vi32 high = scaled_halves_of(floats[qm_min(v + 1, vectors - 1)], exponent);
        ((HVX_UVector *)chunk->halves)[v / 2] = Q6_Vh_vpacke_VwVw(high, low);
    }
}

void qm_hmx_round(const qm_activation_format *format, const float *x, size_t count,
                  uint8_t *activations) {
    (void)format;
    for (size_t done = 0; done < count; done += QM_HVX_CHUNK) {
        round_chunk(x + done, qm_min(QM_HVX_CHUNK, count - done) / QM_HVX_LANES,
                    (qm_hmx_chunk *)activations + done / QM_HVX_CHUNK);
    }
}

void qm_hmx_place_tokens(qm_hmx_pass *pass, size_t token, const qm_hmx_chunk *even,
                         const qm_hmx_chunk *odd) {
    for (size_t c = 0; c < qm_div_up(pass->depth, QM_HVX_CHUNK); c++) {
        pass->token_exponents[c][token] = even[c].exponent;
        pass->token_exponents[c][token + 1] = odd[c].exponent;
        vi32 *restrict row =
            &pass->room->activations[c][token / QM_HMX_SIDE][token / 2 % TILE_VECTORS];
        HVX_VectorPair pairs[sizeof even->halves / QM_HVX_BYTES];
        UNROLLED
        for (size_t i = 0; i < QM_COUNT(pairs); i++) {
            pairs[i] = Q6_W_vshuff_VVR(((const HVX_UVector *)odd[c].halves)[i],
                                       ((const HVX_UVector *)even[c].halves)[i], -2);
        }
        UNROLLED
        for (size_t i = 0; i < QM_COUNT(pairs); i++) {
            row[2 * i * TILE_VECTORS] = Q6_V_lo_W(pairs[i]);
            row[(2 * i + 1) * TILE_VECTORS] = Q6_V_hi_W(pairs[i]);
        }
    }
}

static bool multiply(const qm_hmx_pass *pass) {
    qm_hmx_room *room = pass->room;
    room->scales[0] = splat(HALF_ONE);
    room->scales[1] = splat(0); /* the biases */
    if (!qm_port_lock_hmx(room->scales)) {
        return false;
    }
    for (size_t at = 0; at < pass->depth; at += QM_HVX_CHUNK) {
        const size_t c = at / QM_HVX_CHUNK;
        for (size_t token = 0; token < pass->tokens; token += QM_HMX_SIDE) {
            qm_port_multiply_tiles(room->activations[c][token / QM_HMX_SIDE], room->weights[c],
                                   qm_min(QM_HVX_CHUNK, pass->depth - at) / QM_HMX_SIDE,
                                   &room->results[c][token / 2]);
        }
    }
    qm_port_unlock_hmx();
    return true;
}

void qm_hmx_add_products(const qm_hmx_pass *pass, float *sums, size_t sums_per_token) {
    if (!multiply(pass)) {
        atomic_store(&was_refused, true);
        return;
    }
    for (size_t token = 0; token < pass->tokens; token += 2) {
        vi32 *even = (vi32 *)(sums + token * sums_per_token);
        vi32 *odd = token + 1 < pass->tokens ? even + sums_per_token / QM_HVX_LANES : even;
        vi32 totals[2] = {*even, *odd};
        for (size_t c = 0; c < qm_div_up(pass->depth, QM_HVX_CHUNK); c++) {
            wide terms[2];
            widen_halves(pass->room->results[c][token / 2], terms);
            UNROLLED
            for (size_t i = 0; i < 2; i++) {
                terms[i].exponent +=
                    pass->weight_exponents[c] + pass->token_exponents[c][token + i];
                totals[i] = accumulate(totals[i], terms[i]);
            }
        }
        *odd = totals[1];
        *even = totals[0];
    }
}

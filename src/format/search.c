#include "format/search.h"

#include "base/common.h"
#include "format/fields.h"

#include <math.h>

void qm_grid_of_integers(qm_grid *grid, int least, int most) {
    grid->least = (float)least;
    grid->most = (float)most;
    grid->cells_per_unit = 0;
}

/* The lowest code of the least level above `floor`, or `count` if there is none. */
static size_t next_level(const float *levels, size_t count, float floor) {
    size_t next = count;
    for (size_t code = 0; code < count; code++) {
        if (levels[code] > floor && (next == count || levels[code] < levels[next])) {
            next = code;
        }
    }
    return next;
}

void qm_grid_of_codebook(qm_grid *grid, const float *levels, size_t count) {
    size_t code = next_level(levels, count, -INFINITY);
    grid->least = grid->most = levels[code];
    for (size_t i = 0; i < count; i++) {
        grid->most = fmaxf(grid->most, levels[i]);
    }
    grid->cells_per_unit = QM_GRID_CELLS;
    while ((grid->most - grid->least) * grid->cells_per_unit >= QM_GRID_CELLS) {
        grid->cells_per_unit /= 2;
    }
    for (size_t cell = 0; code < count;) {
        const size_t next = next_level(levels, count, levels[code]);
        size_t end = QM_GRID_CELLS;
        if (next < count) {
            const float boundary = (levels[code] + levels[next]) / 2;
            end = (size_t)((boundary - grid->least) * grid->cells_per_unit + 0.5F);
        }
        for (; cell < end; cell++) {
            grid->cell_levels[cell] = levels[code];
            grid->cell_codes[cell] = (int8_t)code;
        }
        code = next;
    }
}

/* Each value's weight is its importance plus a little of the group's mean. If one outweighed all
 * others, the fit of a scale and an offset would be lost to cancellation. */
static void load_importance(qm_groups *groups, const float *importance,
                            const size_t starts[QM_LANES]) {
    const float share = 0.01F;
    qm_lanes total = {0};
    for (size_t i = 0; i < groups->size; i++) {
        groups->weights[i] = (qm_lanes){importance[starts[0] + i], importance[starts[1] + i],
                                        importance[starts[2] + i], importance[starts[3] + i]};
        total += groups->weights[i];
    }
    for (size_t i = 0; i < groups->size; i++) {
        groups->weights[i] += total * (share / (float)groups->size);
    }
    groups->total_weight = total * (1 + share);
}

bool qm_groups_load(qm_groups *groups, qm_values values, size_t size, float reach) {
    size_t starts[QM_LANES];
    for (size_t lane = 0; lane < QM_LANES; lane++) {
        starts[lane] = qm_min(lane * size, values.count - size);
    }
    qm_lanes least = qm_lanes_of(INFINITY);
    qm_lanes most = qm_lanes_of(-INFINITY);
    qm_int_lanes in_reach = ~(qm_int_lanes){0};
    for (size_t i = 0; i < size; i++) {
        const qm_lanes value = {values.at[starts[0] + i], values.at[starts[1] + i],
                                values.at[starts[2] + i], values.at[starts[3] + i]};
        groups->values[i] = value;
        least = qm_lanes_min(least, value);
        most = qm_lanes_max(most, value);
        in_reach &= qm_lanes_abs(value) <= reach;
    }
    groups->size = size;
    groups->least = least;
    groups->most = most;
    groups->is_weighted = values.importance != NULL;
    groups->total_weight = qm_lanes_of((float)size);
    if (groups->is_weighted) {
        load_importance(groups, values.importance, starts);
    }
    return (in_reach[0] & in_reach[1] & in_reach[2] & in_reach[3]) != 0;
}

void qm_groups_emphasize(qm_groups *groups, float emphasis) {
    if (emphasis == 0) {
        return;
    }
    qm_lanes squares = qm_lanes_of(0x1p-100F);
    for (size_t i = 0; i < groups->size; i++) {
        squares += groups->values[i] * groups->values[i];
    }
    const qm_lanes factor = emphasis * (float)groups->size / squares;
    groups->total_weight = qm_lanes_of(0);
    for (size_t i = 0; i < groups->size; i++) {
        const qm_lanes gain = 1 + factor * groups->values[i] * groups->values[i];
        groups->weights[i] = groups->is_weighted ? groups->weights[i] * gain : gain;
        groups->total_weight += groups->weights[i];
    }
    groups->is_weighted = true;
}

static bool has_codebook(const qm_search *search) {
    return search->grid.cells_per_unit != 0;
}

static bool has_offset(const qm_search *search) {
    return search->least_offset != 0;
}

/* `position` is within the grid. */
static inline qm_int_lanes cell_of(const qm_grid *grid, qm_lanes position) {
    return __builtin_convertvector((position - grid->least) * grid->cells_per_unit, qm_int_lanes);
}

QM_SPECIALISED qm_lanes nearest_level(const qm_grid *grid, bool codebook, qm_lanes position) {
    position = qm_lanes_clamp(position, grid->least, grid->most);
    if (!codebook) {
        return qm_lanes_round(position);
    }
    const qm_int_lanes cell = cell_of(grid, position);
    const float *levels = grid->cell_levels;
    return (qm_lanes){levels[cell[0]], levels[cell[1]], levels[cell[2]], levels[cell[3]]};
}

/* Weighted sums over a group, of its levels q and its residuals r = x - (scale * q + offset). Sums
 * of x itself would lose a small error to cancellation. */
typedef struct moments {
    qm_lanes q, r; /* only where there are offsets */
    qm_lanes qq, qr, rr;
} moments;

QM_SPECIALISED moments accumulate(const qm_grid *grid, bool codebook, bool offsets, bool weighted,
                                  const qm_groups *groups, qm_lanes scale, qm_lanes offset) {
    const qm_lanes inverse = qm_lanes_divide(qm_lanes_of(1), scale);
    moments sum = {0};
    for (size_t i = 0; i < groups->size; i++) {
        const qm_lanes value = offsets ? groups->values[i] - offset : groups->values[i];
        const qm_lanes q = nearest_level(grid, codebook, value * inverse);
        const qm_lanes r = value - scale * q;
        const qm_lanes weighted_q = weighted ? groups->weights[i] * q : q;
        const qm_lanes weighted_r = weighted ? groups->weights[i] * r : r;
        sum.qq += weighted_q * q;
        sum.qr += weighted_q * r;
        sum.rr += weighted_r * r;
        if (offsets) {
            sum.q += weighted_q;
            sum.r += weighted_r;
        }
    }
    return sum;
}

QM_SPECIALISED moments accumulate_for(const qm_search *search, bool weighted,
                                      const qm_groups *groups, qm_lanes scale, qm_lanes offset) {
    if (has_codebook(search)) {
        return accumulate(&search->grid, true, false, weighted, groups, scale, offset);
    }
    if (has_offset(search)) {
        return accumulate(&search->grid, false, true, weighted, groups, scale, offset);
    }
    return accumulate(&search->grid, false, false, weighted, groups, scale, offset);
}

static moments measure(const qm_search *search, const qm_groups *groups, qm_lanes scale,
                       qm_lanes offset) {
    return groups->is_weighted ? accumulate_for(search, true, groups, scale, offset)
                               : accumulate_for(search, false, groups, scale, offset);
}

qm_fit qm_search_try(const qm_search *search, const qm_groups *groups, qm_lanes scale,
                     qm_lanes offset) {
    return (qm_fit){scale, offset, measure(search, groups, scale, offset).rr};
}

void qm_fit_improve(qm_fit *best, qm_fit other) {
    const qm_int_lanes better = other.error < best->error;
    best->scale = qm_lanes_select(better, other.scale, best->scale);
    best->offset = qm_lanes_select(better, other.offset, best->offset);
    best->error = qm_lanes_select(better, other.error, best->error);
}

static inline qm_lanes storable_scale(const qm_search *search, qm_lanes scale) {
    return search->halves ? qm_lanes_round_to_half(scale) : scale;
}

static inline qm_lanes storable_offset(const qm_search *search, qm_lanes offset) {
    return storable_scale(search,
                          qm_lanes_clamp(offset, search->least_offset, search->most_offset));
}

/* Takes the levels that a scale and offset select, and refits the two to them by least squares. */
static inline qm_fit refit(const qm_search *search, const qm_groups *groups, qm_lanes scale,
                           qm_lanes offset) {
    const moments sum = measure(search, groups, scale, offset);
    const qm_lanes size = groups->total_weight;
    qm_fit fit = {.offset = offset};
    if (has_offset(search)) {
        const qm_lanes determinant = size * sum.qq - sum.q * sum.q;
        const qm_lanes ideal_shift = qm_lanes_divide(sum.qq * sum.r - sum.q * sum.qr, determinant);
        fit.offset = storable_offset(search, offset + ideal_shift);
    }
    const qm_lanes shift = fit.offset - offset;
    const qm_lanes slope = sum.qr - shift * sum.q;
    fit.scale = storable_scale(search, scale + qm_lanes_divide(slope, sum.qq));
    const qm_lanes growth = fit.scale - scale;
    fit.error =
        sum.rr + shift * (size * shift - 2 * sum.r) + growth * (growth * sum.qq - 2 * slope);

    /* Rounding to storable numbers can undo the gain. */
    qm_fit_improve(&fit, (qm_fit){scale, offset, sum.rr});
    return fit;
}

/* Refits from a scale that may not be storable. A scale that would round to 0 is raised instead,
 * since with 0 every value would select the same level. */
static inline qm_fit refit_from(const qm_search *search, const qm_groups *groups, qm_lanes scale,
                                qm_lanes offset) {
    const qm_int_lanes vanishes = (qm_lanes_abs(scale) < QM_HALF_MIN) & (scale != 0);
    scale = qm_lanes_select(vanishes, qm_lanes_of(QM_HALF_MIN), storable_scale(search, scale));
    return refit(search, groups, scale, storable_offset(search, offset));
}

/* `anchor` is the place in a group's range, from 0 to 1, that stretching leaves where it is. */
static qm_fit fit_stretched(const qm_search *search, const qm_groups *groups, float stretch,
                            float anchor) {
    const qm_grid *grid = &search->grid;
    if (has_offset(search)) {
        const qm_lanes least = qm_lanes_min(groups->least, qm_lanes_of(search->most_offset));
        const qm_lanes range = groups->most - least;
        const qm_lanes margin = range * ((1 - 1 / stretch) * anchor);
        return refit_from(search, groups, range / (grid->most * stretch), least + margin);
    }
    const qm_lanes zero = {0};
    const qm_lanes peak =
        qm_lanes_select(groups->most > -groups->least, groups->most, groups->least);
    qm_fit fit = refit_from(search, groups, peak / (grid->least * stretch), zero);
    if (search->effort.both_ends) {
        qm_fit_improve(&fit, refit_from(search, groups, peak / (grid->most * stretch), zero));
    }
    return fit;
}

qm_fit qm_search_fit(const qm_search *search, const qm_groups *groups) {
    const qm_effort *effort = &search->effort;
    qm_fit best = fit_stretched(search, groups, 1, 0);
    for (size_t i = 0; i < effort->tries; i++) {
        const float stretch = qm_stretch_at(effort, i);
        qm_fit_improve(&best, fit_stretched(search, groups, stretch, (float)(i % 3) / 2));
    }
    for (size_t i = 0; i < effort->refinements; i++) {
        qm_fit_improve(&best, refit(search, groups, best.scale, best.offset));
    }
    return best;
}

QM_SPECIALISED qm_int_lanes nearest_code(const qm_grid *grid, bool codebook, qm_lanes position) {
    position = qm_lanes_clamp(position, grid->least, grid->most);
    if (!codebook) {
        return (qm_int_lanes)(position + QM_ROUNDER); /* the code is in the low byte */
    }
    const qm_int_lanes cell = cell_of(grid, position);
    const int8_t *codes = grid->cell_codes;
    return (qm_int_lanes){codes[cell[0]], codes[cell[1]], codes[cell[2]], codes[cell[3]]};
}

qm_lanes qm_grid_round(const qm_grid *grid, qm_lanes positions, qm_int_lanes *codes) {
    *codes = nearest_code(grid, grid->cells_per_unit != 0, positions);
    return nearest_level(grid, grid->cells_per_unit != 0, positions);
}

/* Each lane gathers four codes into a word, to store them at once. */
QM_SPECIALISED void write_codes(const qm_grid *grid, bool codebook, const qm_groups *groups,
                                const qm_fit *fit, int8_t *codes) {
    typedef uint32_t word_lanes __attribute__((vector_size(sizeof(qm_lanes))));
    const qm_lanes inverse = qm_lanes_divide(qm_lanes_of(1), fit->scale);
    for (size_t first = 0; first < groups->size; first += 4) {
        word_lanes words = {0};
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++) {
            const qm_lanes position = (groups->values[first + i] - fit->offset) * inverse;
            words |= ((word_lanes)nearest_code(grid, codebook, position) & 0xFF) << (8 * i);
        }
#pragma GCC unroll 4
        for (size_t lane = 0; lane < QM_LANES; lane++) {
            __builtin_memcpy(codes + lane * groups->size + first, &(uint32_t){words[lane]}, 4);
        }
    }
}

void qm_search_codes(const qm_search *search, const qm_groups *groups, qm_fit fit,
                     int8_t *restrict codes) {
    if (has_codebook(search)) {
        write_codes(&search->grid, true, groups, &fit, codes);
    } else {
        write_codes(&search->grid, false, groups, &fit, codes);
    }
}

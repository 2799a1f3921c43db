/* Encoders for the quantized formats that are not rotated. */
#include "base/common.h"
#include "format/encode.h"

#include <math.h>
#include <string.h>

enum { MAX_BATCHES = QM_MAX_GROUPS / QM_LANES };

typedef struct range {
    int least;
    int most;
} range;

static range range_of(qm_field field) {
    if (field.low.width == 8) {
        return (range){-INT8_MAX, INT8_MAX}; /* kernels that negate a code cannot take -128 */
    }
    return (range){-field.bias, (int)qm_field_values(field) - 1 - field.bias};
}

void qm_grid_of_format(qm_grid *grid, const qm_format *format) {
    const range codes = range_of(format->codes);
    if (format->codebook == NULL) {
        qm_grid_of_integers(grid, codes.least, codes.most);
        return;
    }
    float levels[QM_CODEBOOK_SIZE];
    for (int code = 0; code <= codes.most; code++) {
        levels[code] = qm_codebook_level(format->codebook, code);
    }
    qm_grid_of_codebook(grid, levels, codes.most + 1);
}

/* Returns the greatest magnitude that the format is sure to reach. */
static float prepare_search(const qm_format *format, const qm_effort *effort, qm_search *search) {
    qm_grid_of_format(&search->grid, format);
    const bool single = format->groups == 1;
    const bool has_offset = qm_format_has_offset(format);
    const float most_factor =
        QM_HALF_MAX * (single ? 1 : (float)range_of(format->multipliers).most);
    search->effort = *effort;
    search->halves = single;
    search->least_offset = has_offset ? -most_factor : 0;
    search->most_offset = has_offset && single ? most_factor : 0;
    return has_offset ? most_factor : most_factor * -search->grid.least;
}

/* Blocks of one group are encoded QM_LANES at a time. This writes the codes of those blocks, or of
 * as many as `count` values fill, and leaves their scales zero. Returns how many it wrote. */
static size_t write_batch(const qm_format *format, const int8_t *codes, size_t count,
                          uint8_t *blocks) {
    const size_t block_count = qm_min(QM_LANES, count / format->block_size);
    memset(blocks, 0, block_count * format->block_bytes);
    for (size_t i = 0; i < block_count; i++) {
        qm_field_write(&format->codes, codes + i * format->block_size, format->block_size,
                       blocks + i * format->block_bytes);
    }
    return block_count;
}

static void write_scales(const qm_format *format, float scale, float offset, uint8_t *block) {
    qm_store_u16(block + format->scale_at, qm_float_to_half(scale));
    if (qm_format_has_offset(format)) {
        qm_store_u16(block + format->offset_at, qm_float_to_half(offset));
    }
}

bool qm_encode_single(const qm_format *format, const qm_effort *effort, qm_values values,
                      uint8_t *row) {
    qm_search search;
    const float reach = prepare_search(format, effort, &search);
    for (size_t done = 0; done < values.count; done += QM_LANES * format->block_size) {
        qm_groups groups;
        if (!qm_groups_load(&groups, qm_values_from(values, done), format->block_size, reach)) {
            return false;
        }
        qm_groups_emphasize(&groups, effort->emphasis);
        const qm_fit fit = qm_search_fit(&search, &groups);
        int8_t codes[QM_LANES * QM_MAX_GROUP_SIZE];
        qm_search_codes(&search, &groups, fit, codes);
        const size_t block_count = write_batch(format, codes, values.count - done, row);
        for (size_t lane = 0; lane < block_count; lane++, row += format->block_bytes) {
            write_scales(format, fit.scale[lane], fit.offset[lane], row);
        }
    }
    return true;
}

/* Divides each group by the power of two that puts its peak between 8 and 16, so that no square
 * overflows, and returns the exponent bytes of those powers. */
static qm_int_lanes normalise(qm_groups *groups) {
    const qm_lanes peak = qm_lanes_max(qm_lanes_abs(groups->most), qm_lanes_abs(groups->least));
    const qm_int_lanes biased = (qm_int_lanes)qm_lanes_max(peak, qm_lanes_of(0x1p-124F)) >> 23;
    const qm_lanes inverse = (qm_lanes)((2 * 127 + 3 - biased) << 23);
    for (size_t i = 0; i < groups->size; i++) {
        groups->values[i] *= inverse;
    }
    return biased - 2;
}

bool qm_encode_exponent(const qm_format *format, const qm_effort *effort, qm_values values,
                        uint8_t *row) {
    enum { MOST_EXPONENT = 252 }; /* beyond it, the largest level overflows */
    const qm_lanes zero = {0};
    qm_search search;
    prepare_search(format, effort, &search);
    const float reach = qm_exponent_scale(MOST_EXPONENT) * search.grid.most;
    for (size_t done = 0; done < values.count; done += QM_LANES * format->block_size) {
        qm_groups groups;
        if (!qm_groups_load(&groups, qm_values_from(values, done), format->block_size, reach)) {
            return false;
        }
        const qm_int_lanes exponents = normalise(&groups);
        qm_fit fit = qm_search_try(&search, &groups, qm_lanes_of(1), zero);
        qm_fit_improve(&fit, qm_search_try(&search, &groups, qm_lanes_of(0.5F), zero));
        const qm_lanes doubled =
            qm_lanes_select(exponents < MOST_EXPONENT, qm_lanes_of(2), fit.scale);
        qm_fit_improve(&fit, qm_search_try(&search, &groups, doubled, zero));

        int8_t codes[QM_LANES * QM_MAX_GROUP_SIZE];
        qm_search_codes(&search, &groups, fit, codes);
        const size_t block_count = write_batch(format, codes, values.count - done, row);
        for (size_t lane = 0; lane < block_count; lane++, row += format->block_bytes) {
            row[format->scale_at] = (uint8_t)(exponents[lane] + ilogbf(fit.scale[lane]));
        }
    }
    return true;
}

static inline qm_lanes clamp_to(range multipliers, qm_lanes values) {
    return qm_lanes_clamp(values, (float)multipliers.least, (float)multipliers.most);
}

static inline qm_lanes nearest_multiplier(range multipliers, qm_lanes wanted, qm_lanes unit) {
    return qm_lanes_round(clamp_to(multipliers, qm_lanes_divide(wanted, unit)));
}

/* Chooses a block's d or m: the binary16 number whose multiples come closest to the groups' scales
 * or offsets. Each lane tries one candidate, which is the largest wanted value divided by one of
 * the greatest multipliers. */
static float choose_unit(const qm_lanes *batches, const qm_groups *groups, size_t group_count,
                         range multipliers) {
    enum { CANDIDATES = 2 * QM_LANES };
    float wanted[QM_MAX_GROUPS];
    memcpy(wanted, batches, group_count * sizeof *wanted);
    float peak = 0;
    for (size_t i = 0; i < group_count; i++) {
        peak = fabsf(wanted[i]) > fabsf(peak) ? wanted[i] : peak;
    }
    const bool is_signed = multipliers.least < 0;
    const float top = (float)(is_signed ? -multipliers.least : multipliers.most);
    const float sign = is_signed && peak > 0 ? -1 : 1;

    qm_fit best = {.error = qm_lanes_of(INFINITY)};
    for (size_t first = 0; first < CANDIDATES; first += QM_LANES) {
        const qm_lanes multiple = top - (float)first - (qm_lanes){0, 1, 2, 3};
        /* The addition makes a subnormal unit round up, so that it does not clip the peak. */
        const qm_lanes exact = fabsf(peak) / multiple + (peak != 0 ? 0.51F * QM_HALF_MIN : 0);
        qm_fit unit = {.scale = sign * qm_lanes_round_to_half(exact)};
        for (size_t i = 0; i < group_count; i++) {
            const qm_lanes target = qm_lanes_of(wanted[i]);
            const qm_lanes miss =
                target - unit.scale * nearest_multiplier(multipliers, target, unit.scale);
            unit.error += groups[i / QM_LANES].total_weight[i % QM_LANES] * miss * miss;
        }
        qm_fit_improve(&best, unit);
    }
    size_t chosen = 0;
    for (size_t lane = 1; lane < QM_LANES; lane++) {
        chosen = best.error[lane] < best.error[chosen] ? lane : chosen;
    }
    return best.scale[chosen];
}

/* A block's d and m, and what they may be multiplied by. */
typedef struct units {
    float scale;
    float offset;
    range multipliers;
} units;

/* Finds the best integer multipliers near those that give each group's ideal scale and offset.
 * `depth` is the offset negated, as it is stored. */
static qm_fit fit_multiples(const qm_search *search, const qm_groups *groups, units unit,
                            qm_lanes scale, qm_lanes depth) {
    const qm_lanes s = nearest_multiplier(unit.multipliers, scale, qm_lanes_of(unit.scale));
    const qm_lanes o = nearest_multiplier(unit.multipliers, depth, qm_lanes_of(unit.offset));
    const int radius = search->effort.radius;
    const int offset_radius = unit.offset != 0 ? radius : 0;
    qm_fit best = {.error = qm_lanes_of(INFINITY)};
    for (int s_step = -radius; s_step <= radius; s_step++) {
        for (int o_step = -offset_radius; o_step <= offset_radius; o_step++) {
            const qm_lanes near_scale = unit.scale * clamp_to(unit.multipliers, s + (float)s_step);
            const qm_lanes near_depth = unit.offset * clamp_to(unit.multipliers, o + (float)o_step);
            qm_fit_improve(&best, qm_search_try(search, groups, near_scale, -near_depth));
        }
    }
    return best;
}

static bool encode_grouped_block(const qm_format *format, const qm_search *search, float reach,
                                 qm_values values, uint8_t *block) {
    const size_t group_size = qm_format_group_size(format);
    const size_t batch_count = format->groups / QM_LANES;
    const size_t batch_size = QM_LANES * group_size;
    qm_groups groups[MAX_BATCHES];
    qm_lanes scales[MAX_BATCHES];
    qm_lanes depths[MAX_BATCHES]; /* offsets as they are stored: to be subtracted */
    for (size_t i = 0; i < batch_count; i++) {
        if (!qm_groups_load(&groups[i], qm_values_from(values, i * batch_size), group_size,
                            reach)) {
            return false;
        }
        qm_groups_emphasize(&groups[i], search->effort.emphasis);
        const qm_fit fit = qm_search_fit(search, &groups[i]);
        scales[i] = fit.scale;
        depths[i] = -fit.offset;
    }

    units unit = {.multipliers = range_of(format->multipliers)};
    unit.scale = choose_unit(scales, groups, format->groups, unit.multipliers);
    if (qm_format_has_offset(format)) {
        unit.offset = choose_unit(depths, groups, format->groups, unit.multipliers);
    }

    int8_t multipliers[2 * QM_MAX_GROUPS] = {0};
    int8_t codes[QM_MAX_BLOCK_SIZE];
    for (size_t i = 0; i < batch_count; i++) {
        const qm_fit fit = fit_multiples(search, &groups[i], unit, scales[i], depths[i]);
        qm_search_codes(search, &groups[i], fit, codes + i * batch_size);
        const qm_lanes s = nearest_multiplier(unit.multipliers, fit.scale, qm_lanes_of(unit.scale));
        const qm_lanes o =
            nearest_multiplier(unit.multipliers, -fit.offset, qm_lanes_of(unit.offset));
        for (size_t lane = 0; lane < QM_LANES; lane++) {
            multipliers[i * QM_LANES + lane] = (int8_t)s[lane];
            multipliers[format->groups + i * QM_LANES + lane] = (int8_t)o[lane];
        }
    }

    memset(block, 0, format->block_bytes);
    write_scales(format, unit.scale, unit.offset, block);
    qm_field_write(&format->codes, codes, format->block_size, block);
    if (format->multipliers.low.width == 6) {
        qm_six_bit_write(multipliers, block + format->multipliers.low.at);
    } else {
        qm_field_write(&format->multipliers, multipliers, qm_format_multiplier_count(format),
                       block);
    }
    return true;
}

bool qm_encode_grouped(const qm_format *format, const qm_effort *effort, qm_values values,
                       uint8_t *row) {
    qm_search search;
    const float reach = prepare_search(format, effort, &search);
    for (size_t done = 0; done < values.count;
         done += format->block_size, row += format->block_bytes) {
        if (!encode_grouped_block(format, &search, reach, qm_values_from(values, done), row)) {
            return false;
        }
    }
    return true;
}

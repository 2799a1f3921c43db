/* The encoder of IQ2 and IQ3, whose flips are signs. It rounds each value to a level. Most such
 * combinations are not in the format's list of points, so it compares the nearest that are. */
#include "base/common.h"
#include "format/encode.h"

#include <math.h>
#include <stdatomic.h>
#include <string.h>

/* A point of eight has 3^8 combinations of levels. A point of four has 8^4, which is fewer. */
enum { COMBINATIONS = 6561, NEIGHBOURS = 16, WORDS = NEIGHBOURS / 4 };

/* A combination's nearest points, found at its first use. A word of zero is not yet known. */
typedef _Atomic uint64_t neighbourhood[WORDS];

/* The size of a point, and whether its index has high bits, tell the four encoded formats apart. */
static neighbourhood *neighbourhoods_of(const qm_lattice *lattice) {
    static neighbourhood known[2][2][COMBINATIONS];
    return known[lattice->point_size == 8][lattice->high.width != 0];
}

static size_t level_count(const qm_lattice *lattice) {
    return lattice->point_size == 8 ? 3 : 8;
}

static void find_neighbours(const qm_format *format, const uint8_t *numbers,
                            uint16_t nearest[NEIGHBOURS]) {
    const qm_lattice *lattice = format->lattice;
    const int8_t *levels = format->codebook->bytes;
    int distances[NEIGHBOURS];
    for (size_t index = 0; index < qm_lattice_point_count(lattice); index++) {
        int distance = 0;
        for (size_t i = 0; i < lattice->point_size; i++) {
            const int gap =
                levels[qm_point_number(lattice, lattice->points[index], i)] - levels[numbers[i]];
            distance += gap * gap;
        }
        size_t place = qm_min(index, NEIGHBOURS);
        for (; place > 0 && distances[place - 1] > distance; place--) {
            if (place < NEIGHBOURS) {
                distances[place] = distances[place - 1];
                nearest[place] = nearest[place - 1];
            }
        }
        if (place < NEIGHBOURS) {
            distances[place] = distance;
            nearest[place] = (uint16_t)index;
        }
    }
}

static void look_up_neighbours(const qm_format *format, const uint8_t *numbers,
                               uint16_t nearest[NEIGHBOURS]) {
    size_t combination = 0;
    for (size_t i = 0; i < format->lattice->point_size; i++) {
        combination = combination * level_count(format->lattice) + numbers[i];
    }
    _Atomic uint64_t *known = neighbourhoods_of(format->lattice)[combination];
    uint64_t words[WORDS];
    bool is_known = true;
    for (size_t i = 0; i < WORDS; i++) {
        words[i] = atomic_load_explicit(&known[i], memory_order_relaxed);
        is_known &= words[i] != 0;
    }
    if (is_known) {
        memcpy(nearest, words, sizeof words);
        return;
    }
    find_neighbours(format, numbers, nearest);
    for (size_t i = 0; i < WORDS; i++) {
        atomic_store_explicit(&known[i], qm_load_u64(nearest + 4 * i), memory_order_relaxed);
    }
}

/* `targets` are in units of the scale. The errors are tabled for each nibble of a point. */
QM_SPECIALISED uint16_t choose_point(const qm_format *format, size_t size, const float *targets,
                                     const float *weights) {
    const size_t count = size == 8 ? 3 : 8;
    const int8_t *levels = format->codebook->bytes;
    float errors[QM_OCTET][8] = {0};
    uint8_t numbers[QM_OCTET];
    for (size_t i = 0; i < size; i++) {
        numbers[i] = 0;
        for (size_t number = 0; number < count; number++) {
            const float gap = targets[i] - (float)levels[number];
            errors[i][number] = weights[i] * gap * gap;
            if (number > 0 && 2 * targets[i] > (float)(levels[number - 1] + levels[number])) {
                numbers[i] = (uint8_t)number;
            }
        }
    }
    float by_nibble[4][16];
    for (size_t j = 0; j < 4; j++) {
        for (size_t nibble = 0; nibble < (size == 8 ? 11 : 8); nibble++) {
            by_nibble[j][nibble] =
                size == 4 ? errors[j][nibble]
                          : errors[j][qm_min(nibble % 4, 2)] + errors[j + 4][nibble / 4];
        }
    }
    uint16_t nearest[NEIGHBOURS];
    look_up_neighbours(format, numbers, nearest);
    uint16_t best = nearest[0];
    float least = INFINITY;
    for (size_t i = 0; i < (size == 8 ? NEIGHBOURS : NEIGHBOURS / 2); i++) {
        const uint16_t point = format->lattice->points[nearest[i]];
        const float error = (by_nibble[0][point & 15] + by_nibble[1][point >> 4 & 15]) +
                            (by_nibble[2][point >> 8 & 15] + by_nibble[3][point >> 12]);
        best = error < least ? nearest[i] : best;
        least = error < least ? error : least;
    }
    return best;
}

/* Eight values with their signs taken off. Where the count of flips must be even, the value that
 * loses least by it gets the wrong sign. */
typedef struct octet {
    float magnitudes[QM_OCTET];
    float weights[QM_OCTET];
    uint32_t flips;
} octet;

static octet take_signs(const qm_lattice *lattice, const float *values, const float *weights) {
    octet made = {0};
    size_t cheapest = 0;
    for (size_t i = 0; i < QM_OCTET; i++) {
        made.magnitudes[i] = fabsf(values[i]);
        made.weights[i] = weights[i];
        made.flips |= (uint32_t)(values[i] < 0) << i;
        cheapest = weights[i] * made.magnitudes[i] < weights[cheapest] * made.magnitudes[cheapest]
                       ? i
                       : cheapest;
    }
    if (lattice->flips.width == 7 && __builtin_parity(made.flips)) {
        made.flips ^= 1U << cheapest;
        made.magnitudes[cheapest] = -made.magnitudes[cheapest];
    }
    return made;
}

typedef struct choice {
    uint16_t indices[2];
    float levels[QM_OCTET]; /* without their signs */
} choice;

static choice choose_points(const qm_format *format, const octet *o, float scale) {
    const qm_lattice *lattice = format->lattice;
    const float inverse = scale > 0x1p-100F ? 1 / scale : 0;
    float targets[QM_OCTET];
    for (size_t i = 0; i < QM_OCTET; i++) {
        targets[i] = o->magnitudes[i] * inverse;
    }
    choice made;
    if (lattice->point_size == 8) {
        made.indices[0] = made.indices[1] = choose_point(format, 8, targets, o->weights);
    } else {
        made.indices[0] = choose_point(format, 4, targets, o->weights);
        made.indices[1] = choose_point(format, 4, targets + 4, o->weights + 4);
    }
    for (size_t i = 0; i < QM_OCTET; i++) {
        const uint32_t number = qm_point_number(lattice, lattice->points[made.indices[i / 4]],
                                                i & (lattice->point_size - 1));
        made.levels[i] = format->codebook->bytes[number];
    }
    return made;
}

static void write_octet(const qm_lattice *lattice, uint32_t flips, const choice *made,
                        uint8_t *block, size_t index) {
    const size_t points = QM_OCTET / lattice->point_size;
    for (size_t i = 0; i < points; i++) {
        qm_series_write(lattice->low, block, points * index + i, made->indices[i]);
        qm_series_write(lattice->high, block, points * index + i,
                        made->indices[i] >> lattice->low.width);
    }
    qm_series_write(lattice->flips, block, index, flips);
}

void qm_encode_octet(const qm_format *format, qm_values values, float scale, uint8_t *block,
                     size_t index, float levels[QM_OCTET]) {
    const octet o = take_signs(format->lattice, values.at, values.importance);
    const choice made = choose_points(format, &o, scale);
    write_octet(format->lattice, o.flips, &made, block, index);
    for (size_t i = 0; i < QM_OCTET; i++) {
        levels[i] = o.flips >> i & 1 ? -made.levels[i] : made.levels[i];
    }
}

enum { MOST_OCTETS = QM_MAX_GROUP_SIZE / QM_OCTET };

typedef struct group {
    octet octets[MOST_OCTETS];
    size_t count;
    float peak;
} group;

/* A group's points at some scale, with the weighted sums of its levels q and its residuals r. */
typedef struct trial {
    choice choices[MOST_OCTETS];
    float qq, qr, rr;
} trial;

static trial try_scale(const qm_format *format, const group *g, float scale) {
    trial made = {0};
    for (size_t k = 0; k < g->count; k++) {
        const octet *o = &g->octets[k];
        made.choices[k] = choose_points(format, o, scale);
        for (size_t i = 0; i < QM_OCTET; i++) {
            const float q = made.choices[k].levels[i];
            const float r = o->magnitudes[i] - scale * q;
            made.qq += o->weights[i] * q * q;
            made.qr += o->weights[i] * q * r;
            made.rr += o->weights[i] * r * r;
        }
    }
    return made;
}

static float greatest_level(const qm_format *format) {
    return format->codebook->bytes[level_count(format->lattice) - 1];
}

static float fit_scale(const qm_format *format, const qm_effort *effort, const group *g) {
    float best = 0;
    float least = INFINITY;
    for (size_t i = 0; i < (size_t)effort->tries + effort->refinements; i++) {
        const float scale = i < effort->tries
                                ? g->peak / (greatest_level(format) * qm_stretch_at(effort, i))
                                : best;
        const trial made = try_scale(format, g, scale);
        const float growth = made.qr / made.qq;
        if (made.rr - growth * made.qr < least) {
            least = made.rr - growth * made.qr;
            best = scale + growth;
        }
    }
    return best;
}

static bool load_groups(const qm_format *format, const qm_effort *effort, qm_values values,
                        float reach, group *groups) {
    const size_t size = qm_format_group_size(format);
    for (size_t first = 0; first < format->groups; first += QM_LANES) {
        qm_groups loaded;
        if (!qm_groups_load(&loaded, qm_values_from(values, first * size), size, reach)) {
            return false;
        }
        qm_groups_emphasize(&loaded, effort->emphasis);
        for (size_t lane = 0; lane < QM_LANES; lane++) {
            group *g = &groups[first + lane];
            *g = (group){.count = size / QM_OCTET,
                         .peak = fmaxf(loaded.most[lane], -loaded.least[lane])};
            float weights[QM_MAX_GROUP_SIZE];
            for (size_t i = 0; i < size; i++) {
                weights[i] = loaded.is_weighted ? loaded.weights[i][lane] : 1;
            }
            for (size_t k = 0; k < g->count; k++) {
                g->octets[k] =
                    take_signs(format->lattice, values.at + (first + lane) * size + QM_OCTET * k,
                               weights + QM_OCTET * k);
            }
        }
    }
    return true;
}

/* Writes a group with the best multiplier near its ideal one. The sums are in units of `step`. */
static trial write_group(const qm_format *format, const group *g, float ideal, float step,
                         uint8_t *block, size_t index) {
    const qm_lattice *lattice = format->lattice;
    const float most = (float)((1 << lattice->multipliers.width) - 1);
    const int below = step > 0 ? (int)fmaxf(0, fminf((ideal / step - 1) / 2, most - 1)) : 0;
    const trial lower = try_scale(format, g, step * (float)(2 * below + 1));
    const trial upper = try_scale(format, g, step * (float)(2 * below + 3));
    const int multiplier = below + (upper.rr < lower.rr);
    trial best = upper.rr < lower.rr ? upper : lower;
    qm_series_write(lattice->multipliers, block, index, (uint32_t)multiplier);
    for (size_t k = 0; k < g->count; k++) {
        write_octet(lattice, g->octets[k].flips, &best.choices[k], block, index * g->count + k);
    }
    const float factor = (float)(2 * multiplier + 1);
    best.qq *= factor * factor;
    best.qr *= factor;
    return best;
}

static bool encode_block(const qm_format *format, const qm_effort *effort, qm_values values,
                         uint8_t *block) {
    const qm_lattice *lattice = format->lattice;
    const float top = (float)((2 << lattice->multipliers.width) - 1);
    group groups[QM_MAX_GROUPS];
    if (!load_groups(format, effort, values,
                     QM_HALF_MAX * lattice->unit * top * greatest_level(format), groups)) {
        return false;
    }
    float ideals[QM_MAX_GROUPS] = {0};
    float step = 0;
    for (size_t i = 0; i < format->groups; i++) {
        ideals[i] = fit_scale(format, effort, &groups[i]);
        step = fmaxf(step, ideals[i] / top);
    }
    memset(block, 0, format->block_bytes);
    trial sum = {0};
    for (size_t i = 0; i < format->groups; i++) {
        const trial made = write_group(format, &groups[i], ideals[i], step, block, i);
        sum.qq += made.qq;
        sum.qr += made.qr;
    }
    const float scale = (step + sum.qr / sum.qq) / lattice->unit;
    qm_store_u16(block + format->scale_at, qm_float_to_half(fminf(fmaxf(scale, 0), QM_HALF_MAX)));
    return true;
}

bool qm_encode_lattice(const qm_format *format, const qm_effort *effort, qm_values values,
                       uint8_t *row) {
    for (size_t done = 0; done < values.count;
         done += format->block_size, row += format->block_bytes) {
        if (!encode_block(format, effort, qm_values_from(values, done), row)) {
            return false;
        }
    }
    return true;
}

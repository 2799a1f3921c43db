/* The search that all quantized encoders share. For each group of 16 or 32 values x it looks for
 * the scale and offset that minimise the sum of w (x - (scale * q + offset))^2, where each q is the
 * nearest level of a grid. The weights w are 1, unless the values have an importance or an
 * emphasis. */
#ifndef QM_FORMAT_SEARCH_H
#define QM_FORMAT_SEARCH_H

#include "format/lanes.h"

#include <stdbool.h>

enum { QM_MAX_GROUP_SIZE = 32, QM_GRID_CELLS = 1024 };

/* The levels that codes stand for: the integers of a range, or a codebook. A codebook's range is
 * cut into cells that know their nearest level. That is exact when the levels are integers, and
 * otherwise moves a boundary between levels by less than 0.004. */
typedef struct qm_grid {
    float least;
    float most;
    float cells_per_unit; /* 0 for a range of integers */
    float cell_levels[QM_GRID_CELLS];
    int8_t cell_codes[QM_GRID_CELLS];
} qm_grid;

void qm_grid_of_integers(qm_grid *grid, int least, int most);

/* The levels come in the order of their codes, and must span at least 1. */
void qm_grid_of_codebook(qm_grid *grid, const float *levels, size_t count);

/* Gives the nearest levels, and their codes in the low bytes. */
qm_lanes qm_grid_round(const qm_grid *grid, qm_lanes positions, qm_int_lanes *codes);

/* An importance is at most about 1, and no less than this. */
#define QM_LEAST_IMPORTANCE 1e-10F

typedef struct qm_values {
    const float *at;
    const float *importance; /* optional */
    size_t count;
} qm_values;

static inline qm_values qm_values_from(qm_values values, size_t first) {
    return (qm_values){values.at + first, values.importance ? values.importance + first : NULL,
                       values.count - first};
}

/* One group in each lane. */
typedef struct qm_groups {
    size_t size;
    bool is_weighted;
    qm_lanes values[QM_MAX_GROUP_SIZE];
    qm_lanes least;
    qm_lanes most;
    qm_lanes weights[QM_MAX_GROUP_SIZE];
    qm_lanes total_weight;
} qm_groups;

/* Takes up to QM_LANES consecutive groups; spare lanes repeat the last. False if a value is a NaN
 * or greater in magnitude than `reach`. */
bool qm_groups_load(qm_groups *groups, qm_values values, size_t size, float reach);

/* Multiplies each weight by 1 + emphasis * x^2 / mean(x^2). Least squares shrink the large values,
 * which costs a model more than their errors suggest. */
void qm_groups_emphasize(qm_groups *groups, float emphasis);

/* How hard to search. The first scale tried maps each group's extreme values onto the ends of the
 * grid. Then come `tries` others, at stretches of that fit: above 1 the extremes are clipped, and
 * below 1 they do not reach the ends. */
typedef struct qm_effort {
    float least_stretch;
    float most_stretch;
    uint8_t tries;
    bool both_ends;      /* also try a scale of the other sign */
    uint8_t refinements; /* further rounds from the best so far */
    uint8_t radius;      /* in a block of many groups, how far to look around each multiplier */
    float emphasis;
} qm_effort;

static inline float qm_stretch_at(const qm_effort *effort, size_t try) {
    const float along = effort->tries > 1 ? (float)try / (float)(effort->tries - 1) : 0;
    return effort->least_stretch + along * (effort->most_stretch - effort->least_stretch);
}

typedef struct qm_search {
    qm_grid grid;
    qm_effort effort;
    float least_offset; /* both 0 in a format without offsets */
    float most_offset;
    bool halves; /* the scale and offset must be binary16 numbers */
} qm_search;

typedef struct qm_fit {
    qm_lanes scale;
    qm_lanes offset;
    qm_lanes error; /* the sum of squares, or a bound on it */
} qm_fit;

qm_fit qm_search_fit(const qm_search *search, const qm_groups *groups);

/* The error under exactly this scale and offset. */
qm_fit qm_search_try(const qm_search *search, const qm_groups *groups, qm_lanes scale,
                     qm_lanes offset);

/* Copies the lanes in which `other` has less error. */
void qm_fit_improve(qm_fit *best, qm_fit other);

/* Writes the codes of all QM_LANES groups, one group after another. */
void qm_search_codes(const qm_search *search, const qm_groups *groups, qm_fit fit,
                     int8_t *restrict codes);

#endif

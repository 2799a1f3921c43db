#include "transposition.h"

#include "base/common.h"

#include <string.h>

enum { SIDE = 4, BAND = 64 };

typedef float quad __attribute__((vector_size(SIDE * sizeof(float))));

typedef struct square {
    quad rows[SIDE];
} square;

static inline square load_transposed(const float *from, size_t stride) {
    quad r[SIDE];
#pragma GCC unroll 4
    for (size_t i = 0; i < SIDE; i++) {
        memcpy(&r[i], from + i * stride, sizeof(quad));
    }
    return (square){{{r[0][0], r[1][0], r[2][0], r[3][0]},
                     {r[0][1], r[1][1], r[2][1], r[3][1]},
                     {r[0][2], r[1][2], r[2][2], r[3][2]},
                     {r[0][3], r[1][3], r[2][3], r[3][3]}}};
}

static inline void store(float *to, size_t stride, square values) {
#pragma GCC unroll 4
    for (size_t i = 0; i < SIDE; i++) {
        memcpy(to + i * stride, &values.rows[i], sizeof(quad));
    }
}

static void transpose_in_place(float *matrix, size_t side) {
    for (size_t row = 0; row < side; row += SIDE) {
        for (size_t column = 0; column <= row; column += SIDE) {
            float *lower = matrix + row * side + column;
            float *upper = matrix + column * side + row;
            const square from_lower = load_transposed(lower, side);
            store(lower, side, load_transposed(upper, side));
            store(upper, side, from_lower);
        }
    }
}

static void transpose_band(const transposition *work, size_t matrix, size_t first_row) {
    const size_t rows = work->rows;
    const size_t columns = work->columns;
    const float *from = work->from + matrix * rows * columns;
    float *to = work->to + matrix * rows * columns;
    const size_t end = qm_min(first_row + BAND, rows);
    size_t column = 0;
    for (; column + SIDE <= columns; column += SIDE) {
        for (size_t row = first_row; row < end; row += SIDE) {
            store(to + column * rows + row, rows,
                  load_transposed(from + row * columns + column, columns));
        }
    }
    for (; column < columns; column++) {
        for (size_t row = first_row; row < end; row++) {
            to[column * rows + row] = from[row * columns + column];
        }
    }
}

void transpose_share(const transposition *work, size_t thread, size_t threads) {
    const size_t bands = work->from == work->to ? 1 : qm_div_up(work->rows, BAND);
    const size_t pieces = work->count * bands;
    for (size_t i = pieces * thread / threads; i < pieces * (thread + 1) / threads; i++) {
        if (work->from == work->to) {
            transpose_in_place(work->to + i * work->rows * work->rows, work->rows);
        } else {
            transpose_band(work, i / bands, i % bands * BAND);
        }
    }
}

/* ggml's recurrent ops have their states the other way round from qmill's. */
#ifndef QM_GGML_TRANSPOSITION_H
#define QM_GGML_TRANSPOSITION_H

#include <stddef.h>

/* Of `count` contiguous matrices, whose rows are a multiple of 4. Square ones may be transposed in
 * place. */
typedef struct transposition {
    const float *from;
    float *to;
    size_t rows;
    size_t columns;
    size_t count;
} transposition;

void transpose_share(const transposition *work, size_t thread, size_t threads);

#endif

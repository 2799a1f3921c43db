/* Random weights, for timing without a download. */
#ifndef QM_CLI_BENCH_SHAPES_H
#define QM_CLI_BENCH_SHAPES_H

#include <qmill/gguf.h>

#define CLI_SHAPE_NAMES "1b|8b|moe"

/* Writes a model of one of those shapes, with the types of a mix such as q4_k_m and no vocabulary.
 */
qm_status cli_write_shape(const char *shape_name, const char *mix, const char *path);

/* Encoded runs of normal values. Encoding a whole model would take minutes, so tensors are made of
 * runs drawn from a pool. */
typedef struct cli_weight_pool {
    uint8_t *runs;
    size_t run_bytes;
    uint64_t random;
} cli_weight_pool;

qm_status cli_weight_pool_make(qm_type type, cli_weight_pool *pool);
void cli_weight_pool_draw(cli_weight_pool *pool, uint8_t *weights, size_t bytes);
void cli_weight_pool_free(cli_weight_pool *pool);

#endif

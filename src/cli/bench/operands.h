/* Random operands, for timing without a download. */
#ifndef QM_CLI_BENCH_OPERANDS_H
#define QM_CLI_BENCH_OPERANDS_H

#include <qmill/plan.h>

/* Encoded runs of normal values, or random blocks of a type without an encoder. Encoding a whole
 * model would take minutes, so tensors are made of runs drawn from a pool. */
typedef struct cli_weight_pool {
    uint8_t *runs;
    size_t run_bytes;
    uint64_t random;
} cli_weight_pool;

enum { CLI_RUN_SIZE = 256 };

/* Free the pool after a failure too. */
qm_status cli_weight_pool_make(qm_type type, cli_weight_pool *pool);
void cli_weight_pool_draw(cli_weight_pool *pool, uint8_t *weights, size_t bytes);
void cli_weight_pool_free(cli_weight_pool *pool);

enum { CLI_MOST_MATRICES = 4096, CLI_MOST_TYPES = 64 };

/* For single products. Start from a zeroed struct, and fill in the first four fields. */
typedef struct cli_operands {
    int64_t rows;
    int64_t depth;
    int32_t *batches;
    size_t batch_count;

    qm_buffer *x;
    qm_buffer *out;
    uint8_t *plain; /* the matrices' bytes, which a device may read in place */
    qm_tensor matrices[CLI_MOST_MATRICES];
    size_t matrix_count;
    size_t next_matrix;
} cli_operands;

size_t cli_operands_most_tokens(const cli_operands *operands);

/* The input and the output, with room for every batch, and views of them for one. */
qm_status cli_operands_make_activations(cli_operands *operands, qm_device *device);
qm_tensor cli_operands_input(const cli_operands *operands, size_t tokens);
qm_tensor cli_operands_output(const cli_operands *operands, size_t tokens);

/* How many matrices of that size take `total_bytes`: at least one, and not too many. */
size_t cli_matrices_to_fill(size_t total_bytes, size_t matrix_bytes);

/* Replaces the matrices with that many of the type. */
qm_status cli_operands_make_weights(cli_operands *operands, qm_device *device, qm_type type,
                                    size_t total_bytes);

/* No cache holds this many bytes of weights. */
enum { CLI_UNCACHED_BYTES = 512 << 20 };

typedef struct cli_product {
    qm_device *device;
    size_t tokens;
    qm_tile tile; /* a side of 0 is left to the planner */
} cli_product;

qm_status cli_operands_explain(const cli_operands *operands, const cli_product *product,
                               qm_plan *plan);

/* Runs the product on one matrix after another for some time, and gives the time of one. */
qm_status cli_operands_time(cli_operands *operands, const cli_product *product,
                            double least_seconds, double *seconds);

/* Frees `batches` too. */
void cli_operands_free(cli_operands *operands);

/* The types of a list such as "q4_0,q8_0", or all of them for NULL. */
qm_status cli_parse_types(const char *list, qm_type types[CLI_MOST_TYPES], size_t *count);

#endif

/* The simplest way in: quantized bytes times floats, in the caller's memory. */
#ifndef QMILL_MATMUL_H
#define QMILL_MATMUL_H

#include <qmill/plan.h>

QM_BEGIN_DECLS

/* out[token][row] = the sum over k of weights[row][k] * x[token][k]. All three are contiguous. */
typedef struct qm_product {
    size_t size; /* sizeof(qm_product) */
    qm_type type;
    const void *weights;
    const float *x;
    float *out;
    size_t rows;
    size_t depth; /* the length of a row */
    size_t tokens;
    qm_tile tile; /* optional */
} qm_product;

/* Multiplies, and waits. With a NULL device it opens the CPU for this one call, which costs a few
 * hundred microseconds. For weights that are used many times, qm_weights_load() is faster. */
QM_API qm_status qm_matmul(qm_device *device, const qm_product *product);

/* The scalar reference: decoded weights times unquantized x, summed in double precision. */
QM_API qm_status qm_matmul_reference(const qm_product *product);

/* How qm_matmul() would tile the product, which needs no pointers for this. To ask about another
 * cache or team, open a device with other options: that starts no threads. */
QM_API qm_status qm_matmul_explain(qm_device *device, const qm_product *product, qm_plan *plan);

/* A product on the caller's own threads and scratch. It allocates nothing. */
typedef struct qm_matmul_job qm_matmul_job;

/* The scratch with which any product runs, and the amount beyond which more gains nothing. */
QM_API qm_status qm_matmul_scratch(qm_device *device, uint32_t threads, size_t *least,
                                   size_t *ample);

/* Plans the product for `threads` threads, with a CPU device's kernels. The job lives in the
 * scratch, which needs no alignment, and the device must outlive it. */
QM_API qm_status qm_matmul_prepare(qm_device *device, const qm_product *product, uint32_t threads,
                                   void *scratch, size_t scratch_bytes, qm_matmul_job **job);

/* Call once from each thread, with indices from 0, all at the same time: they meet at barriers.
 * Each call returns when the whole product is done. A job runs once, and its scratch is free again
 * when all the calls have returned. */
QM_API qm_status qm_matmul_work(qm_matmul_job *job, uint32_t thread);

QM_END_DECLS

#endif

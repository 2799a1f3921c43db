/* The simplest way in: quantized bytes times floats, in the caller's memory. */
#ifndef QMILL_MATMUL_H
#define QMILL_MATMUL_H

#include <qmill/job.h>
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

/* qm_op_prepare() for a product: it then runs on the caller's own threads and scratch. */
QM_API qm_status qm_matmul_prepare(qm_device *device, const qm_product *product, uint32_t threads,
                                   void *scratch, size_t scratch_bytes, qm_job **job);

QM_END_DECLS

#endif

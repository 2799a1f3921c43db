/* Ops on the caller's own threads and scratch, for engines that have a thread pool already. */
#ifndef QMILL_JOB_H
#define QMILL_JOB_H

#include <qmill/op.h>

QM_BEGIN_DECLS

/* One run of one op, with a CPU device's kernels. It lives in the caller's scratch, allocates
 * nothing and holds nothing: the device and the operands' memory must outlive it. */
typedef struct qm_job qm_job;

/* The scratch with which any op runs, and the amount beyond which more gains nothing. */
QM_API qm_status qm_job_scratch(qm_device *device, uint32_t threads, size_t *least, size_t *ample);

/* Plans the op for `threads` threads. The scratch needs no alignment. */
QM_API qm_status qm_op_prepare(qm_device *device, const qm_op *op, uint32_t threads, void *scratch,
                               size_t scratch_bytes, qm_job **job);

/* Call once from each thread, with indices from 0, all at the same time: they meet at barriers.
 * Each call returns when the whole op is done, and the scratch is free when all have returned. */
QM_API qm_status qm_job_work(qm_job *job, uint32_t thread);

QM_END_DECLS

#endif

/* Ops on the caller's own threads and scratch, for engines that have a thread pool already. */
#ifndef QMILL_JOB_H
#define QMILL_JOB_H

#include <qmill/op.h>

QM_BEGIN_DECLS

/* One run of an op or a program, with a CPU device's kernels. It works in the caller's scratch,
 * allocates nothing and holds nothing: the device and the operands' memory must outlive it. */
typedef struct qm_job qm_job;

/* The scratch with which any op runs, and the amount beyond which more gains nothing. */
QM_API qm_status qm_job_scratch(qm_device *device, uint32_t threads, size_t *least, size_t *ample);

/* Plans the op for `threads` threads. The scratch needs no alignment. */
QM_API qm_status qm_op_prepare(qm_device *device, const qm_op *op, uint32_t threads, void *scratch,
                               size_t scratch_bytes, qm_job **job);

/* Makes a program whose ops are planned and fused for jobs with this many threads and this much
 * scratch. It cannot be submitted to a stream. */
QM_API qm_status qm_job_program_create(qm_device *device, uint32_t threads, size_t scratch_bytes,
                                       qm_program **program);

/* Readies one run of such a program, without planning. This job lives in the program, which has one
 * at a time. So jobs that run one after another can be prepared together, with the same scratch. */
QM_API qm_status qm_program_prepare(qm_program *program, void *scratch, qm_job **job);

/* Call once from each thread, with indices from 0, all at the same time. A task waits for them all,
 * and other ops for those that have come. Each call returns when the whole job is done, and the
 * scratch is free when all have returned. */
QM_API qm_status qm_job_work(qm_job *job, uint32_t thread);

QM_END_DECLS

#endif

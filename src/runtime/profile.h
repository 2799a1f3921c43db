#ifndef QM_RUNTIME_PROFILE_H
#define QM_RUNTIME_PROFILE_H

#include "runtime/queue.h"

/* Turns the timings of a command that has just succeeded into spans for its profiler. The
 * routine's regions must be readable from the host. */
void qm_profile_report(const qm_command *command, const qm_routine *routine, uint32_t workers);

/* The same for one step on a device that has no workers to tell apart. Only the op's indices need
 * addresses, in host memory, and those may be NULL. */
void qm_profile_report_step(const qm_command *command, const qm_step *step, const qm_bound_op *op,
                            uint64_t begin, uint64_t end);

#endif

/* Stand-ins for the DSP's code that a host cannot run: the HVX kernels, and modules. */
#ifndef QM_TESTS_FUZZ_DSP_KERNELS_H
#define QM_TESTS_FUZZ_DSP_KERNELS_H

#include <qmill/task.h>

/* Serves as a task and as a compiled kernel. */
qm_status stand_in_task(qm_worker *worker, const void *arguments);

/* Gives it back the calls that it may make before it fails. */
void stand_in_reset(void);

#endif

/* Submitting a compiled kernel. */
#ifndef QM_RUNTIME_LAUNCH_H
#define QM_RUNTIME_LAUNCH_H

#include "runtime/module.h"
#include "runtime/program.h"

typedef struct qm_grid_launch {
    const qm_module *module;
    const char *label;
    qm_grid grid; /* but for its buffers, and the workspace's offset */
    qm_buffer *buffers[QM_GRID_ARGUMENTS];
} qm_grid_launch;

/* Like qm_step_make(). `bindings` needs room for QM_GRID_ARGUMENTS buffers. */
qm_status qm_step_make_grid(const qm_queue *queue, const qm_grid_launch *launch,
                            qm_bindings *bindings, qm_step *step);

/* With no stream, it runs now and waits. The workspace must have a part for every worker of the
 * device. */
qm_status qm_stream_submit_grid(qm_stream *stream, const qm_grid_launch *launch);

#endif

/* With few tokens, a pass takes as long as its chain of launches. So neighbouring steps of a
 * program share a launch, or run side by side, wherever that leaves every result as it was. */
#ifndef QM_BACKEND_GPU_LINKS_H
#define QM_BACKEND_GPU_LINKS_H

#include "backend/gpu/gpu.h"
#include "plan/execute.h"

/* All zeros for a step that stands alone. */
typedef struct qm_gpu_links {
    const qm_op_desc *addition; /* the next op, which this product does too */
    const qm_op_desc *product;  /* the next op, whose activations this step quantizes too */
    bool is_done;               /* by the step before */
    bool is_quantized;          /* likewise */
    size_t overlapped;          /* the steps before it that may still be running */
    bool next_overlaps;
} qm_gpu_links;

/* The links of step i, given those of the step before. */
qm_gpu_links qm_gpu_link(const qm_gpu *gpu, const qm_routine *routine, size_t i,
                         const qm_gpu_links *before);

#endif

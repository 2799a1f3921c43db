/* Makes a pass run one layer alone, and keep the inputs of its matrices. The residuals come from
 * the workspace's hidden states, and go back there for the next layer. */
#ifndef QM_MODEL_DECODER_PROBE_H
#define QM_MODEL_DECODER_PROBE_H

#include <qmill/op.h>

/* The input of one product. */
typedef struct qm_capture {
    qm_tensor weights;
    qm_tensor x;      /* a contiguous copy; it has no buffer if it is that of the capture before */
    qm_tensor chosen; /* likewise, the ids of a product over experts */
} qm_capture;

enum { QM_MOST_CAPTURES = 24 };

typedef struct qm_probe {
    uint32_t layer; /* after the last layer, it is the output matrix */
    qm_capture captures[QM_MOST_CAPTURES];
    size_t count;
} qm_probe;

void qm_probe_clear(qm_probe *probe);

#endif

/* Tells the quantizer of each matrix's inputs: from an importance matrix, or by running a text. */
#ifndef QM_MODEL_CALIBRATE_GUIDE_H
#define QM_MODEL_CALIBRATE_GUIDE_H

#include "model/calibrate/calibrator.h"
#include "model/quantize/source.h"

typedef struct qm_guide {
    /* Set its first fields before opening the guide. With an importance matrix it stays closed. */
    qm_calibrator calibrator;
    qm_inputs_list inputs;
    bool has_warned; /* of a layer's matrix whose inputs are not known */
} qm_guide;

/* Close it after a failure too. */
qm_status qm_guide_open(qm_guide *guide, const char *source_path, const qm_source *source,
                        const qm_quantize_options *options);
void qm_guide_close(qm_guide *guide);

/* 1 + a tensor's layer, UINT64_MAX for the output matrix, and 0 for the rest. A text is run one
 * layer at a time, so tensors must then be asked about in this order. */
uint64_t qm_guide_order(const char *name);

/* Gives NULL for a tensor whose inputs are not known. Others fit its shape, and last until the next
 * call. */
qm_status qm_guide_find(qm_guide *guide, const qm_gguf_tensor *tensor, const qm_inputs **inputs);

#endif

/* Tells the quantizer of each matrix's inputs: from an importance matrix, or by running a text. */
#ifndef QM_MODEL_CALIBRATE_GUIDE_H
#define QM_MODEL_CALIBRATE_GUIDE_H

#include "model/calibrate/calibrator.h"
#include "model/quantize/source.h"

typedef struct qm_guide {
    qm_calibrator
        calibrator; /* set what it needs first; with an importance matrix it stays closed */
    qm_inputs_list inputs;
    size_t unguided; /* the layers' matrices for which nothing was found */
} qm_guide;

/* Close it after a failure too. */
qm_status qm_guide_open(qm_guide *guide, const char *source_path, const qm_source *source,
                        const qm_quantize_options *options);
void qm_guide_close(qm_guide *guide);

/* With a text, tensors must be asked about in the rising order of this. */
uint64_t qm_guide_order(const char *name);

/* Gives NULL for a tensor whose inputs are not known. Others fit its shape, and last until the next
 * call. */
qm_status qm_guide_find(qm_guide *guide, const qm_gguf_tensor *tensor, const qm_inputs **inputs);

#endif

/* Runs a text through a model one layer at a time, and sums the inputs of that layer's matrices.
 * Its memory is one layer's weights and sums, and a residual for each token in hand. */
#ifndef QM_MODEL_CALIBRATE_CALIBRATOR_H
#define QM_MODEL_CALIBRATE_CALIBRATOR_H

#include "model/calibrate/inputs.h"
#include "model/decoder/probe.h"
#include "model/warnings.h"

#include <qmill/model.h>
#include <qmill/quantize.h>
#include <qmill/text.h>

typedef struct qm_calibrator {
    /* Set these first. `poll` is called often, and may fail to stop the work. */
    qm_device *device;
    qm_warnings warnings;
    bool wants_products;
    qm_status (*poll)(double fraction, void *user);
    void *poll_user;

    qm_gguf *file;
    qm_model *model;
    qm_context *context;
    qm_tokens tokens;
    size_t chunk_size;
    size_t chunks;
    size_t first_in_hand; /* the chunks that have residuals */
    size_t in_hand;
    float *residuals;
    qm_probe probe; /* its layer is the next to be measured */
} qm_calibrator;

/* Refuses what no tokenizer could make a chunk of, which takes no model. */
qm_status qm_calibration_text_check(const qm_calibration_text *given, qm_calibration_text *text);

/* Close it after a failure too. */
qm_status qm_calibrator_open(qm_calibrator *self, const char *path,
                             const qm_calibration_text *given);
void qm_calibrator_close(qm_calibrator *self);

/* The layers, and then one more if the model has an output matrix of its own. */
uint32_t qm_calibrator_steps(const qm_calibrator *self);

/* With products: appends the inputs of the next step's matrices. */
qm_status qm_calibrator_step(qm_calibrator *self, qm_inputs_list *list);

/* Without: fills an empty list with those of all steps. It takes a few chunks at a time through the
 * whole model, so its memory does not grow with the text. */
qm_status qm_calibrator_run(qm_calibrator *self, qm_inputs_list *list);

#endif

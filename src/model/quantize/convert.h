/* Re-encodes one tensor, a batch of rows at a time, on a device's workers. */
#ifndef QM_MODEL_QUANTIZE_CONVERT_H
#define QM_MODEL_QUANTIZE_CONVERT_H

#include "model/calibrate/inputs.h"
#include "model/quantize/source.h"

#include <qmill/encoder.h>

/* The sums of the squares of a tensor's values, and of their quantization errors. */
typedef struct qm_energy {
    double values;
    double errors;
} qm_energy;

typedef struct qm_conversion {
    const qm_source_tensor *source;
    qm_type type;
    size_t rows;
    size_t row_length;
    size_t source_row_bytes;
    size_t row_bytes;

    const qm_inputs *inputs;    /* optional; set it before the first step */
    qm_matrix_encoder *encoder; /* of the matrix in hand, if it has inputs; release it at the end */

    size_t rows_done;
    qm_energy energy; /* of the rows done */
} qm_conversion;

/* Fails if the tensor cannot become this type. */
qm_status qm_conversion_init(qm_conversion *conversion, const qm_source_tensor *source,
                             qm_type type);

/* Converts the next batch and appends it to the writer. Call it while rows_done < rows. */
qm_status qm_conversion_step(qm_conversion *conversion, qm_device *device, qm_gguf_writer *writer);

#endif

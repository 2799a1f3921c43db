/* Encoding a matrix with knowledge of its inputs. That minimises the error of its products, rather
 * than of its weights. The blocks are ordinary ones. */
#ifndef QMILL_ENCODER_H
#define QMILL_ENCODER_H

#include <qmill/device.h>

QM_BEGIN_DECLS

/* For one thread at a time. */
typedef struct qm_matrix_encoder qm_matrix_encoder;

/* Give one of the two, at any scale. They are needed only during the call. */
typedef struct qm_input_moments {
    size_t size; /* sizeof(qm_input_moments) */
    size_t columns;
    const float *squares; /* the mean of x[i]^2 for each column, which weighs its errors */

    /* The mean of x[i] x[j] at [i * columns + j], for j <= i. Each rounding error is then also fed
     * forward to the other columns. */
    const float *products;
} qm_input_moments;

/* The device must be a CPU, and stay open until the encoder is released. */
QM_API qm_status qm_matrix_encoder_create(qm_device *device, qm_type type,
                                          const qm_input_moments *moments,
                                          qm_matrix_encoder **encoder);
QM_API void qm_matrix_encoder_release(qm_matrix_encoder *encoder);

/* Encodes consecutive rows, on the device's workers. A row's bytes depend neither on the other rows
 * nor on the threads. A few hundred rows at a time are fastest. */
QM_API qm_status qm_matrix_encoder_run(qm_matrix_encoder *encoder, const float *values, size_t rows,
                                       void *encoded);

QM_END_DECLS

#endif

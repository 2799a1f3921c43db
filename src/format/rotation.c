#include "format/rotation.h"

void qm_rotate(float values[QM_ROTATION_SIZE]) {
    float mixed[QM_ROTATION_SIZE];
    for (size_t i = 0; i < QM_ROTATION_SIZE; i++) {
        values[i] *= qm_rotation_signs[i];
    }
    qm_hadamard(values, mixed);
    for (size_t i = 0; i < QM_ROTATION_SIZE; i++) {
        values[i] = mixed[i] * QM_ROTATION_NORM;
    }
}

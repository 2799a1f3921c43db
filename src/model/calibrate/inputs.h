/* What is known of the inputs of a tensor, which is a matrix or a stack of experts. */
#ifndef QM_MODEL_CALIBRATE_INPUTS_H
#define QM_MODEL_CALIBRATE_INPUTS_H

#include "model/arch/shared/tensors.h"
#include "model/warnings.h"

typedef struct qm_inputs {
    qm_tensor_name name;
    size_t columns;
    size_t matrices;
    bool has_products;
    bool is_borrowed; /* from another tensor that has the same inputs */
    float *counts;    /* of each matrix's tokens */
    float *sums;      /* of each matrix's squares or products, as in qm_input_moments */
} qm_inputs;

static inline float *qm_inputs_sums(const qm_inputs *inputs, size_t matrix) {
    return inputs->sums + matrix * inputs->columns * (inputs->has_products ? inputs->columns : 1);
}

typedef struct qm_inputs_list {
    qm_inputs *items;
    size_t count;
    size_t room;
} qm_inputs_list;

/* Unless the item is borrowed, it gets new counts and sums of zero. */
qm_status qm_inputs_append(qm_inputs_list *list, qm_inputs item);
void qm_inputs_clear(qm_inputs_list *list);

/* Adds contiguous rows of inputs to a matrix's sums. */
qm_status qm_inputs_add(qm_inputs *inputs, qm_device *device, size_t matrix, const float *rows,
                        size_t count);

bool qm_inputs_are_finite(const qm_inputs *inputs);
void qm_inputs_warn_of_idle_experts(const qm_inputs *inputs, const qm_warnings *warnings);

#endif

#include "model/import/stored.h"

#include "base/common.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SHAPE_BYTES = 96, MXFP4_SIZE = 32 };

/* Writes a shape in PyTorch's order, with the row length last, as the checkpoint has it. */
static const char *shape_text(const qm_gguf_tensor *tensor, char text[SHAPE_BYTES]) {
    size_t length = 0;
    text[0] = '\0';
    for (size_t i = tensor->dims; i-- > 0;) {
        length += (size_t)snprintf(text + length, SHAPE_BYTES - length, "%" PRIu64 "%s",
                                   tensor->shape[i], i > 0 ? ", " : "");
    }
    return text;
}

/* Sides of one element do not count: a convolution's taps have one, and so has a lone gate. */
static bool have_same_shape(const qm_gguf_tensor *a, const qm_gguf_tensor *b) {
    for (size_t i = 0, j = 0;; i++, j++) {
        while (i < QM_MAX_DIMS && a->shape[i] == 1) {
            i++;
        }
        while (j < QM_MAX_DIMS && b->shape[j] == 1) {
            j++;
        }
        if (i == QM_MAX_DIMS || j == QM_MAX_DIMS || a->shape[i] != b->shape[j]) {
            return i == QM_MAX_DIMS && j == QM_MAX_DIMS;
        }
    }
}

/* `tensor` comes with its shape, and gets its type and data. */
static qm_status take(qm_checkpoint *checkpoint, const char *name, bool of_bytes,
                      qm_gguf_tensor *tensor) {
    qm_checkpoint_tensor *found = qm_checkpoint_find(checkpoint, name);
    if (found == NULL) {
        return QM_FAIL(QM_ERR_DATA, "the checkpoint has no tensor '%s'", name);
    }
    if (of_bytes ? strcmp(found->dtype, "U8") != 0 : !found->is_float) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "tensor '%s' has type '%s'; qmill imports %s", name,
                       found->dtype,
                       of_bytes ? "MXFP4 from U8" : "unquantized F32, F16 and BF16 weights");
    }
    if (!have_same_shape(&found->tensor, tensor)) {
        char has[SHAPE_BYTES];
        char needs[SHAPE_BYTES];
        return QM_FAIL(QM_ERR_DATA, "tensor '%s' has shape [%s], but config.json calls for [%s]",
                       name, shape_text(&found->tensor, has), shape_text(tensor, needs));
    }
    found->used = true;
    tensor->type = found->tensor.type;
    tensor->data = found->tensor.data;
    return QM_OK;
}

qm_status qm_stored_tensor(qm_checkpoint *checkpoint, const char *name, qm_tensor_shape shape,
                           qm_source_tensor *tensor) {
    qm_gguf_tensor header = {
        .dims = shape.dims,
        .shape = {shape.sizes[0], shape.sizes[1], shape.sizes[2], 1},
    };
    QM_TRY(take(checkpoint, name, false, &header));
    *tensor = qm_source_tensor_of(&header);
    return QM_OK;
}

/* The name, with another ending in place of what follows its first `kept` characters. */
static qm_tensor_name with_ending(qm_tensor_name name, size_t kept, const char *ending) {
    snprintf(name.text + kept, sizeof name.text - kept, "%s", ending);
    return name;
}

static qm_status take_each(qm_checkpoint *checkpoint, const char *pattern, qm_tensor_shape shape,
                           qm_source_tensor *stack) {
    const qm_tensor_shape one = {.dims = 2, .sizes = {shape.sizes[0], shape.sizes[1], 1}};
    const char *star = strchr(pattern, '*');
    const void **slices = stack->slices = calloc(shape.sizes[2], sizeof(void *));
    QM_TRY(slices ? QM_OK : qm_out_of_memory());
    for (uint32_t expert = 0; expert < shape.sizes[2]; expert++) {
        qm_tensor_name name;
        qm_source_tensor matrix;
        snprintf(name.text, sizeof name.text, "%.*s%u%s", (int)(star - pattern), pattern, expert,
                 star + 1);
        QM_TRY(qm_stored_tensor(checkpoint, name.text, one, &matrix));
        if (expert > 0 && matrix.header.type != stack->header.type) {
            return QM_FAIL(QM_ERR_DATA, "tensor '%s' differs in type from the other experts",
                           name.text);
        }
        slices[expert] = matrix.header.data;
        matrix.slices = slices;
        *stack = matrix;
    }
    stack->header.dims = 3;
    stack->header.shape[2] = shape.sizes[2];
    return QM_OK;
}

/* How many of the GGUF's tensors one stored tensor holds. */
static size_t sharers(qm_tensor_role role) {
    return role == QM_TENSOR_EXPERT_GATES || role == QM_TENSOR_EXPERT_UPS ? 2 : 1;
}

/* The ups come `bytes` after the gates. */
static void skip_gates(qm_tensor_role role, size_t bytes, qm_source_tensor *tensor) {
    if (role == QM_TENSOR_EXPERT_UPS) {
        tensor->header.data = (const uint8_t *)tensor->header.data + bytes;
    }
}

/* Each expert has its gate rows, and then its up rows. */
static qm_status take_stacked(qm_checkpoint *checkpoint, const char *name, qm_tensor_role role,
                              qm_tensor_shape shape, qm_source_tensor *tensor) {
    const size_t rows = shape.sizes[1];
    shape.sizes[1] *= sharers(role);
    QM_TRY(qm_stored_tensor(checkpoint, name, shape, tensor));
    tensor->header.shape[1] = rows;
    skip_gates(role, rows * tensor->rows.step, tensor);
    return QM_OK;
}

static qm_status take_transposed(qm_checkpoint *checkpoint, const char *name, qm_tensor_role role,
                                 qm_tensor_shape shape, qm_source_tensor *tensor) {
    const uint64_t *sizes = shape.sizes;
    const qm_tensor_shape stored = {3, {sizes[1] * sharers(role), sizes[0], sizes[2]}};
    QM_TRY(qm_stored_tensor(checkpoint, name, stored, tensor));
    const size_t element = tensor->columns.step;
    tensor->columns.step = tensor->rows.step;
    tensor->rows.step = sharers(role) * element;
    tensor->header.shape[0] = sizes[0];
    tensor->header.shape[1] = sizes[1];
    skip_gates(role, element, tensor);
    return QM_OK;
}

static qm_status take_mxfp4(qm_checkpoint *checkpoint, qm_tensor_name name, qm_tensor_role role,
                            qm_tensor_shape shape, qm_source_tensor *tensor) {
    const uint64_t *sizes = shape.sizes;
    const size_t length = strlen(name.text);
    if (sizes[0] % MXFP4_SIZE != 0) {
        return QM_FAIL(QM_ERR_DATA, "the rows of '%s' are not whole blocks of MXFP4", name.text);
    }
    const size_t blocks = sizes[0] / MXFP4_SIZE;
    const size_t rows = sizes[1] * sharers(role);
    qm_gguf_tensor codes = {.dims = 4, .shape = {MXFP4_SIZE / 2, blocks, rows, sizes[2]}};
    qm_gguf_tensor scales = {.dims = 3, .shape = {blocks, rows, sizes[2], 1}};
    name = with_ending(name, length, "_blocks");
    QM_TRY(take(checkpoint, name.text, true, &codes));
    name = with_ending(name, length, "_scales");
    QM_TRY(take(checkpoint, name.text, true, &scales));
    *tensor = (qm_source_tensor){
        .header = {NULL, QM_TYPE_MXFP4, .dims = 3, .shape = {sizes[0], sizes[1], sizes[2], 1},
                   .data = codes.data},
        .mapped = true,
        .rows.step = sharers(role) * sizes[0] / 2,
        .matrix_step = rows * sizes[0] / 2,
        .scales = (const uint8_t *)scales.data + (role == QM_TENSOR_EXPERT_UPS ? blocks : 0),
    };
    skip_gates(role, sizes[0] / 2, tensor);
    return QM_OK;
}

qm_status qm_stored_experts(qm_checkpoint *checkpoint, const qm_model_type *type,
                            qm_tensor_role role, qm_tensor_name name, qm_tensor_shape shape,
                            qm_source_tensor *tensor) {
    if (type->has_interleaved_experts) {
        const qm_tensor_name codes = with_ending(name, strlen(name.text), "_blocks");
        return qm_checkpoint_find(checkpoint, codes.text) != NULL
                   ? take_mxfp4(checkpoint, name, role, shape, tensor)
                   : take_transposed(checkpoint, name.text, role, shape, tensor);
    }
    const char *star = strchr(name.text, '*');
    if (star == NULL) {
        return take_stacked(checkpoint, name.text, role, shape, tensor);
    }
    const qm_tensor_name stacked = with_ending(name, (size_t)(star - name.text),
                                               sharers(role) == 2 ? "gate_up_proj" : "down_proj");
    return qm_checkpoint_find(checkpoint, stacked.text) != NULL
               ? take_stacked(checkpoint, stacked.text, role, shape, tensor)
               : take_each(checkpoint, name.text, shape, tensor);
}

qm_status qm_stored_expert_biases(qm_checkpoint *checkpoint, qm_tensor_role role,
                                  qm_tensor_name name, qm_tensor_shape shape,
                                  qm_source_tensor *tensor) {
    name = with_ending(name, strlen(name.text), "_bias");
    shape.sizes[0] *= sharers(role);
    QM_TRY(qm_stored_tensor(checkpoint, name.text, shape, tensor));
    skip_gates(role, tensor->columns.step, tensor);
    tensor->header.shape[0] /= sharers(role);
    tensor->columns.step *= sharers(role);
    return QM_OK;
}

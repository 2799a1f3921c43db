#include "translation.h"
#include "weights.h"

#include <string.h>

qm_status refuse(const char *reason) {
    return QM_FAIL(QM_ERR_UNSUPPORTED, "%s", reason);
}

qm_status check_known(const host_tensor *node, size_t sources, size_t options) {
    bool is_known = true;
    for (size_t i = sources; i < GGML_MAX_SRC; i++) {
        is_known &= node->src[i] == NULL;
    }
    for (size_t i = options; i < QM_COUNT(node->op_params); i++) {
        is_known &= node->op_params[i] == 0;
    }
    return is_known ? QM_OK : refuse("it has an input or an option that qmill does not know");
}

float float_option(const host_tensor *node, size_t index) {
    float value = 0;
    memcpy(&value, &node->op_params[index], sizeof value);
    return value;
}

qm_status describe_tensor(const host_tensor *source, qm_tensor *view) {
    *view = (qm_tensor){0};
    if (!host_type_of(source, &view->type)) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "qmill does not know the type %s",
                       ggml.type_name(source->type));
    }
    if (source->nb[0] != ggml.type_size(source->type) && source->ne[0] > 1) {
        return refuse("the elements of a row are not adjacent");
    }
    for (size_t d = 0; d < QM_MAX_DIMS; d++) {
        view->shape[d] = (uint64_t)source->ne[d];
        view->stride[d] = d == 0 ? ggml.type_size(source->type) : source->nb[d];
    }
    return QM_OK;
}

qm_status view_tensor(translation *t, const host_tensor *source, qm_tensor *view) {
    if (source->view_src != NULL) {
        unpack_weights(source);
    }
    const qm_tensor *packed = packed_weights_of(source);
    if (packed != NULL) {
        *view = *packed;
        return QM_OK;
    }
    QM_TRY(describe_tensor(source, view));
    return plan_locate(t->plan, source->data, source->buffer, view);
}

qm_status view_operands(translation *t, const host_tensor *node, size_t count, qm_tensor *in,
                        qm_tensor *out) {
    for (size_t i = 0; i < count; i++) {
        QM_TRY(view_tensor(t, node->src[i], &in[i]));
    }
    return view_tensor(t, node, out);
}

qm_status join_sequences(qm_tensor *view) {
    if (view->shape[2] == 1 && view->shape[3] > 1) {
        view->stride[2] = view->stride[3];
    } else if (view->shape[3] > 1 && view->stride[3] != view->shape[2] * view->stride[2]) {
        return refuse("the tokens of its sequences are not evenly spaced");
    }
    view->shape[2] *= view->shape[3];
    view->shape[3] = 1;
    return QM_OK;
}

bool is_contiguous_f32(const host_tensor *tensor) {
    return tensor->type == GGML_TYPE_F32 && ggml.is_contiguous(tensor);
}

bool is_computed_so_far(const translation *t, const host_tensor *tensor) {
    const host_tensor *owner = host_owner_of(tensor);
    for (int i = t->index; i >= 0; i--) {
        const host_tensor *node = ggml.graph_node(t->graph, i);
        if ((node == owner || node->view_src == owner) && !host_is_view(node)) {
            return true;
        }
    }
    return false;
}

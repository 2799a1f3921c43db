#include "model/decoder/recorder.h"

#include <string.h>

void qm_probe_clear(qm_probe *probe) {
    for (size_t i = 0; i < probe->count; i++) {
        qm_buffer_release(probe->captures[i].x.buffer);
        qm_buffer_release(probe->captures[i].chosen.buffer);
    }
    probe->count = 0;
}

static qm_tensor copy_of(qm_recorder *r, const qm_tensor *rows) {
    qm_tensor copy =
        qm_tensor_view(NULL, 0, rows->type, rows->shape[0], rows->shape[1], rows->shape[2]);
    if (r->status == QM_OK) {
        r->status = qm_buffer_create(r->model->device, copy.stride[3], &copy.buffer);
    }
    qm_record_copy(r, "capture", copy, *rows);
    return copy;
}

void qm_capture_input(qm_recorder *r, const qm_tensor *weights, const qm_tensor *x,
                      const qm_tensor *chosen) {
    qm_probe *probe = r->workspace->probe;
    if (probe->count == QM_MOST_CAPTURES) {
        r->status = qm_fail(QM_ERR_LIMIT, "a layer has over %d matrices", QM_MOST_CAPTURES);
        return;
    }
    qm_capture *capture = &probe->captures[probe->count++];
    *capture = (qm_capture){*weights};
    if (r->captured.buffer != x->buffer || r->captured.offset != x->offset ||
        memcmp(r->captured.shape, x->shape, sizeof x->shape) != 0) {
        capture->x = copy_of(r, x);
        capture->chosen = chosen ? copy_of(r, chosen) : (qm_tensor){0};
    }
    r->captured = *x;
}

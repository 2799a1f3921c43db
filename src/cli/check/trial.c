#include "cli/check/trial.h"

#include "cli/check/fill.h"
#include "cli/check/judge.h"
#include "runtime/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct variant {
    const char *name;
    check_arrangement arrangement;
    bool packed;
    bool tight;
    bool in_place;
    qm_tile tile;
} variant;

static const variant variants[] = {
    {"contiguous"},
    {"strided and unaligned, least scratch", CHECK_STRIDED, .tight = true},
    {"permuted", CHECK_PERMUTED},
    {"in place", CHECK_STRIDED, .in_place = true},
    {"packed", .packed = true},
    {"packed, least scratch", .packed = true, .tight = true},
    {"packed, smallest tiles", .packed = true, .tile = {1, 1, 1}},
    {"odd tiles", .tile = {.rows = 33, .tokens = 7, .depth = 257}},
};

/* A case's operands, contiguous and in host memory. */
typedef struct trial {
    const check_case *c;
    qm_op_desc desc;
    qm_bound_op op; /* its output is what the device's starts as */
    size_t out_bytes;
    uint8_t *output;

    const char *judged_kernel; /* whose output passed last */
    uint8_t *judged_output;
} trial;

static bool takes_weights(qm_op_kind kind) {
    return qm_op_is_matmul(kind) || kind == QM_OP_GET_ROWS;
}

static bool applies(const variant *v, const check_case *c) {
    const qm_op_kind kind = c->op.kind;
    if (v->tile.rows != 0) {
        return qm_op_is_matmul(kind);
    }
    if (v->packed) {
        return takes_weights(kind);
    }
    if (v->in_place) {
        return c->in_place;
    }
    return kind != QM_OP_TASK || v->arrangement == CHECK_CONTIGUOUS; /* a task sees no strides */
}

static qm_operand describe(const check_operand *operand) {
    const qm_tensor view = check_view(operand);
    return qm_operand_of(&view);
}

static qm_status make_operands(trial *t, uint64_t seed) {
    const qm_op *op = &t->c->op;
    t->desc = (qm_op_desc){
        .kind = op->kind == QM_OP_TASK ? QM_OP_COPY : op->kind, /* the sweep's task copies */
        .rope_style = op->rope_style,
        .epsilon = op->epsilon,
        .scale = op->scale != 0 ? op->scale : 1,
        .out = describe(&t->c->out),
    };
    t->op.desc = &t->desc;
    for (size_t i = 0; i < QM_OP_INPUTS && t->c->in[i].present; i++) {
        t->desc.in[i] = describe(&t->c->in[i]);
        uint8_t *data = malloc(qm_operand_span(&t->desc.in[i]) + 1);
        t->op.in[i] = data;
        QM_TRY(data ? check_fill(&t->c->in[i], &seed, data) : qm_out_of_memory());
    }
    t->out_bytes = qm_operand_span(&t->desc.out);
    t->op.out = malloc(t->out_bytes + 1);
    t->output = malloc(t->out_bytes + 1);
    t->judged_output = malloc(t->out_bytes + 1);
    if (t->op.out == NULL || t->output == NULL || t->judged_output == NULL) {
        return qm_out_of_memory();
    }
    memset(t->op.out, CHECK_POISON, t->out_bytes);
    return QM_OK;
}

static void free_operands(trial *t) {
    for (size_t i = 0; i < QM_OP_INPUTS; i++) {
        free((void *)t->op.in[i]);
    }
    free(t->op.out);
    free(t->output);
    free(t->judged_output);
}

static qm_status place_inputs(check_rig *rig, qm_device *device, const trial *t, const variant *v,
                              qm_op *op) {
    for (size_t i = 0; i < QM_OP_INPUTS && t->c->in[i].present; i++) {
        const qm_tensor view = check_view(&t->c->in[i]);
        const bool weights = i == 0 && takes_weights(op->kind);
        const check_arrangement arrangement =
            weights && v->arrangement == CHECK_STRIDED ? CHECK_UNALIGNED : v->arrangement;
        check_slot *slot = &rig->in[i];
        if (weights && v->packed) {
            QM_TRY(check_slot_load_weights(slot, device, &view, t->op.in[i]));
        } else {
            QM_TRY(check_slot_place(slot, device, &view, t->op.in[i], arrangement, CHECK_NAN_BYTE));
        }
        op->in[i] = &slot->tensor;
    }
    return QM_OK;
}

static qm_status find_planned_kernel(qm_device *device, const qm_op *op, qm_kernel **kernel) {
    qm_plan plan = {.size = sizeof plan};
    QM_TRY(qm_op_explain(device, op, &plan));
    for (size_t i = device->table.starts[op->kind]; i < device->table.count; i++) {
        if (strcmp(device->table.rows[i].name, plan.kernel) == 0) {
            *kernel = &device->table.rows[i];
            return QM_OK;
        }
    }
    return QM_FAIL(QM_ERR_DEVICE, "the plan names %s, which is not in the table", plan.kernel);
}

static qm_status judge(trial *t, const qm_kernel *kernel) {
    if (t->judged_kernel != NULL && strcmp(t->judged_kernel, kernel->name) == 0) {
        if (memcmp(t->output, t->judged_output, t->out_bytes) == 0) {
            return QM_OK;
        }
        QM_TRY(check_each_output(&t->op, &kernel->activations, t->output));
        return kernel->bits_vary ? QM_OK
                                 : QM_FAIL(QM_ERR_DEVICE,
                                           "within the tolerance, but not the same bits as before");
    }
    QM_TRY(check_each_output(&t->op, &kernel->activations, t->output));
    QM_TRY(t->c->pooled ? check_pooled_error(&t->op, t->output) : QM_OK);
    t->judged_kernel = kernel->name;
    memcpy(t->judged_output, t->output, t->out_bytes);
    return QM_OK;
}

static qm_status expect_refusal(qm_status status) {
    if (status == QM_OK) {
        return QM_FAIL(QM_ERR_DEVICE, "an index out of range was accepted");
    }
    return status == QM_ERR_ARGUMENT ? QM_OK : status;
}

static qm_status run_variant(check_rig *rig, trial *t, const variant *v, check_activity *activity) {
    qm_device *device = v->tight ? rig->tight : rig->roomy;
    qm_op op = t->c->op;
    op.size = sizeof op;
    op.tile = v->tile.rows != 0 ? v->tile : op.tile;
    QM_TRY(place_inputs(rig, device, t, v, &op));
    check_slot *out = v->in_place ? &rig->in[0] : &rig->out;
    if (!v->in_place) {
        const qm_tensor view = check_view(&t->c->out);
        QM_TRY(check_slot_place(out, device, &view, t->op.out, v->arrangement, CHECK_POISON));
    }
    op.out = &out->tensor;

    qm_kernel *kernel = NULL;
    QM_TRY(find_planned_kernel(device, &op, &kernel));
    memcpy(activity->kernel, kernel->name, sizeof activity->kernel);
    const uint64_t launches = atomic_load(&kernel->launches);
    const qm_status status = qm_op_run(device, &op);
    if (t->c->must_fail) {
        return expect_refusal(status);
    }
    QM_TRY(status);
    if (t->out_bytes > 0) {
        if (atomic_load(&kernel->launches) != launches + 1) {
            return QM_FAIL(QM_ERR_DEVICE, "the planned kernel's launch counter did not move");
        }
        rig->row_entered |= strcmp(kernel->name, rig->row_name) == 0;
    }
    QM_TRY(check_slot_collect(out, t->output));
    return judge(t, kernel);
}

static const variant *variant_named(const char *name) {
    for (size_t v = 0; name != NULL && v < QM_COUNT(variants); v++) {
        if (strcmp(variants[v].name, name) == 0) {
            return &variants[v];
        }
    }
    return NULL;
}

qm_status check_run_case(check_rig *rig, const check_case *c, uint64_t seed,
                         check_activity *activity) {
    const variant *only = variant_named(rig->only_variant);
    only = only && applies(only, c) ? only : NULL;
    trial t = {.c = c};
    qm_status status = make_operands(&t, seed);
    for (size_t v = 0; status == QM_OK && v < QM_COUNT(variants); v++) {
        if (only ? only == &variants[v] : applies(&variants[v], c)) {
            snprintf(activity->variant, sizeof activity->variant, "%s", variants[v].name);
            status = run_variant(rig, &t, &variants[v], activity);
        }
        check_slot_clear(&rig->out);
        for (size_t i = 0; i < QM_OP_INPUTS; i++) {
            check_slot_clear(&rig->in[i]);
        }
    }
    free_operands(&t);
    return status;
}

void check_rig_free(check_rig *rig) {
    check_slot_free(&rig->out);
    for (size_t i = 0; i < QM_OP_INPUTS; i++) {
        check_slot_free(&rig->in[i]);
    }
    qm_device_close(rig->roomy);
    qm_device_close(rig->tight);
}

#include "cli/check/trial.h"

#include "op/check/instance.h"
#include "op/check/judge.h"
#include "runtime/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const double tolerance = 1e-4;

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

typedef struct trial {
    const qm_case *c;
    qm_case_instance instance;

    const char *judged_kernel; /* whose results passed last */
    uint8_t *judged[QM_OP_OPERANDS];
} trial;

static bool applies(const variant *v, const qm_case *c) {
    const qm_op_kind kind = c->op.kind;
    if (v->tile.rows != 0) {
        return qm_op_is_matmul(kind);
    }
    if (v->packed) {
        return qm_op_takes_weights(qm_op_defs[kind]);
    }
    if (v->tight && kind == QM_OP_ATTENTION) { /* single slots need room to gather a chunk */
        return !c->in[QM_ATTENTION_PAGES].present || c->in[QM_ATTENTION_KEYS].shape[1] > 1;
    }
    if (v->in_place) {
        return qm_op_defs[kind]->in_place;
    }
    return kind != QM_OP_TASK || v->arrangement == CHECK_CONTIGUOUS; /* a task sees no strides */
}

static size_t bytes_of(const trial *t, size_t operand) {
    return qm_operand_span(&t->instance.desc.operands[operand]);
}

static qm_status begin_trial(trial *t, uint64_t seed) {
    qm_case judged_as = *t->c;
    if (judged_as.op.kind == QM_OP_TASK) {
        judged_as.op.kind = QM_OP_COPY;
    }
    QM_TRY(qm_case_instantiate(&judged_as, seed, &t->instance));
    for (size_t i = 0; i < QM_OP_OPERANDS; i++) {
        if (t->instance.results[i] != NULL && (t->judged[i] = malloc(bytes_of(t, i) + 1)) == NULL) {
            return qm_out_of_memory();
        }
    }
    return QM_OK;
}

static void end_trial(trial *t) {
    qm_case_instance_free(&t->instance);
    for (size_t i = 0; i < QM_OP_OPERANDS; i++) {
        free(t->judged[i]);
    }
}

static check_slot *slot_of(check_rig *rig, const variant *v, size_t operand) {
    return &rig->slots[v->in_place && operand == QM_OUT ? QM_FIRST_INPUT : operand];
}

static qm_status place(check_slot *slot, qm_device *device, const trial *t, const variant *v,
                       size_t operand) {
    const qm_tensor view = qm_case_view(&t->c->operands[operand]);
    const uint8_t *data = t->instance.op.operands[operand];
    const bool weights = qm_op_defs[t->c->op.kind]->operands[operand].type == QM_WEIGHT_TYPES;
    if (weights && v->packed) {
        return check_slot_load_weights(slot, device, &view, data);
    }
    const bool unaligned = weights && v->arrangement == CHECK_STRIDED;
    return check_slot_place(slot, device, &view, data, unaligned ? CHECK_UNALIGNED : v->arrangement,
                            operand == QM_OUT ? QM_CASE_POISON : CHECK_NAN_BYTE);
}

static qm_status place_operands(check_rig *rig, qm_device *device, const trial *t, const variant *v,
                                qm_op *op) {
    for (size_t i = 0; i < QM_OP_INPUTS; i++) {
        if (t->c->in[i].present) {
            QM_TRY(place(&rig->slots[i], device, t, v, i));
            op->in[i] = &rig->slots[i].tensor;
        }
    }
    op->out = &slot_of(rig, v, QM_OUT)->tensor;
    return v->in_place ? QM_OK : place(&rig->slots[QM_OUT], device, t, v, QM_OUT);
}

static qm_status find_planned_kernel(qm_device *device, const qm_op *op, qm_kernel **kernel) {
    qm_plan plan = {.size = sizeof plan};
    QM_TRY(qm_op_explain(device, op, &plan));
    for (size_t i = device->table.starts[op->kind]; i < device->table.count; i++) {
        if (strcmp(device->table.entries[i].name, plan.kernel) == 0) {
            *kernel = &device->table.entries[i];
            return QM_OK;
        }
    }
    return QM_FAIL(QM_ERR_DEVICE, "the plan names %s, which is not in the table", plan.kernel);
}

static qm_status judge(trial *t, const qm_kernel *kernel, size_t operand) {
    const qm_bound_op *op = &t->instance.op;
    const uint8_t *result = t->instance.results[operand];
    const bool seen_before =
        t->judged_kernel != NULL && strcmp(t->judged_kernel, kernel->name) == 0;
    if (seen_before && memcmp(result, t->judged[operand], bytes_of(t, operand)) == 0) {
        return QM_OK;
    }
    QM_TRY(
        qm_judge_elements(op, &kernel->activations, operand, result, tolerance + kernel->roundoff));
    if (seen_before) {
        return kernel->bits_vary ? QM_OK
                                 : QM_FAIL(QM_ERR_DEVICE,
                                           "within the tolerance, but not the same bits as before");
    }
    memcpy(t->judged[operand], result, bytes_of(t, operand));
    return t->c->pooled ? qm_judge_pooled_error(op, result) : QM_OK;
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
    QM_TRY(place_operands(rig, device, t, v, &op));

    qm_kernel *kernel = NULL;
    QM_TRY(find_planned_kernel(device, &op, &kernel));
    memcpy(activity->kernel, kernel->name, sizeof activity->kernel);
    const uint64_t launches = atomic_load(&kernel->launches);
    const qm_status status = qm_op_run(device, &op);
    if (t->c->must_fail) {
        return expect_refusal(status);
    }
    QM_TRY(status);
    if (bytes_of(t, QM_OUT) > 0) {
        if (atomic_load(&kernel->launches) != launches + 1) {
            return QM_FAIL(QM_ERR_DEVICE, "the planned kernel's launch counter did not move");
        }
        rig->entry_entered |= strcmp(kernel->name, rig->entry_name) == 0;
    }
    for (size_t i = 0; i < QM_OP_OPERANDS; i++) {
        if (t->instance.results[i] != NULL) {
            QM_TRY(check_slot_collect(slot_of(rig, v, i), t->instance.results[i]));
            QM_TRY(judge(t, kernel, i));
        }
    }
    t->judged_kernel = kernel->name;
    return QM_OK;
}

static const variant *variant_named(const char *name) {
    for (size_t v = 0; name != NULL && v < QM_COUNT(variants); v++) {
        if (strcmp(variants[v].name, name) == 0) {
            return &variants[v];
        }
    }
    return NULL;
}

qm_status check_run_case(check_rig *rig, const qm_case *c, uint64_t seed,
                         check_activity *activity) {
    const variant *only = variant_named(rig->only_variant);
    only = only && applies(only, c) ? only : NULL;
    trial t = {.c = c};
    qm_status status = begin_trial(&t, seed);
    for (size_t v = 0; status == QM_OK && v < QM_COUNT(variants); v++) {
        if (only ? only == &variants[v] : applies(&variants[v], c)) {
            snprintf(activity->variant, sizeof activity->variant, "%s", variants[v].name);
            status = run_variant(rig, &t, &variants[v], activity);
        }
        for (size_t i = 0; i < QM_OP_OPERANDS; i++) {
            check_slot_clear(&rig->slots[i]);
        }
    }
    end_trial(&t);
    return status;
}

void check_rig_free(check_rig *rig) {
    for (size_t i = 0; i < QM_OP_OPERANDS; i++) {
        check_slot_free(&rig->slots[i]);
    }
    qm_device_close(rig->roomy);
    qm_device_close(rig->tight);
}

/* Before its first use on a device, a kernel must agree with the reference on the small cases of
 * its op's definition. */
#include "backend/gpu/launches.h"
#include "op/check/instance.h"
#include "op/check/judge.h"
#include "op/def.h"
#include "runtime/kept_error.h"

/* Wider than the sweep's, for a device whose division rounds an activation the other way. */
static const double tolerance = 1e-3;

typedef struct trial {
    qm_gpu *gpu;
    const qm_step *step; /* whose kernel is on trial */
    qm_case_instance instance;
    qm_buffer buffers[QM_OP_OPERANDS];
} trial;

/* The weights are packed if the step's own are. */
static qm_status upload(trial *t) {
    for (size_t i = 0; i < QM_OP_OPERANDS; i++) {
        const qm_operand *operand = &t->instance.desc.operands[i];
        if (operand->present) {
            const uint32_t flags = t->step->op.operands[i].lanes != 0 ? 0 : QM_WEIGHTS_IN_PLACE;
            qm_buffer buffer = {.device = t->gpu->device};
            QM_TRY(qm_gpu_load_weights(&buffer, operand, t->instance.op.operands[i], flags));
            t->buffers[i] = buffer;
        }
    }
    return QM_OK;
}

/* The case runs on a copy of the kernel whose programs are all the one on trial. */
static qm_status launch(trial *t) {
    const qm_gpu_recipe *recipe = qm_gpu_recipe_of(t->step);
    const qm_gpu_kernel on_trial = {.recipes = {*recipe, *recipe}};
    qm_kernel entry = {.code = &on_trial};
    qm_step step = {.op = t->instance.desc, .kernel = &entry};
    qm_buffer *buffers[QM_OP_OPERANDS];
    for (size_t i = 0; i < QM_OP_OPERANDS; i++) {
        buffers[i] = &t->buffers[i];
        step.op.operands[i].lanes = t->buffers[i].packed.lanes;
    }
    qm_gpu *gpu = t->gpu;
    step.tiling = qm_gpu_schedule.cut(&step.op, &on_trial, &gpu->device->limits);
    QM_TRY(qm_gpu_lock_side(gpu));
    const qm_gpu_target target = {gpu, &gpu->side, gpu->side.queue};
    const qm_status status = qm_gpu_launch_step(&target, &step, NULL, buffers, 1, NULL);
    qm_gpu_unlock_side(gpu);
    return status;
}

/* The read comes after the launches, on the same queue. */
static qm_status judge(trial *t, size_t operand) {
    uint8_t *result = t->instance.results[operand];
    const size_t bytes = qm_operand_span(&t->instance.desc.operands[operand]);
    QM_TRY(qm_gpu_read(&t->buffers[operand], 0, result, bytes));
    const qm_kernel *kernel = t->step->kernel;
    return qm_judge_elements(&t->instance.op, &kernel->activations, operand, result,
                             tolerance + kernel->roundoff);
}

/* The program for any layout takes every case, and the other only those in its own. */
static bool suits_program(const trial *t) {
    qm_step step = {.op = t->instance.desc, .kernel = t->step->kernel};
    step.op.in[QM_FIRST_INPUT].lanes = t->step->op.in[QM_FIRST_INPUT].lanes;
    if (step.kernel->declines != NULL) {
        return step.kernel->declines(&step.op, step.kernel->code) == NULL;
    }
    return qm_gpu_layout_of(t->step) == QM_GPU_ANY_LAYOUT ||
           qm_gpu_layout_of(&step) == QM_GPU_BEST_LAYOUT;
}

static qm_status run_trial(trial *t, const qm_case *c) {
    QM_TRY(qm_case_instantiate(c, 1, &t->instance));
    if (!suits_program(t)) {
        return QM_OK;
    }
    QM_TRY(upload(t));
    QM_TRY(launch(t));
    for (size_t i = 0; i < QM_OP_OPERANDS; i++) {
        QM_TRY(t->instance.results[i] ? judge(t, i) : QM_OK);
    }
    return QM_OK;
}

static qm_status try_case(qm_gpu *gpu, const qm_step *step, const qm_case *c) {
    trial t = {.gpu = gpu, .step = step};
    const qm_status status = run_trial(&t, c);
    for (size_t i = 0; i < QM_OP_OPERANDS; i++) {
        if (t.buffers[i].device != NULL) {
            qm_gpu_release(&t.buffers[i]);
        }
    }
    qm_case_instance_free(&t.instance);
    return status;
}

/* The sizes reach into a second tile, and are deep enough for a product to be split. */
static qm_status try_kernel(qm_gpu *gpu, const qm_step *step) {
    const qm_op_def *def = qm_op_def_of(&step->op);
    qm_case_size size = def->self_test_size;
    size.slices = qm_max(size.slices, step->tiling.tile.tokens + 1);
    if (qm_op_takes_weights(def)) {
        size.weight_type = step->op.in[QM_FIRST_INPUT].type;
        size.length = qm_round_up(size.length, qm_type_block_size(size.weight_type));
    }
    const qm_gpu_recipe *recipe = qm_gpu_recipe_of(step);
    if (qm_gpu_is_tiled_product(recipe)) {
        size.rows = recipe->shape.rows + 3;
        size.length = (size_t)4 * step->tiling.tile.depth;
    } else if (recipe->body == QM_GPU_TILED_ATTENTION) {
        size.length = (size_t)recipe->shape.step_pieces * QM_GPU_PIECE;
        size.slices = recipe->shape.tokens / 2;
    }
    qm_case cases[QM_MOST_CASES];
    const size_t count = def->cases(size, cases);
    for (qm_case *c = cases; c < cases + count; c++) {
        c->op.kind = (qm_op_kind)step->op.kind;
        QM_TRY(try_case(gpu, step, c));
    }
    return QM_OK;
}

/* A device that is lost, or full, says nothing about a kernel. */
static bool is_to_blame(qm_gpu *gpu, qm_status failure) {
    qm_kept_error reason;
    qm_error_keep(&reason);
    qm_buffer probe = {.device = gpu->device};
    const bool is_sound = failure != QM_ERR_MEMORY && qm_gpu_allocate(&probe, 1) == QM_OK;
    if (is_sound) {
        qm_gpu_release(&probe);
    }
    qm_error_restore(&reason);
    return is_sound;
}

static void disable(const qm_gpu *gpu, qm_kernel *entry) {
    if (atomic_exchange(&entry->unusable, "it failed its check on this device") == NULL) {
        qm_gpu_warn(gpu, "%s is disabled, as it fails its check on %s", entry->name,
                    gpu->properties.description);
    }
}

static atomic_bool *tested_flag(const qm_step *step) {
    return &((qm_gpu_kernel *)step->kernel->code)->tested[qm_gpu_layout_of(step)];
}

bool qm_gpu_is_tested(const qm_step *step) {
    return atomic_load(tested_flag(step)) && step->kernel->unusable == NULL;
}

qm_status qm_gpu_plan_later_entry(qm_gpu *gpu, qm_step *step) {
    const qm_device *device = gpu->device;
    qm_table later = device->table;
    later.starts[step->op.kind] =
        (size_t)(step->kernel - later.entries) + (step->kernel->unusable == NULL);
    QM_TRY(qm_plan_step(&later, &device->limits, step, NULL));
    if (step->kernel->slow && device->options.strict) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "only the slow kernel %s is left (strict mode)",
                       step->kernel->name);
    }
    return QM_OK;
}

qm_status qm_gpu_self_test(qm_gpu *gpu, qm_step *step) {
    while (!qm_gpu_is_tested(step)) {
        if (step->kernel->unusable != NULL) {
            QM_TRY(qm_gpu_plan_later_entry(gpu, step));
            continue;
        }
        const qm_status status = try_kernel(gpu, step);
        if (status == QM_OK) {
            atomic_store(tested_flag(step), true);
        } else if (is_to_blame(gpu, status)) {
            disable(gpu, step->kernel);
        } else {
            return status;
        }
    }
    return QM_OK;
}

#include "backend/gpu/launches.h"

#include "op/packing.h"
#include "plan/fusion.h"

enum { MOST_STAGES = 4, PIECE_SCALE_BYTES = 16 };

_Static_assert((int)QM_GPU_INPUTS == QM_OP_INPUTS, "a kernel gets every input of its op");
_Static_assert((int)QM_GPU_F32 == QM_TYPE_F32 && (int)QM_GPU_F16 == QM_TYPE_F16 &&
                   (int)QM_GPU_Q8_0 == QM_TYPE_Q8_0 && (int)QM_GPU_PAGE_SIZE == QM_PAGE_SIZE,
               "the kernels know a cache as the host does");
_Static_assert((int)QM_GPU_SILU == QM_ACTIVATION_SILU &&
                   (int)QM_GPU_GPT_OSS == QM_ACTIVATION_GPT_OSS,
               "the kernels number the activations as the host does");

typedef struct stage {
    qm_gpu_recipe recipe;
    size_t groups;
} stage;

/* The launches of one op. They all get the same arguments. */
typedef struct job {
    const qm_gpu *gpu;
    const qm_op_desc *op;
    const qm_tiling *tiling;
    const qm_step *next; /* the step that this one is fused with, or NULL */
    qm_gpu_launch launch;
    size_t workspace_bytes;
    size_t stage_count;
    stage stages[MOST_STAGES];
} job;

/* The op that comes next, if the two are fused in this way. */
static const qm_op_desc *next_by(const job *j, qm_fusion fusion) {
    return j->next != NULL && j->next->tiling.fusion == fusion ? &j->next->op : NULL;
}

static void add_stage(job *j, const qm_gpu_recipe *recipe, size_t groups) {
    if (groups > 0) {
        j->stages[j->stage_count++] = (stage){*recipe, groups};
    }
}

/* A launch with a thread for each item. */
static void add_helper(job *j, qm_gpu_body body, size_t items) {
    const qm_gpu_recipe recipe = qm_gpu_recipe_for(body, j->gpu->arch);
    add_stage(j, &recipe, qm_div_up(items, recipe.shape.threads));
}

/* Puts the quantized activations at the start of the workspace, and returns their pieces. */
static size_t place_activations(job *j, const qm_operand *x) {
    qm_gpu_arguments *arguments = &j->launch.arguments;
    arguments->pieces = (uint32_t)qm_round_up(x->shape[0] / QM_GPU_PIECE, QM_GPU_PADDING);
    arguments->aligned = qm_operand_is_aligned(x, 16);
    const size_t pieces = arguments->pieces * qm_operand_rows(x);
    arguments->scales_at = pieces * QM_GPU_PIECE;
    j->workspace_bytes = pieces * (QM_GPU_PIECE + PIECE_SCALE_BYTES);
    return pieces;
}

/* Likewise as halves, with a scale for each row. */
static void place_halves(job *j, const qm_operand *x) {
    qm_gpu_arguments *arguments = &j->launch.arguments;
    const size_t rows = qm_operand_rows(x);
    arguments->pieces = (uint32_t)qm_round_up(qm_div_up(x->shape[0], QM_GPU_PIECE), QM_GPU_PADDING);
    arguments->scales_at = rows * arguments->pieces * sizeof(uint16_t[QM_GPU_PIECE]);
    j->workspace_bytes = arguments->scales_at + rows * sizeof(float);
}

static void plan_rounding(job *j, const qm_gpu_recipe *product, bool already_done) {
    const qm_operand *x = &j->op->in[QM_MATMUL_X];
    const qm_gpu_recipe rounding = qm_gpu_recipe_for(qm_gpu_rounding_of(product), j->gpu->arch);
    size_t groups = qm_operand_rows(x);
    if (qm_gpu_is_integer_product(product)) {
        groups = qm_div_up(place_activations(j, x), rounding.shape.threads);
    } else {
        place_halves(j, x);
    }
    add_stage(j, &rounding, already_done ? 0 : groups);
}

static void plan_grouping(job *j, bool already_done) {
    qm_gpu_arguments *arguments = &j->launch.arguments;
    const size_t experts = j->op->in[QM_MATMUL_WEIGHTS].shape[2];
    const size_t words = (size_t)arguments->batches * (2 + arguments->batch_tokens) + experts + 1;
    arguments->batches_at = j->workspace_bytes;
    j->workspace_bytes += sizeof(uint32_t) * words;
    if (!already_done) {
        add_helper(j, QM_GPU_GROUP_BY_EXPERT, 1);
    }
}

/* Each split leaves a record of that many floats for each row of the output, to be joined. */
static void plan_joining(job *j, qm_gpu_body joiner, size_t record_floats) {
    const qm_operand *out = &j->op->out;
    if (j->tiling->stages > 1) {
        j->launch.arguments.records_at = j->workspace_bytes;
        j->workspace_bytes +=
            sizeof(float) * qm_operand_rows(out) * j->tiling->stages * record_floats;
        add_helper(j, joiner, qm_operand_elements(out));
    }
}

static void plan_product(job *j, const qm_gpu_recipe *recipe) {
    const bool shares_input = j->tiling->fusion == QM_FUSION_SHARED_INPUT;
    const qm_gpu_shape *shape = &recipe->shape;
    const size_t rows = j->op->out.shape[0];
    const size_t batches = qm_gpu_count_batches(j->op, shape->tokens);
    qm_gpu_arguments *arguments = &j->launch.arguments;
    arguments->has_experts = j->op->kind == QM_OP_MATMUL_ID;
    arguments->batches = (uint32_t)batches;
    arguments->batch_tokens = shape->tokens;
    arguments->overlaps = shares_input;
    arguments->holds_next = true; /* the next launch may be a product that shares this input */
    if (qm_gpu_rounding_of(recipe) != QM_GPU_BODIES) {
        plan_rounding(j, recipe, shares_input || j->tiling->fusion == QM_FUSION_QUANTIZE_EPILOGUE);
    }
    if (arguments->has_experts && shape->tokens > 1) {
        plan_grouping(j, shares_input);
    }
    add_stage(j, recipe, batches * qm_div_up(rows, shape->rows) * j->tiling->stages);
    plan_joining(j, QM_GPU_ADD_SPLITS, rows);
}

static void plan_attention(job *j, const qm_gpu_recipe *recipe) {
    const qm_operand *out = &j->op->out;
    const size_t kv_heads = j->op->in[QM_ATTENTION_KEYS].shape[2];
    const size_t batches = qm_gpu_count_batches(j->op, recipe->shape.tokens);
    j->launch.arguments.batches = (uint32_t)batches;
    add_stage(j, recipe, batches * kv_heads * j->tiling->stages);
    plan_joining(j, QM_GPU_MERGE_ATTENTION, out->shape[0] + 2);
}

static size_t plan_copy(job *j) {
    qm_gpu_arguments *arguments = &j->launch.arguments;
    arguments->aligned =
        qm_gpu_is_whole_quads(&j->op->out) && qm_gpu_is_whole_quads(&j->op->in[QM_COPY_X]);
    const size_t length = qm_operand_row_bytes(&j->op->out) / (arguments->aligned ? 16 : 1);
    arguments->out.shape[0] = (uint32_t)length;
    return length <= UINT32_MAX ? length * qm_operand_rows(&j->op->out) : SIZE_MAX;
}

/* The threads of an op that takes one launch. */
static size_t count_threads(job *j, const qm_gpu_recipe *recipe) {
    const qm_op_desc *op = j->op;
    const size_t elements = qm_operand_elements(&op->out);
    switch (op->kind) {
    case QM_OP_GET_ROWS:
        return qm_type_block_size(op->in[QM_GET_ROWS_TABLE].type) > 1 ? elements / QM_GPU_PIECE
                                                                      : elements;
    case QM_OP_SET_ROWS:
        return qm_operand_elements(&op->in[QM_SET_ROWS_X]) / qm_type_block_size(op->out.type);
    case QM_OP_ROUTE:
        return qm_operand_elements(&op->in[QM_ROUTE_LOGITS]);
    case QM_OP_RMS_NORM:
        return qm_operand_rows(&op->out) * recipe->shape.threads;
    case QM_OP_ROPE:
        return elements - op->in[QM_ROPE_FREQUENCIES].shape[0] * qm_operand_rows(&op->out);
    case QM_OP_CONVOLVE:
        return op->out.shape[0];
    case QM_OP_DELTA_RULE:
        return op->out.shape[0] * op->out.shape[1];
    case QM_OP_COPY:
        return plan_copy(j);
    default:
        return elements;
    }
}

static qm_gpu_operand describe(const qm_operand *operand) {
    qm_gpu_operand described = {.offset = operand->offset, .type = operand->type, .present = true};
    for (size_t d = 0; d < QM_MAX_DIMS; d++) {
        described.shape[d] = (uint32_t)operand->shape[d];
        described.stride[d] = operand->stride[d];
    }
    if (operand->lanes != 0) {
        const qm_packing layout = qm_packing_of(operand);
        described.stride[1] = layout.panel_bytes;
        described.stride[2] = layout.matrix_bytes;
        described.stride[3] = layout.matrix_bytes * operand->shape[2];
    }
    return described;
}

static void bind_input(job *j, size_t i, const qm_operand *operand, qm_buffer *const *buffers) {
    j->launch.memory[QM_GPU_IN + i] = buffers[operand->buffer]->owner;
    j->launch.arguments.in[i] = describe(operand);
}

static void bind(job *j, qm_buffer *const *buffers, uint32_t number) {
    const qm_op_desc *op = j->op;
    const qm_op_desc *add = next_by(j, QM_FUSION_ADD_EPILOGUE);
    j->launch.memory[QM_GPU_OUT] = buffers[op->out.buffer]->owner;
    j->launch.arguments = (qm_gpu_arguments){
        .out = describe(&op->out),
        .scale = op->scale,
        .epsilon = op->epsilon,
        .soft_cap = op->soft_cap,
        .activation = op->activation,
        .step = number,
        .lanes = (uint32_t)qm_max(1, op->in[QM_FIRST_INPUT].lanes),
        .splits = j->tiling->stages,
        .rope_halves = op->rope_style == QM_ROPE_HALVES,
        .adds = add != NULL,
        .overlaps = j->tiling->fusion == QM_FUSION_CONCURRENT,
        .holds_next = next_by(j, QM_FUSION_CONCURRENT) != NULL,
    };
    for (size_t i = 0; i < QM_OP_INPUTS; i++) {
        if (op->in[i].present) {
            bind_input(j, i, &op->in[i], buffers);
        }
    }
    if (add != NULL) {
        bind_input(j, QM_GPU_ADDEND, qm_fusion_addend(op, add), buffers);
        bind_input(j, QM_GPU_SUM, &add->out, buffers);
    }
}

static void plan(job *j, const qm_step *step) {
    const qm_gpu_recipe *recipe = qm_gpu_recipe_of(step);
    const qm_op_desc *product = next_by(j, QM_FUSION_QUANTIZE_EPILOGUE);
    const size_t pieces = product ? place_activations(j, &product->in[QM_MATMUL_X]) : 0;
    if (qm_op_is_matmul(j->op->kind)) {
        plan_product(j, recipe);
    } else if (j->op->kind == QM_OP_ATTENTION) {
        plan_attention(j, recipe);
    } else {
        add_stage(j, recipe, qm_div_up(count_threads(j, recipe), recipe->shape.threads));
    }
    if (pieces > 0 && j->stage_count > 0) {
        j->launch.arguments.own_pieces = (uint32_t)(pieces / j->stages[j->stage_count - 1].groups);
    }
}

/* Some drivers count a launch's threads in 32 bits, and the kernels count rows so. */
static qm_status check_size(const job *j) {
    bool fits = qm_operand_rows(&j->op->out) <= INT32_MAX;
    for (size_t i = 0; i < j->stage_count; i++) {
        fits &= j->stages[i].groups <= UINT32_MAX / qm_max(2, j->stages[i].recipe.shape.threads);
    }
    return fits ? QM_OK : QM_FAIL(QM_ERR_LIMIT, "it needs over 2^32 threads: cut it into parts");
}

static qm_status launch_stage(const qm_gpu_target *target, const stage *s, qm_gpu_launch *launch,
                              void *done) {
    qm_gpu *gpu = target->gpu;
    const qm_gpu_channel *channel = target->channel;
    QM_TRY(qm_gpu_function(gpu, &s->recipe, &launch->function));
    launch->groups = (uint32_t)s->groups;
    launch->threads = s->recipe.shape.threads;
    launch->local_bytes = (uint32_t)qm_gpu_local_bytes(&s->recipe);
    launch->starts_early = target->starts_early;
    launch->memory[QM_GPU_FAULTS] = channel->faults;
    return gpu->driver->launch(gpu->context, target->queue, launch, done);
}

qm_status qm_gpu_launch_step(const qm_gpu_target *target, const qm_step *step, const qm_step *next,
                             qm_buffer *const *buffers, uint32_t number, void *done) {
    qm_gpu *gpu = target->gpu;
    qm_gpu_channel *channel = target->channel;
    job j = {.gpu = gpu, .op = &step->op, .tiling = &step->tiling, .next = next};
    if (step->tiling.fusion != QM_FUSION_ADD_EPILOGUE && qm_operand_elements(&step->op.out) > 0) {
        bind(&j, buffers, number);
        plan(&j, step);
        QM_TRY(check_size(&j));
    }
    if (j.workspace_bytes > 0) {
        QM_TRY(qm_gpu_channel_reserve(gpu, channel, j.workspace_bytes));
        j.launch.memory[QM_GPU_WORKSPACE] = channel->workspaces[channel->workspace_count - 1];
    }
    for (size_t i = 0; i < j.stage_count; i++) {
        QM_TRY(launch_stage(target, &j.stages[i], &j.launch, i + 1 == j.stage_count ? done : NULL));
    }
    return j.stage_count == 0 && done != NULL
               ? gpu->driver->mark(gpu->context, target->queue, NULL, done)
               : QM_OK;
}

qm_status qm_gpu_file_fault(const qm_gpu_target *target, uint32_t slot, void *done) {
    const stage filing = {qm_gpu_recipe_for(QM_GPU_FILE_FAULT, target->gpu->arch), 1};
    return launch_stage(target, &filing, &(qm_gpu_launch){.arguments.slot = slot}, done);
}

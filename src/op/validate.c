#include "op/validate.h"

#include "op/packing.h"

/* Pseudo-types in signatures. */
enum { WEIGHTS = 1000, ANY_TYPE };

typedef struct parameter {
    const char *name; /* NULL: the op has no such operand */
    qm_type type;
    /* One letter for each dimension: equal letters are equal extents, and the rest are 1. */
    const char *shape;
} parameter;

typedef struct signature {
    parameter out;
    parameter in[QM_OP_INPUTS];
    bool in_place;
} signature;

enum { F32 = QM_TYPE_F32, F16 = QM_TYPE_F16, I32 = QM_TYPE_I32 };

static const signature signatures[QM_OP_TASK] = {
    [QM_OP_MATMUL] = {{"out", F32, "MNCD"}, {{"weights", WEIGHTS, "KMAB"}, {"x", F32, "KNCD"}}},
    [QM_OP_MATMUL_ID] = {{"out", F32, "MUT"},
                         {{"experts", WEIGHTS, "KMX"}, {"x", F32, "KBT"}, {"ids", I32, "UT"}}},
    [QM_OP_GET_ROWS] = {{"out", F32, "KT"}, {{"table", WEIGHTS, "KR"}, {"ids", I32, "T"}}},
    [QM_OP_SET_ROWS] = {{"out", F16, "KPH"}, {{"x", F32, "KHT"}, {"positions", I32, "T"}}},
    [QM_OP_RMS_NORM] = {{"out", F32, "KABC"}, {{"x", F32, "KABC"}, {"gain", F32, "K"}}, true},
    [QM_OP_ROPE] = {{"out", F32, "KHT"},
                    {{"x", F32, "KHT"}, {"positions", I32, "T"}, {"frequencies", F32, "R"}},
                    true},
    [QM_OP_ATTENTION] = {{"out", F32, "KHT"},
                         {{"q", F32, "KHT"},
                          {"keys", F16, "KPG"},
                          {"values", F16, "KPG"},
                          {"positions", I32, "T"}}},
    [QM_OP_SWIGLU] = {{"out", F32, "KABC"}, {{"gate", F32, "KABC"}, {"up", F32, "KABC"}}, true},
    [QM_OP_ADD] = {{"out", F32, "KABC"}, {{"a", F32, "KABC"}, {"b", F32, "KDEF"}}, true},
    [QM_OP_ROUTE] = {{"out", I32, "UT"}, {{"logits", F32, "XT"}}},
    [QM_OP_MIX_EXPERTS] = {{"out", F32, "MT"},
                           {{"x", F32, "MUT"}, {"logits", F32, "XT"}, {"ids", I32, "UT"}}},
    [QM_OP_COPY] = {{"out", ANY_TYPE, "KABC"}, {{"x", ANY_TYPE, "KABC"}}},
};

/* The extent that each letter of a signature stands for, and the operand that settled it. */
typedef struct extents {
    uint64_t value['Z' - 'A' + 1];
    const char *source['Z' - 'A' + 1];
} extents;

/* Whether its elements and its bytes fit a size_t, which on a DSP has 32 bits. Empty dimensions
 * count as 1, and packed weights with their padding. */
static bool is_countable(const qm_operand *operand, const qm_format *format) {
    const uint64_t padding[QM_MAX_DIMS] = {operand->lanes ? QM_FLOAT_BLOCK : 0,
                                           (uint64_t)operand->lanes * QM_STREAM_BUNDLES};
    uint64_t elements = 1;
    for (size_t d = 0; d < QM_MAX_DIMS; d++) {
        const uint64_t extent = operand->shape[d] + padding[d];
        if (operand->shape[d] > INT32_MAX ||
            __builtin_mul_overflow(elements, extent + (extent == 0), &elements) ||
            elements > UINT64_MAX / 4096) {
            return false;
        }
    }
    const uint64_t bytes = elements / format->block_size * format->block_bytes;
    return elements == (size_t)elements && bytes <= PTRDIFF_MAX;
}

qm_status qm_validate_shape(const qm_operand *operand, const char *name) {
    const qm_format *format = qm_format_of(operand->type);
    if (format == NULL) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "%s has the unknown type %u", name, operand->type);
    }
    if (operand->shape[0] % format->block_size != 0) {
        return QM_FAIL(
            QM_ERR_ARGUMENT,
            "%s has rows of %llu elements, but %s needs a multiple of its block size, %u", name,
            (unsigned long long)operand->shape[0], format->name, format->block_size);
    }
    return is_countable(operand, format) ? QM_OK
                                         : QM_FAIL(QM_ERR_ARGUMENT, "%s is too large", name);
}

static qm_status check_type(const qm_operand *operand, const parameter *wanted) {
    const qm_format *format = qm_format_of(operand->type);
    if (wanted->type == WEIGHTS) {
        return format->decode
                   ? QM_OK
                   : QM_FAIL(QM_ERR_UNSUPPORTED, "qmill cannot compute with %s of type %s",
                             wanted->name, format->name);
    }
    if (operand->lanes != 0) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s cannot be packed weights", wanted->name);
    }
    if (wanted->type != ANY_TYPE && wanted->type != operand->type) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s must be %s, not %s", wanted->name,
                       qm_format_of(wanted->type)->name, format->name);
    }
    return QM_OK;
}

static qm_status check_extents(const qm_operand *operand, const parameter *wanted, extents *known) {
    const char *letter = wanted->shape;
    for (size_t d = 0; d < QM_MAX_DIMS; d++) {
        const unsigned long long extent = operand->shape[d];
        if (*letter == '\0') {
            if (extent != 1) {
                return QM_FAIL(QM_ERR_ARGUMENT, "dimension %zu of %s must be 1, not %llu", d,
                               wanted->name, extent);
            }
            continue;
        }
        const size_t slot = (size_t)(*letter++ - 'A');
        if (known->source[slot] == NULL) {
            known->source[slot] = wanted->name;
            known->value[slot] = extent;
        } else if (known->value[slot] != extent) {
            return QM_FAIL(
                QM_ERR_ARGUMENT, "dimension %zu of %s is %llu, but to fit %s it must be %llu", d,
                wanted->name, extent, known->source[slot], (unsigned long long)known->value[slot]);
        }
    }
    return QM_OK;
}

static qm_status check_operand(const qm_operand *operand, const parameter *wanted, extents *known) {
    if (wanted->name == NULL) {
        return operand->present ? QM_FAIL(QM_ERR_ARGUMENT, "too many inputs") : QM_OK;
    }
    if (!operand->present) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s is missing", wanted->name);
    }
    QM_TRY(qm_validate_shape(operand, wanted->name));
    QM_TRY(check_type(operand, wanted));
    return check_extents(operand, wanted, known);
}

static qm_status require(bool condition, const char *rule) {
    return condition ? QM_OK : QM_FAIL(QM_ERR_ARGUMENT, "%s", rule);
}

static bool divides(uint64_t part, uint64_t whole) {
    return whole == 0 || (part != 0 && whole % part == 0);
}

static bool same_rows(const qm_operand *a, const qm_operand *b) {
    return a->shape[1] == b->shape[1] && a->shape[2] == b->shape[2] && a->shape[3] == b->shape[3];
}

/* Otherwise a few bytes could stand for billions of positions, and keep a worker for minutes. */
static bool positions_are_apart(const qm_operand *cache) {
    return cache->shape[1] <= 1 || cache->stride[1] >= qm_operand_row_bytes(cache);
}

/* What the letters of a signature cannot say. */
static qm_status check_rules(const qm_op_desc *op) {
    const qm_operand *in = op->in;
    switch (op->kind) {
    case QM_OP_MATMUL:
        return require(divides(in[0].shape[2], in[1].shape[2]) &&
                           divides(in[0].shape[3], in[1].shape[3]),
                       "dimensions 2 and 3 of x must be multiples of those of the weights");
    case QM_OP_MATMUL_ID:
        return require(divides(in[1].shape[1], in[2].shape[0]),
                       "the experts of a token must be a multiple of dimension 1 of x");
    case QM_OP_RMS_NORM:
        return require(op->epsilon >= 0, "epsilon must not be negative");
    case QM_OP_ROPE:
        QM_TRY(require(op->rope_style <= QM_ROPE_HALVES, "unknown RoPE style"));
        return require(2 * in[2].shape[0] <= in[0].shape[0],
                       "more frequencies than pairs in a row");
    case QM_OP_ATTENTION:
        QM_TRY(require(in[0].shape[0] <= QM_MAX_HEAD_SIZE, "the head size must be at most 512"));
        QM_TRY(require(positions_are_apart(&in[1]), "the positions of keys overlap each other"));
        return require(divides(in[1].shape[2], in[0].shape[1]),
                       "the query heads must be a multiple of the key heads");
    case QM_OP_ADD:
        return require(same_rows(&in[0], &in[1]) || qm_operand_rows(&in[1]) == 1,
                       "b must have the shape of a, or be one row");
    case QM_OP_ROUTE:
        return require(op->out.shape[0] <= in[0].shape[0], "more experts are used than there are");
    case QM_OP_COPY:
        return require(op->out.type == in[0].type, "both sides must have one type");
    default:
        return QM_OK;
    }
}

static qm_status check_task_operand(const qm_operand *operand) {
    if (!operand->present) {
        return QM_OK;
    }
    QM_TRY(require(operand->lanes == 0, "a task cannot take packed weights"));
    return qm_validate_shape(operand, "an operand");
}

qm_status qm_validate_op(const qm_op_desc *op) {
    if (op->kind == QM_OP_TASK) {
        for (size_t i = 0; i < QM_OP_INPUTS; i++) {
            QM_TRY(check_task_operand(&op->in[i]));
        }
        return check_task_operand(&op->out);
    }
    QM_TRY(require(op->kind < QM_OP_KINDS, "unknown kind of op"));
    const signature *wanted = &signatures[op->kind];
    extents known = {0};
    for (size_t i = 0; i < QM_OP_INPUTS; i++) {
        QM_TRY(check_operand(&op->in[i], &wanted->in[i], &known));
    }
    QM_TRY(check_operand(&op->out, &wanted->out, &known));
    return check_rules(op);
}

static qm_status check_bounds(const qm_operand *operand, const parameter *role,
                              const qm_region *regions, size_t region_count) {
    if (!operand->present) {
        return QM_OK;
    }
    QM_TRY(require(operand->buffer < region_count, "no such buffer"));
    const qm_region *region = &regions[operand->buffer];
    const size_t span = qm_operand_span(operand);
    if (operand->offset > region->bytes || span > region->bytes - operand->offset) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s takes %zu bytes from offset %llu, in a buffer of %zu",
                       role->name, span, (unsigned long long)operand->offset, region->bytes);
    }
    const qm_format *format = qm_format_of(operand->type);
    uint64_t places = (uintptr_t)region->address + operand->offset;
    for (size_t d = 1; d < QM_MAX_DIMS; d++) {
        places |= operand->shape[d] > 1 ? operand->stride[d] : 0;
    }
    if (role->type != WEIGHTS && format->block_size == 1 && places % format->block_bytes != 0) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s is not aligned to its %u-byte elements", role->name,
                       format->block_bytes);
    }
    return QM_OK;
}

/* Rows are apart if each stride steps over all that the smaller strides reach. */
static bool rows_are_apart(const qm_operand *operand) {
    for (size_t d = 1; d < QM_MAX_DIMS; d++) {
        uint64_t reach = qm_operand_row_bytes(operand);
        for (size_t other = 1; other < QM_MAX_DIMS; other++) {
            if (other != d && operand->stride[other] <= operand->stride[d]) {
                reach += (operand->shape[other] - 1) * operand->stride[other];
            }
        }
        if (operand->shape[d] > 1 && operand->stride[d] < reach) {
            return false;
        }
    }
    return true;
}

qm_status qm_validate_grid(const qm_grid *grid, const qm_region *regions, size_t region_count) {
    uint64_t instances = 1;
    for (size_t axis = 0; axis < QM_COUNT(grid->size); axis++) {
        instances *= grid->size[axis];
        QM_TRY(require(instances <= INT32_MAX, "the grid has over 2^31 - 1 instances"));
    }
    QM_TRY(require(grid->parameters <= QM_MAX_PARAMETERS, "the kernel has too many parameters"));
    for (uint32_t i = 0; i < grid->parameters + QM_GRID_EXTRAS; i++) {
        const uint8_t buffer = grid->buffers[i];
        if (buffer != QM_NO_BUFFER &&
            (buffer >= region_count || grid->values[i] > regions[buffer].bytes)) {
            return QM_FAIL(QM_ERR_ARGUMENT, "argument %u points outside its buffer", i);
        }
    }
    return QM_OK;
}

qm_status qm_validate_memory(const qm_op_desc *op, const qm_region *regions, size_t region_count) {
    QM_TRY(op->is_grid ? qm_validate_grid(&op->grid, regions, region_count) : QM_OK);
    static const parameter task_operand = {"an operand", ANY_TYPE, ""};
    const signature *wanted = op->kind == QM_OP_TASK ? NULL : &signatures[op->kind];
    QM_TRY(check_bounds(&op->out, wanted ? &wanted->out : &task_operand, regions, region_count));
    for (size_t i = 0; i < QM_OP_INPUTS; i++) {
        QM_TRY(check_bounds(&op->in[i], wanted ? &wanted->in[i] : &task_operand, regions,
                            region_count));
    }
    QM_TRY(require(!op->out.present || !regions[op->out.buffer].read_only, "out is read-only"));
    if (wanted == NULL || qm_operand_elements(&op->out) == 0) {
        return QM_OK;
    }
    QM_TRY(require(rows_are_apart(&op->out), "the rows of out overlap each other"));
    for (size_t i = 0; i < QM_OP_INPUTS; i++) {
        const bool in_place = i == 0 && wanted->in_place && qm_operands_equal(&op->out, &op->in[0]);
        if (!in_place && qm_operands_overlap(&op->out, &op->in[i], regions)) {
            return QM_FAIL(QM_ERR_ARGUMENT, "out overlaps %s", wanted->in[i].name);
        }
    }
    return QM_OK;
}

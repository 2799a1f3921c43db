#include "op/validate.h"

#include "op/def.h"
#include "op/packing.h"

/* The extent that each letter of an op's shapes stands for, and the operand that settled it. */
typedef struct extents {
    uint64_t value['Z' - 'A' + 1];
    const char *source['Z' - 'A' + 1];
} extents;

/* Whether its elements and its bytes fit a size_t, which on a DSP has 32 bits. Empty dimensions
 * count as 1, and packed weights with their padding. */
static bool is_countable(const qm_operand *operand, const qm_format *format) {
    const uint64_t padding[QM_MAX_DIMS] = {operand->lanes ? QM_FLOAT_BLOCK : 0,
                                           (uint64_t)operand->lanes * QM_GEMV_PANELS};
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

static qm_status check_type(const qm_operand *operand, const qm_operand_def *wanted) {
    const qm_format *format = qm_format_of(operand->type);
    if (wanted->type == QM_WEIGHT_TYPES) {
        return format->dequantize
                   ? QM_OK
                   : QM_FAIL(QM_ERR_UNSUPPORTED, "qmill cannot compute with %s of type %s",
                             wanted->name, format->name);
    }
    if (operand->lanes != 0) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s cannot be packed weights", wanted->name);
    }
    if (wanted->type == QM_CACHE_TYPES) {
        const qm_type type = operand->type;
        return type == QM_TYPE_F16 || type == QM_TYPE_F32 || type == QM_TYPE_Q8_0
                   ? QM_OK
                   : QM_FAIL(QM_ERR_ARGUMENT, "%s must be f16, f32 or q8_0, not %s", wanted->name,
                             format->name);
    }
    if (wanted->type != QM_ANY_TYPE && wanted->type != operand->type) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s must be %s, not %s", wanted->name,
                       qm_format_of(wanted->type)->name, format->name);
    }
    return QM_OK;
}

static qm_status check_extents(const qm_operand *operand, const qm_operand_def *wanted,
                               extents *known) {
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

static qm_status check_operand(const qm_operand *operand, const qm_operand_def *wanted,
                               extents *known) {
    if (wanted->name == NULL) {
        return operand->present ? QM_FAIL(QM_ERR_ARGUMENT, "too many inputs") : QM_OK;
    }
    if (!operand->present) {
        return wanted->optional ? QM_OK : QM_FAIL(QM_ERR_ARGUMENT, "%s is missing", wanted->name);
    }
    QM_TRY(qm_validate_shape(operand, wanted->name));
    QM_TRY(check_type(operand, wanted));
    return wanted->shape ? check_extents(operand, wanted, known) : QM_OK;
}

qm_status qm_validate_op(const qm_op_desc *op) {
    QM_TRY(qm_require(op->kind < QM_OP_KINDS, "unknown kind of op"));
    const qm_op_def *def = qm_op_def_of(op);
    extents known = {0};
    for (size_t i = 0; i < QM_OP_OPERANDS; i++) {
        QM_TRY(check_operand(&op->operands[i], &def->operands[i], &known));
    }
    return def->check ? def->check(op) : QM_OK;
}

static qm_status check_bounds(const qm_operand *operand, const qm_operand_def *role,
                              const qm_region *regions, size_t region_count) {
    if (!operand->present) {
        return QM_OK;
    }
    QM_TRY(qm_require(operand->buffer < region_count, "no such buffer"));
    const qm_region *region = &regions[operand->buffer];
    const size_t span = qm_operand_span(operand);
    if (operand->offset > region->bytes || span > region->bytes - operand->offset) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s takes %zu bytes from offset %llu, in a buffer of %zu",
                       role->name, span, (unsigned long long)operand->offset, region->bytes);
    }
    const qm_format *format = qm_format_of(operand->type);
    qm_operand placed = *operand;
    placed.offset += (uintptr_t)region->address;
    if (role->type != QM_WEIGHT_TYPES && format->block_size == 1 &&
        !qm_operand_is_aligned(&placed, format->block_bytes)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s is not aligned to its %u-byte elements", role->name,
                       format->block_bytes);
    }
    if (role->type == QM_CACHE_TYPES && !qm_operand_is_aligned(&placed, sizeof(uint16_t))) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s is not aligned to its 2-byte scales", role->name);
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

static qm_status check_written(const qm_op_desc *op, size_t written, const qm_region *regions) {
    const qm_op_def *def = qm_op_def_of(op);
    const qm_operand *operand = &op->operands[written];
    const char *name = def->operands[written].name;
    if (regions[operand->buffer].read_only) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s is read-only", name);
    }
    if (def->may_overlap || qm_operand_elements(operand) == 0) {
        return QM_OK;
    }
    if (!rows_are_apart(operand)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the rows of %s overlap each other", name);
    }
    for (size_t i = 0; i < QM_OP_OPERANDS; i++) {
        const qm_operand *other = &op->operands[i];
        const bool in_place = def->in_place && written == QM_OUT && i == QM_FIRST_INPUT &&
                              qm_operands_equal(operand, other);
        if (i != written && !in_place && qm_operands_overlap(operand, other, regions)) {
            return QM_FAIL(QM_ERR_ARGUMENT, "%s overlaps %s", name, def->operands[i].name);
        }
    }
    return QM_OK;
}

qm_status qm_validate_grid(const qm_grid *grid, const qm_region *regions, size_t region_count) {
    uint64_t instances = 1;
    for (size_t axis = 0; axis < QM_COUNT(grid->size); axis++) {
        instances *= grid->size[axis];
        QM_TRY(qm_require(instances <= INT32_MAX, "the grid has over 2^31 - 1 instances"));
    }
    QM_TRY(qm_require(grid->parameters <= QM_MAX_PARAMETERS, "the kernel has too many parameters"));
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
    const qm_op_def *def = qm_op_def_of(op);
    for (size_t i = 0; i < QM_OP_OPERANDS; i++) {
        QM_TRY(check_bounds(&op->operands[i], &def->operands[i], regions, region_count));
    }
    for (size_t i = 0; i < QM_OP_OPERANDS; i++) {
        QM_TRY(qm_op_writes(op, i) ? check_written(op, i, regions) : QM_OK);
    }
    return QM_OK;
}

/* The definition of an op. Validation, dependencies, the DSP's cache upkeep, profiles, the GPU's
 * self-test and the sweep all read it, and know nothing else of the op. */
#ifndef QM_OP_DEF_H
#define QM_OP_DEF_H

#include "op/case.h"
#include "op/reference.h"

/* Sets of types that an operand may have. */
enum { QM_ANY_TYPE = 1000, QM_WEIGHT_TYPES, QM_CACHE_TYPES };

typedef struct qm_operand_def {
    const char *name; /* NULL: the op has no such operand */
    qm_type type;

    /* One letter for each dimension. Within an op, equal letters are equal extents. The dimensions
     * past the letters are 1. NULL allows any shape. */
    const char *shape;

    bool optional;
    bool updated;  /* an input that the op also writes, as a recurrent state is */
    bool is_index; /* the kernel checks its values, and fails if one is out of range */
} qm_operand_def;

struct qm_op_def {
    const char *name;
    union {
        struct {
            qm_operand_def in[QM_OP_INPUTS];
            qm_operand_def out;
        };
        qm_operand_def operands[QM_OP_OPERANDS];
    };
    bool in_place;    /* `out` may be the very view of the first input */
    bool may_overlap; /* the operands may overlap in any way */

    /* Optional: the rules that the letters of the shapes cannot state. */
    qm_status (*check)(const qm_op_desc *op);

    /* Optional: fails if an index is out of range. An op that has indices needs this for the CPU to
     * run its reference in place of a kernel. */
    qm_status (*check_indices)(const qm_bound_op *op);

    /* Optional. By default an op moves each operand once, and multiplies nothing. */
    qm_cost (*cost)(const qm_bound_op *op);

    /* Computes one row of an operand that the op writes, into `out`, which starts as zeros. An op
     * that writes only F32 and I32 needs no kernel: the CPU then runs this. */
    void (*reference)(const qm_bound_op *op, qm_reference_place at, qm_exact *out);

    /* Makes up to QM_MOST_CASES test cases of about this size, and returns how many. */
    size_t (*cases)(qm_case_size size, qm_case *cases);

    /* Small and ragged, yet large enough to take a kernel around each of its loops. */
    qm_case_size self_test_size;
};

/* A DSP has no maths library, and leaves references and cases to the host. */
#if __STDC_HOSTED__
#define QM_HOST_ONLY(function) function
#else
#define QM_HOST_ONLY(function) NULL
#endif

/* The op must be of a known kind. */
static inline const qm_op_def *qm_op_def_of(const qm_op_desc *op) {
    return qm_op_defs[op->kind];
}

static inline bool qm_op_writes(const qm_op_desc *op, size_t operand) {
    return op->operands[operand].present &&
           (operand == QM_OUT || qm_op_def_of(op)->operands[operand].updated);
}

static inline bool qm_op_takes_weights(const qm_op_def *def) {
    return def->in[QM_FIRST_INPUT].type == QM_WEIGHT_TYPES;
}

static inline qm_status qm_require(bool condition, const char *rule) {
    return condition ? QM_OK : QM_FAIL(QM_ERR_ARGUMENT, "%s", rule);
}

static inline bool qm_divides(uint64_t part, uint64_t whole) {
    return whole == 0 || (part != 0 && whole % part == 0);
}

#endif

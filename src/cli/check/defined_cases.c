/* The cases that an op's definition makes, at sizes around every vector width. */
#include "cli/check/case.h"

static size_t make_cases(qm_op_kind kind, qm_case_size size, qm_case cases[QM_MOST_CASES]) {
    const size_t count = qm_op_defs[kind]->cases(size, cases);
    for (size_t i = 0; i < count; i++) {
        cases[i].op.kind = kind;
    }
    return count;
}

static void try_size(check_subject *subject, qm_op_kind kind, qm_case_size size,
                     const char *values) {
    qm_case cases[QM_MOST_CASES];
    const size_t count = make_cases(kind, size, cases);
    for (const qm_case *c = cases; c < cases + count; c++) {
        check_try(subject, c, "%zux%zux%zu %s%s%s", size.length, size.rows, size.slices, values,
                  c->name ? ", " : "", c->name ? c->name : "");
    }
}

/* Tries the first case with an index above its range, and with one below. */
static void try_bad_indices(check_subject *subject, qm_op_kind kind, qm_case_size size,
                            const char *values) {
    qm_case cases[QM_MOST_CASES];
    make_cases(kind, size, cases);
    for (size_t i = 0; i < QM_OP_INPUTS; i++) {
        const qm_operand_def *input = &qm_op_defs[kind]->in[i];
        if (input->is_index && cases->in[i].present) {
            qm_case c = cases[0];
            c.must_fail = true;
            c.in[i].pattern = QM_CASE_HIGH_INDEX;
            check_try(subject, &c, "%s, %s too high", values, input->name);
            c.in[i].pattern = QM_CASE_NEGATIVE_INDEX;
            check_try(subject, &c, "%s, %s negative", values, input->name);
        }
    }
}

static void try_weights(check_subject *subject, qm_op_kind kind, qm_type type) {
    const size_t block = qm_type_block_size(type);
    const qm_case_size sizes[] = {
        {block, 1, 1}, {3 * block, 1, 9}, {512 + block, 1, 37}, {block, 1, 0}};
    for (size_t i = 0; i < QM_COUNT(sizes); i++) {
        qm_case_size size = sizes[i];
        size.pattern = QM_CASE_EXTREME_SCALES;
        size.weight_type = type;
        try_size(subject, kind, size, qm_type_name(type));
    }
    try_bad_indices(subject, kind, (qm_case_size){block, 1, 3, .weight_type = type},
                    qm_type_name(type));
}

static void try_floats(check_subject *subject, qm_op_kind kind) {
    /* Around every vector width, then enough for several tiles on a team, then empty. */
    static const qm_case_size sizes[] = {
        {1, 1, 1},   {3, 2, 2},    {4, 1, 3},    {7, 3, 1},  {8, 2, 3},  {9, 1, 2},  {15, 2, 1},
        {16, 3, 2},  {17, 2, 2},   {31, 1, 2},   {32, 2, 1}, {33, 3, 2}, {65, 2, 2}, {128, 4, 1},
        {514, 2, 3}, {4099, 1, 2}, {300, 7, 11}, {0, 2, 2},  {8, 0, 2},  {8, 2, 0},
    };
    for (size_t i = 0; i < QM_COUNT(sizes); i++) {
        try_size(subject, kind, sizes[i], "uniform");
    }
    try_size(subject, kind, (qm_case_size){37, 3, 4, QM_CASE_MAGNITUDES}, "1e6, 1e-20 and zero");
    try_size(subject, kind, (qm_case_size){37, 3, 4, QM_CASE_ONE_NAN}, "NaN in one row");
    try_bad_indices(subject, kind, (qm_case_size){37, 3, 4}, "uniform");
}

void check_defined_cases(check_subject *subject, qm_op_kind kind, qm_type type) {
    if (qm_op_takes_weights(qm_op_defs[kind])) {
        try_weights(subject, kind, type);
    } else {
        try_floats(subject, kind);
    }
}

/* Cases for the ops that work row by row. */
#include "cli/check/case.h"

#include <stdio.h>

/* Each op is tried on x[length, rows, slices]. */
typedef struct shape {
    size_t length;
    size_t rows;
    size_t slices;
} shape;

typedef void (*case_maker)(check_subject *subject, shape s, check_pattern pattern);

static check_operand floats(shape s, check_pattern pattern) {
    check_operand x = check_floats(s.length, s.rows, s.slices);
    x.pattern = pattern;
    return x;
}

static void try_case(check_subject *subject, const check_case *c, shape s, const char *what) {
    const char *values = "uniform";
    if (c->in[0].pattern != CHECK_UNIFORM) {
        values = c->in[0].pattern == CHECK_ONE_NAN ? "NaN in one row" : "1e6, 1e-20 and zero";
    }
    check_try(subject, c, "%zux%zux%zu %s%s", s.length, s.rows, s.slices, values, what);
}

/* An op whose output has the shape of its first input. */
static check_case in_place_case(qm_op_kind kind, shape s, check_pattern pattern) {
    return (check_case){
        .op.kind = kind, .out = floats(s, pattern), .in = {floats(s, pattern)}, .in_place = true};
}

/* Tries a case again with an index above its range, and with one below. */
static void try_bad_indices(check_subject *subject, check_case c, size_t input, const char *name) {
    c.must_fail = true;
    c.in[input].pattern = CHECK_HIGH_INDEX;
    check_try(subject, &c, "%s too high", name);
    c.in[input].pattern = CHECK_NEGATIVE_INDEX;
    check_try(subject, &c, "%s negative", name);
}

static check_case set_rows_case(shape s, check_pattern pattern) {
    const size_t capacity = s.slices + 3;
    return (check_case){
        .op.kind = QM_OP_SET_ROWS,
        .out = check_tensor(QM_TYPE_F16, s.length, capacity, s.rows),
        .in = {floats(s, pattern), check_indices(s.slices, 1, CHECK_RISING_INDEX, capacity)},
    };
}

static void set_rows(check_subject *subject, shape s, check_pattern pattern) {
    const check_case c = set_rows_case(s, pattern);
    try_case(subject, &c, s, "");
}

static void rms_norm(check_subject *subject, shape s, check_pattern pattern) {
    check_case c = in_place_case(QM_OP_RMS_NORM, s, pattern);
    c.op.epsilon = 1e-5F;
    c.in[1] = check_floats(s.length, 1, 1);
    try_case(subject, &c, s, "");
}

static void rope(check_subject *subject, shape s, check_pattern pattern) {
    check_case c = in_place_case(QM_OP_ROPE, s, pattern);
    c.op.scale = 1.25F;
    c.in[1] = check_indices(s.slices, 1, CHECK_ANY_INDEX, 1 << 20);
    c.in[2] = check_floats(s.length / 2, 1, 1);
    try_case(subject, &c, s, ", adjacent");
    c.op.rope_style = QM_ROPE_HALVES;
    try_case(subject, &c, s, ", halves");
    c.in[2] = check_floats(s.length / 5, 1, 1);
    try_case(subject, &c, s, ", halves, part of the row");
    c.op.rope_style = QM_ROPE_ADJACENT;
    try_case(subject, &c, s, ", adjacent, part of the row");
}

static void swiglu(check_subject *subject, shape s, check_pattern pattern) {
    check_case c = in_place_case(QM_OP_SWIGLU, s, pattern);
    c.in[0].magnitude = 20;
    c.in[1] = floats(s, CHECK_UNIFORM);
    try_case(subject, &c, s, "");
}

static void add(check_subject *subject, shape s, check_pattern pattern) {
    check_case c = in_place_case(QM_OP_ADD, s, pattern);
    c.in[1] = floats(s, CHECK_UNIFORM);
    try_case(subject, &c, s, "");
    c.in[1] = check_floats(s.length, 1, 1);
    try_case(subject, &c, s, ", plus one row");
}

/* Which experts a NaN selects is not defined, so that pattern stands for ties here. */
static void route(check_subject *subject, shape s, check_pattern pattern) {
    const size_t experts = qm_min(s.length, 300);
    const size_t used = qm_min(experts, s.rows + 1);
    const size_t tokens = s.rows * s.slices;
    const bool ties = pattern != CHECK_UNIFORM;
    const check_case c = {
        .op.kind = QM_OP_ROUTE,
        .out = check_tensor(QM_TYPE_I32, used, tokens, 1),
        .in = {floats((shape){experts, tokens, 1},
                      pattern == CHECK_ONE_NAN ? CHECK_TIES : pattern)},
    };
    check_try(subject, &c, "%zu of %zu experts for %zu tokens%s", used, experts, tokens,
              ties ? (pattern == CHECK_ONE_NAN ? ", ties" : ", 1e6, 1e-20 and zero") : "");
}

static check_case mix_experts_case(shape s, check_pattern pattern) {
    const size_t experts = 300;
    check_case c = {
        .op.kind = QM_OP_MIX_EXPERTS,
        .out = check_floats(s.length, s.slices, 1),
        .in = {floats(s, pattern), check_floats(experts, s.slices, 1),
               check_indices(s.rows, s.slices, CHECK_ANY_INDEX, experts)},
    };
    c.in[1].magnitude = 20;
    return c;
}

static void mix_experts(check_subject *subject, shape s, check_pattern pattern) {
    const check_case c = mix_experts_case(s, pattern);
    try_case(subject, &c, s, "");
}

static void copy(check_subject *subject, shape s, check_pattern pattern) {
    check_case c = {.op.kind = QM_OP_COPY, .out = floats(s, pattern), .in = {floats(s, pattern)}};
    try_case(subject, &c, s, "");
    c.out.type = c.in[0].type = QM_TYPE_F16;
    c.out.shape[3] = c.in[0].shape[3] = 2;
    try_case(subject, &c, s, ", twice in f16");
}

static qm_status copy_task(qm_worker *worker, const void *arguments) {
    const size_t count = *(const size_t *)arguments;
    const float *x = qm_worker_input(worker, 0);
    float *out = qm_worker_output(worker);
    for (size_t i = 0; (i = qm_worker_count_up(worker, 0, 1)) < count;) {
        out[i] = x[i];
    }
    return qm_worker_barrier(worker);
}

static void task(check_subject *subject, shape s, check_pattern pattern) {
    const size_t count = s.length * s.rows * s.slices;
    const check_case c = {
        .op = {.kind = QM_OP_TASK,
               .task = copy_task,
               .arguments = &count,
               .argument_bytes = sizeof count},
        .out = floats(s, pattern),
        .in = {floats(s, pattern)},
    };
    try_case(subject, &c, s, "");
}

void check_row_op_cases(check_subject *subject, qm_op_kind kind) {
    static const case_maker makers[QM_OP_KINDS] = {
        [QM_OP_SET_ROWS] = set_rows, [QM_OP_RMS_NORM] = rms_norm,
        [QM_OP_ROPE] = rope,         [QM_OP_SWIGLU] = swiglu,
        [QM_OP_ADD] = add,           [QM_OP_ROUTE] = route,
        [QM_OP_COPY] = copy,         [QM_OP_MIX_EXPERTS] = mix_experts,
        [QM_OP_TASK] = task,
    };
    /* Around every vector width, then enough for several tiles on a team, then empty. */
    static const shape shapes[] = {
        {1, 1, 1},   {3, 2, 2},    {4, 1, 3},    {7, 3, 1},  {8, 2, 3},  {9, 1, 2},  {15, 2, 1},
        {16, 3, 2},  {17, 2, 2},   {31, 1, 2},   {32, 2, 1}, {33, 3, 2}, {65, 2, 2}, {128, 4, 1},
        {514, 2, 3}, {4099, 1, 2}, {300, 7, 11}, {0, 2, 2},  {8, 0, 2},  {8, 2, 0},
    };
    if (makers[kind] == NULL) {
        return; /* the sweep then fails the row, as never entered */
    }
    for (size_t i = 0; i < QM_COUNT(shapes); i++) {
        makers[kind](subject, shapes[i], CHECK_UNIFORM);
    }
    const shape odd = {37, 3, 4};
    makers[kind](subject, odd, CHECK_MAGNITUDES);
    makers[kind](subject, odd, CHECK_ONE_NAN);
    if (kind == QM_OP_SET_ROWS) {
        try_bad_indices(subject, set_rows_case(odd, CHECK_UNIFORM), 1, "position");
    } else if (kind == QM_OP_MIX_EXPERTS) {
        try_bad_indices(subject, mix_experts_case(odd, CHECK_UNIFORM), 2, "expert id");
    }
}

static check_case lookup_case(qm_type type, size_t length, size_t tokens) {
    const size_t rows = 37;
    check_case c = {
        .op.kind = QM_OP_GET_ROWS,
        .out = check_floats(length, tokens, 1),
        .in = {check_tensor(type, length, rows, 1),
               check_indices(tokens, 1, CHECK_RISING_INDEX, rows)},
    };
    c.in[0].pattern = CHECK_EXTREME_SCALES;
    return c;
}

void check_lookup_cases(check_subject *subject, qm_type type) {
    const size_t block = qm_type_block_size(type);
    const size_t shapes[][2] = {{block, 1}, {3 * block, 9}, {512 + block, 37}, {block, 0}};
    for (size_t i = 0; i < QM_COUNT(shapes); i++) {
        const check_case c = lookup_case(type, shapes[i][0], shapes[i][1]);
        check_try(subject, &c, "%s k=%zu n=%zu", qm_type_name(type), shapes[i][0], shapes[i][1]);
    }
    char name[32];
    snprintf(name, sizeof name, "%s row", qm_type_name(type));
    try_bad_indices(subject, lookup_case(type, block, 3), 1, name);
}

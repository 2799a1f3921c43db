/* Cases for attention, around the edges of the entry's own tiles. */
#include "cli/check/case.h"
#include "op/attention.h"

enum { SPARE_SLOTS = 5 };

typedef qm_attention_shape shape;

static void try_case(check_subject *subject, const qm_case *c, shape s, const char *what) {
    check_try(subject, c, "size=%zu heads=%zu/%zu tokens=%zu depth=%zu %s", s.key_size, s.heads,
              s.kv_heads, s.tokens, s.depth, what);
}

static void try_shape(check_subject *subject, shape s, const char *what) {
    s.spare_slots = SPARE_SLOTS;
    const qm_case c = qm_attention_case(s);
    try_case(subject, &c, s, what);
}

static void try_edges(check_subject *subject, size_t chunk, size_t queries) {
    static const size_t head_sizes[] = {1, 7, 17, 33, 64, 80, 128, 255, QM_MAX_HEAD_SIZE};
    for (size_t i = 0; i < QM_COUNT(head_sizes); i++) {
        const shape s = {head_sizes[i], 3, 1, 3, chunk + 2};
        const qm_case c = qm_attention_case(s);
        try_case(subject, &c, s, "full cache");
    }
    for (size_t depth = 1; depth <= 18; depth++) {
        try_shape(subject, (shape){24, depth % 9 + 1, 1, 1, depth}, "shallow");
    }
    for (size_t i = 0; i < 3; i++) {
        try_shape(subject, (shape){64, 8, 2, 1, chunk + i - 1}, "chunk edge");
        try_shape(subject, (shape){40, 4, 4, 5, 2 * chunk + i - 1}, "chunk edge");
        try_shape(subject, (shape){8, 1, 1, queries + i - 1, queries + chunk / 2}, "block edge");
    }
    try_shape(subject, (shape){8, 14, 2, chunk + 9, chunk + 9}, "prompt");
    try_shape(subject, (shape){128, 8, 1, 1, 9 * chunk + 3}, "deep");
    try_shape(subject, (shape){16, 2, 1, 0, 4}, "empty");
}

static void try_windows(check_subject *subject, size_t chunk) {
    try_shape(subject, (shape){16, 2, 2, 9, 40, .window = 1}, "window of one");
    try_shape(subject, (shape){16, 1, 1, 40, 40, .window = 3}, "window within a tile");
    try_shape(subject, (shape){24, 3, 1, 37, chunk + 30, .window = 19}, "window across chunks");
    try_shape(subject, (shape){8, 4, 2, 3, 5 * chunk + 1, .window = 2 * chunk}, "long window");
}

static void try_pages(check_subject *subject) {
    const size_t page = QM_PAGE_SIZE;
    try_shape(subject, (shape){64, 4, 2, 1, 2 * page + 1, .sequences = 1}, "paged, one sequence");
    try_shape(subject, (shape){24, 3, 1, 7, 2 * page + 9, .sequences = 7}, "paged, 7 sequences");
    try_shape(subject, (shape){8, 2, 2, 70, page + 20, .sequences = 3}, "paged, 3 prompts");
    try_shape(subject, (shape){16, 2, 1, 6, 4 * page + 2, .window = page + 3, .sequences = 3},
              "paged, with pages freed behind a window");
}

static void try_single_slots(check_subject *subject) {
    static const qm_type q8_0[] = {QM_TYPE_Q8_0, QM_TYPE_Q8_0};
    const size_t page = QM_PAGE_SIZE;
    const shape shapes[] = {
        {64, 4, 2, 1, 3 * page + 1, .sequences = 1},
        {24, 3, 1, 7, 2 * page + 9, .value_size = 40, .sequences = 7},
        {8, 2, 2, 70, page + 60, .window = 1, .sequences = 2},
        {32, 2, 1, 6, 2 * page + 2, .window = page + 3, .sequences = 3, .types = q8_0},
    };
    for (size_t i = 0; i < QM_COUNT(shapes); i++) {
        shape s = shapes[i];
        s.single_slots = true;
        try_shape(subject, s, "single slots");
    }
}

static void try_features(check_subject *subject, size_t chunk) {
    const shape usual = {40, 6, 2, 5, chunk + 7};
    shape s = usual;
    s.sinks = true;
    try_shape(subject, s, "sinks");
    s.depth = s.tokens;
    try_shape(subject, s, "sinks");
    s = usual;
    s.soft_cap = 1.5F;
    try_shape(subject, s, "soft cap of 1.5");
    s.soft_cap = 50;
    try_shape(subject, s, "soft cap of 50");
    try_shape(subject, (shape){576, 4, 1, 2, chunk + 3, .value_size = 512}, "values of 512");
    try_shape(subject, (shape){9, 2, 1, 2, chunk + 3, .value_size = 77}, "values of 77");
}

static void try_types(check_subject *subject, size_t chunk) {
    static const qm_type types[] = {QM_TYPE_F16, QM_TYPE_F32, QM_TYPE_Q8_0};
    for (size_t i = 1; i < QM_COUNT(types) * QM_COUNT(types); i++) {
        const qm_type pair[2] = {types[i / QM_COUNT(types)], types[i % QM_COUNT(types)]};
        const shape s = {
            .key_size = qm_round_up(131, qm_type_block_size(pair[0])),
            .value_size = qm_round_up(37, qm_type_block_size(pair[1])),
            .heads = 4,
            .kv_heads = 2,
            .tokens = 3,
            .depth = chunk + 35,
            .window = chunk,
            .types = pair,
        };
        const qm_case c = qm_attention_case(s);
        check_try(subject, &c, "keys of %s, values of %s", qm_type_name(pair[0]),
                  qm_type_name(pair[1]));
    }
}

/* A case whose operands stay as they were generated, with no `arrange` step. */
static qm_case unarranged(shape s) {
    qm_case c = qm_attention_case(s);
    c.arrange = NULL;
    return c;
}

static void try_hard_operands(check_subject *subject, size_t chunk) {
    const shape s = {32, 6, 2, 7, 2 * chunk + 3};
    qm_case c = unarranged(s);
    try_case(subject, &c, s, "positions in any order");

    c = qm_attention_case(s);
    c.in[QM_ATTENTION_Q].magnitude = 40;
    try_case(subject, &c, s, "sharp softmax");

    c = qm_attention_case(s);
    c.in[QM_ATTENTION_Q].pattern = QM_CASE_ONE_NAN;
    try_case(subject, &c, s, "NaN in one query");

    for (size_t cache = QM_ATTENTION_KEYS; cache <= QM_ATTENTION_VALUES; cache++) {
        c = qm_attention_case(s);
        c.in[cache].pattern = QM_CASE_NAN_TAIL;
        c.in[cache].limit = s.depth - 1;
        check_try(subject, &c, "NaN in the last token's %s", qm_attention_def.in[cache].name);
    }
}

/* One wrong number, in a case of two tokens, in two sequences of two pages. */
typedef struct bad_index {
    const char *name;
    size_t operand;
    size_t at;
    int32_t value;
} bad_index;

enum { BAD_TOKENS = 2, BAD_DEPTH = QM_PAGE_SIZE + 4 };

static const shape bad_shape = {8, 2, 1, BAD_TOKENS, BAD_DEPTH, .sequences = 2};
static const bad_index bad_indices[] = {
    {"position past the pages", QM_ATTENTION_POSITIONS, 1, 2 * QM_PAGE_SIZE},
    {"first position after the last", QM_ATTENTION_POSITIONS, BAD_TOKENS, BAD_DEPTH},
    {"first position negative", QM_ATTENTION_POSITIONS, BAD_TOKENS + 1, -1},
    {"sequence too high", QM_ATTENTION_POSITIONS, 2 * BAD_TOKENS + 1, 2},
    {"sequence negative", QM_ATTENTION_POSITIONS, 2 * BAD_TOKENS, -1},
    {"page too high", QM_ATTENTION_PAGES, 1, 4},
    {"page negative", QM_ATTENTION_PAGES, 2, -1},
};

static void plant_bad_index(const qm_case *c, const qm_bound_op *op) {
    const bad_index *bad = &bad_indices[c->setting];
    const qm_case sound = qm_attention_case(bad_shape);
    sound.arrange(&sound, op);
    ((int32_t *)op->operands[bad->operand])[bad->at] = bad->value;
}

static void try_bad_indices(check_subject *subject) {
    const shape s = {32, 6, 2, 7, 40};
    qm_case c = unarranged(s);
    c.must_fail = true;
    c.in[QM_ATTENTION_POSITIONS].pattern = QM_CASE_HIGH_INDEX;
    try_case(subject, &c, s, "position too high");
    c.in[QM_ATTENTION_POSITIONS].pattern = QM_CASE_NEGATIVE_INDEX;
    try_case(subject, &c, s, "position negative");

    c = qm_attention_case(bad_shape);
    c.must_fail = true;
    c.arrange = plant_bad_index;
    for (c.setting = 0; c.setting < QM_COUNT(bad_indices); c.setting++) {
        check_try(subject, &c, "paged, %s", bad_indices[c.setting].name);
    }
}

void check_attention_cases(check_subject *subject, bool on_cpu) {
    const qm_case large = qm_attention_case((shape){64, 8, 8, 512, 4096});
    const qm_tile tile = check_probe(subject, &large).tile;
    const size_t chunk = qm_max(8, tile.rows);
    try_edges(subject, chunk, tile.tokens);
    try_windows(subject, chunk);
    try_pages(subject);
    if (on_cpu) {
        try_single_slots(subject);
    }
    try_features(subject, chunk);
    try_types(subject, chunk);
    try_hard_operands(subject, chunk);
    try_bad_indices(subject);
}

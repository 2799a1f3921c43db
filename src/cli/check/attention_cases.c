/* Cases for attention. The cache holds NaN wherever no query may look. */
#include "cli/check/case.h"

typedef struct shape {
    size_t head_size;
    size_t heads;
    size_t kv_heads;
    size_t tokens;
    size_t depth; /* the positions that the last token sees */
} shape;

enum { SPARE_POSITIONS = 5 };

static qm_case attention(shape s, size_t capacity) {
    qm_case_operand cache = qm_case_tensor(QM_TYPE_F16, s.head_size, capacity, s.kv_heads);
    cache.pattern = QM_CASE_NAN_TAIL;
    cache.limit = s.depth;
    return (qm_case){
        .op = {.kind = QM_OP_ATTENTION, .scale = 0.4F},
        .out = qm_case_floats(s.head_size, s.heads, s.tokens),
        .in = {qm_case_floats(s.head_size, s.heads, s.tokens), cache, cache,
               qm_case_indices(s.tokens, 1, QM_CASE_RISING_INDEX, s.depth)},
    };
}

static void try_case(check_subject *subject, const qm_case *c, shape s, const char *what) {
    check_try(subject, c, "size=%zu heads=%zu/%zu tokens=%zu depth=%zu %s", s.head_size, s.heads,
              s.kv_heads, s.tokens, s.depth, what);
}

static void try_shape(check_subject *subject, shape s, const char *what) {
    const qm_case c = attention(s, s.depth + SPARE_POSITIONS);
    try_case(subject, &c, s, what);
}

static void try_edges(check_subject *subject, size_t chunk, size_t queries) {
    static const size_t head_sizes[] = {1, 7, 17, 33, 64, 80, 128, 255, QM_MAX_HEAD_SIZE};
    for (size_t i = 0; i < QM_COUNT(head_sizes); i++) {
        const shape s = {head_sizes[i], 3, 1, 3, chunk + 2};
        const qm_case c = attention(s, s.depth);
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

static void try_hard_operands(check_subject *subject, size_t chunk) {
    const shape s = {32, 6, 2, 7, 2 * chunk + 3};
    const qm_case usual = attention(s, s.depth);

    qm_case c = usual;
    c.in[QM_ATTENTION_POSITIONS].pattern = QM_CASE_ANY_INDEX;
    try_case(subject, &c, s, "positions in any order");
    c.in[QM_ATTENTION_POSITIONS].pattern = QM_CASE_HIGH_INDEX;
    c.must_fail = true;
    try_case(subject, &c, s, "position too high");
    c.in[QM_ATTENTION_POSITIONS].pattern = QM_CASE_NEGATIVE_INDEX;
    try_case(subject, &c, s, "position negative");

    c = usual;
    c.in[QM_ATTENTION_Q].magnitude = 40;
    try_case(subject, &c, s, "sharp softmax");

    c = usual;
    c.in[QM_ATTENTION_Q].pattern = QM_CASE_ONE_NAN;
    try_case(subject, &c, s, "NaN in one query");

    c = usual;
    c.in[QM_ATTENTION_KEYS].limit = s.depth - 1;
    try_case(subject, &c, s, "NaN in the last token's key");

    c = usual;
    c.in[QM_ATTENTION_VALUES].limit = s.depth - 1;
    try_case(subject, &c, s, "NaN in the last token's value");
}

void check_attention_cases(check_subject *subject) {
    const qm_case large = attention((shape){64, 8, 8, 512, 4096}, 4096);
    const qm_tile tile = check_probe(subject, &large).tile;
    const size_t chunk = qm_max(8, tile.rows);
    try_edges(subject, chunk, tile.tokens);
    try_hard_operands(subject, chunk);
}

/* Test cases for attention, whose positions, page table and cache must fit each other. */
#include "op/attention.h"

#include <string.h>

/* Each sequence of a case is this much shorter than the one before, as far as its tokens allow. */
enum { DEPTH_STEP = 97, NAN_BYTE = 0xFF };

/* Single slots lie in order for so long that some chunks can be read in place, and others not. */
enum { SLOT_RUN = 300 };

static int32_t *row_of(const qm_bound_op *op, size_t operand, size_t row) {
    return (int32_t *)(op->operands[operand] + row * op->desc->in[operand].stride[1]);
}

/* The tokens are dealt out to the sequences in runs, and are the last of each. */
static void place_queries(const qm_case *c, const qm_bound_op *op) {
    const qm_case_operand *positions = &c->in[QM_ATTENTION_POSITIONS];
    const size_t tokens = positions->shape[0];
    const size_t sequences = qm_attention_sequences(op->desc);
    const size_t run = qm_div_up(tokens, sequences);
    for (size_t token = 0; token < tokens; token++) {
        const size_t sequence = token / run;
        const size_t depth =
            positions->limit - qm_min(sequence * DEPTH_STEP, positions->limit - run);
        const size_t end = depth - run + token % run + 1;
        const size_t window = c->setting ? qm_min(c->setting, end) : end;
        row_of(op, QM_ATTENTION_POSITIONS, QM_QUERY_LAST)[token] = (int32_t)end - 1;
        if (positions->shape[1] == QM_QUERY_ROWS) {
            row_of(op, QM_ATTENTION_POSITIONS, QM_QUERY_FIRST)[token] = (int32_t)(end - window);
            row_of(op, QM_ATTENTION_POSITIONS, QM_QUERY_SEQUENCE)[token] = (int32_t)sequence;
        }
    }
}

static bool is_seen(const qm_bound_op *op, size_t sequence, size_t first, size_t end) {
    for (size_t token = 0; token < op->desc->out.shape[2]; token++) {
        const qm_visible visible = qm_visible_to(op, token);
        if (visible.sequence == sequence && visible.first < end && first < visible.end) {
            return true;
        }
    }
    return false;
}

static void hide_position(const qm_bound_op *op, size_t sequence, size_t position) {
    for (size_t cache = QM_ATTENTION_KEYS; cache <= QM_ATTENTION_VALUES; cache++) {
        const qm_operand *rows = &op->desc->in[cache];
        for (size_t head = 0; head < rows->shape[2]; head++) {
            uint8_t *row = (uint8_t *)qm_cached_row(op, cache, sequence, position, head);
            memset(row, NAN_BYTE, qm_operand_row_bytes(rows));
        }
    }
}

/* The sequences' pages are interleaved, in falling order. A page that no query sees gets -1. */
static void arrange(const qm_case *c, const qm_bound_op *op) {
    const size_t run = qm_has_single_slots(op->desc) ? SLOT_RUN : 1;
    const size_t sequences = qm_attention_sequences(op->desc);
    const size_t capacity = qm_attention_capacity(op->desc);
    const size_t pages = c->in[QM_ATTENTION_PAGES].shape[0];
    const size_t page_size = c->in[QM_ATTENTION_KEYS].shape[1];
    place_queries(c, op);
    for (size_t sequence = 0; sequence < sequences; sequence++) {
        for (size_t page = 0; page < pages; page++) {
            row_of(op, QM_ATTENTION_PAGES, sequence)[page] =
                (int32_t)(((pages - 1 - page) / run * sequences + sequence) * run + page % run);
        }
        for (size_t position = 0; position < capacity; position++) {
            if (!is_seen(op, sequence, position, position + 1)) {
                hide_position(op, sequence, position);
            }
        }
        for (size_t page = 0; page < pages; page++) {
            if (!is_seen(op, sequence, page * page_size, (page + 1) * page_size)) {
                row_of(op, QM_ATTENTION_PAGES, sequence)[page] = -1;
            }
        }
    }
}

static size_t pages_in_sequence(const qm_attention_shape *s) {
    return s->single_slots ? qm_round_up(s->depth, SLOT_RUN) : qm_div_up(s->depth, QM_PAGE_SIZE);
}

static qm_case_operand cache_of(const qm_attention_shape *s, qm_type type, size_t size) {
    if (s->sequences == 0) {
        return qm_case_tensor(type, size, s->depth + s->spare_slots, s->kv_heads);
    }
    qm_case_operand cache =
        qm_case_tensor(type, size, s->single_slots ? 1 : QM_PAGE_SIZE, s->kv_heads);
    cache.shape[3] = pages_in_sequence(s) * s->sequences;
    return cache;
}

qm_case qm_attention_case(qm_attention_shape s) {
    const size_t value_size = s.value_size ? s.value_size : s.key_size;
    const size_t query_rows = s.window != 0 || s.sequences != 0 ? QM_QUERY_ROWS : 1;
    qm_case c = {
        .op = {.kind = QM_OP_ATTENTION, .scale = 0.4F, .soft_cap = s.soft_cap},
        .in[QM_ATTENTION_Q] = qm_case_floats(s.key_size, s.heads, s.tokens),
        .in[QM_ATTENTION_KEYS] = cache_of(&s, s.types ? s.types[0] : QM_TYPE_F16, s.key_size),
        .in[QM_ATTENTION_VALUES] = cache_of(&s, s.types ? s.types[1] : QM_TYPE_F16, value_size),
        .in[QM_ATTENTION_POSITIONS] =
            qm_case_indices(s.tokens, query_rows, QM_CASE_ANY_INDEX, s.depth),
        .out = qm_case_floats(value_size, s.heads, s.tokens),
        .arrange = arrange,
        .setting = s.window,
    };
    if (s.sinks) {
        c.in[QM_ATTENTION_SINKS] = qm_case_floats(s.heads, 1, 1);
        c.in[QM_ATTENTION_SINKS].magnitude = 8;
    }
    if (s.sequences != 0) {
        c.in[QM_ATTENTION_PAGES] =
            qm_case_indices(pages_in_sequence(&s), s.sequences, QM_CASE_ANY_INDEX, 1);
    }
    return c;
}

size_t qm_attention_cases(qm_case_size size, qm_case *cases) {
    static const qm_type other_types[][2] = {{QM_TYPE_Q8_0, QM_TYPE_F32},
                                             {QM_TYPE_F32, QM_TYPE_Q8_0}};
    qm_attention_shape s = {
        .key_size = size.length,
        .heads = size.rows,
        .kv_heads = 2,
        .tokens = size.slices,
        .depth = 150,
    };
    cases[0] = qm_attention_case(s);
    s = (qm_attention_shape){
        .key_size = 32,
        .heads = size.rows,
        .kv_heads = 2,
        .tokens = size.slices,
        .depth = 300,
        .value_size = 64,
        .window = 60,
        .sequences = 2,
        .sinks = true,
        .soft_cap = 3,
    };
    cases[1] = qm_attention_case(s);
    for (size_t i = 0; i < QM_COUNT(other_types); i++) {
        s.types = other_types[i];
        cases[2 + i] = qm_attention_case(s);
    }
    return 2 + QM_COUNT(other_types);
}

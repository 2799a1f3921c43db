#include "op/attention.h"

#include "op/def.h"

/* If positions could overlap, a few bytes could stand for billions of them, and keep a worker for
 * minutes. The keys limit their number, so the values matter only where the keys are empty. */
static bool positions_are_apart(const qm_operand *cache) {
    return cache->shape[1] <= 1 || cache->stride[1] >= qm_operand_row_bytes(cache);
}

static qm_status check_pages(const qm_operand *keys, const qm_operand *pages) {
    if (!pages->present) {
        return qm_require(keys->shape[3] == 1, "keys in several pages need a page table");
    }
    QM_TRY(
        qm_require(pages->shape[0] * keys->shape[1] <= INT32_MAX, "a sequence has too many pages"));
    return qm_require((keys->shape[1] == QM_PAGE_SIZE || keys->shape[1] == 1) && keys->shape[3] > 0,
                      "with a page table, the keys must be pages of 256 slots, or of one");
}

static qm_status check(const qm_op_desc *op) {
    const qm_operand *keys = &op->in[QM_ATTENTION_KEYS];
    const uint64_t query_rows = op->in[QM_ATTENTION_POSITIONS].shape[1];
    QM_TRY(qm_require(keys->shape[0] <= QM_MAX_HEAD_SIZE && op->out.shape[0] <= QM_MAX_HEAD_SIZE,
                      "the head size must be at most 576"));
    QM_TRY(qm_require(positions_are_apart(keys), "the positions of keys overlap each other"));
    QM_TRY(qm_require(positions_are_apart(&op->in[QM_ATTENTION_VALUES]) || keys->shape[0] > 0,
                      "the positions of values overlap each other"));
    QM_TRY(qm_require(qm_divides(keys->shape[2], op->out.shape[1]),
                      "the query heads must be a multiple of the key heads"));
    QM_TRY(qm_require(query_rows == 1 || query_rows == QM_QUERY_ROWS,
                      "positions must have 1 row, or 3"));
    /* The kernels' tanh has an absolute error, which the cap multiplies. */
    QM_TRY(qm_require(op->soft_cap == 0 || (op->soft_cap >= 1 && op->soft_cap <= 256),
                      "the soft cap must be 0, or from 1 to 256"));
    return check_pages(keys, &op->in[QM_ATTENTION_PAGES]);
}

static qm_cost cost(const qm_bound_op *bound) {
    const qm_op_desc *op = bound->desc;
    const qm_operand *keys = &op->in[QM_ATTENTION_KEYS];
    const qm_operand *values = &op->in[QM_ATTENTION_VALUES];
    const size_t tokens = op->out.shape[2];
    uint64_t seen = (uint64_t)tokens * qm_attention_capacity(op);
    uint64_t read =
        (uint64_t)qm_min(tokens, qm_attention_sequences(op)) * qm_attention_capacity(op);
    if (bound->in[QM_ATTENTION_POSITIONS] != NULL) {
        seen = read = 0;
        for (size_t token = 0; token < tokens; token++) {
            const qm_visible own = qm_visible_to(bound, token);
            seen += own.end - own.first;
        }
        for (size_t token = 0; token < tokens;) {
            const qm_visible run = qm_visible_to_run(bound, &token, tokens);
            read += run.end - run.first;
        }
    }
    const uint64_t slot_bytes =
        keys->shape[2] * (qm_operand_row_bytes(keys) + qm_operand_row_bytes(values));
    return (qm_cost){
        .bytes = qm_operand_bytes(&op->in[QM_ATTENTION_Q]) + read * slot_bytes +
                 qm_operand_bytes(&op->out),
        .multiply_adds = seen * op->out.shape[1] * (keys->shape[0] + values->shape[0]),
    };
}

/* The key or the value that the query at `at` finds at a position. The reference does its own
 * paging, so that it shares no mistake with the kernels. */
static const uint8_t *cached(const qm_bound_op *op, size_t cache, qm_reference_place at,
                             size_t position) {
    const qm_operand *rows = &op->desc->in[cache];
    const size_t kv_head = at.i1 / (op->desc->out.shape[1] / rows->shape[2]);
    size_t page = 0;
    if (op->desc->in[QM_ATTENTION_PAGES].present) {
        const size_t sequence = (size_t)qm_query_number(op, QM_QUERY_SEQUENCE, at.i2);
        page = qm_reference_index(op, QM_ATTENTION_PAGES, position / rows->shape[1], sequence);
    }
    return op->in[cache] + qm_operand_at(rows, position % rows->shape[1], kv_head, page);
}

static double score(const qm_bound_op *op, qm_reference_place at, size_t position) {
    const qm_operand *keys = &op->desc->in[QM_ATTENTION_KEYS];
    const uint8_t *key = cached(op, QM_ATTENTION_KEYS, at, position);
    double sum = 0;
    for (size_t i = 0; i < keys->shape[0]; i++) {
        sum += qm_reference_beside(op, QM_ATTENTION_Q, i, at) *
               qm_reference_element(keys->type, key, i);
    }
    const double cap = op->desc->soft_cap;
    return cap > 0 ? cap * tanh(sum * op->desc->scale / cap) : sum * op->desc->scale;
}

/* On Q8_0 values, a kernel may round each weight times its block's scale to 15 bits, relative to
 * the greatest such product in the page. */
typedef struct page_rounding {
    double greatest[QM_MAX_HEAD_SIZE / QM_Q8_0_SIZE];
    double codes[QM_MAX_HEAD_SIZE]; /* the sums of their magnitudes */
} page_rounding;

static void count_rounding(page_rounding *page, double weight, const uint8_t *value, size_t size) {
    for (size_t i = 0; i < size; i++) {
        const size_t block = i / QM_Q8_0_SIZE;
        const uint8_t *bytes = value + block * QM_Q8_0_BYTES;
        const double scale = fabs(qm_reference_element(QM_TYPE_F16, bytes, 0));
        page->greatest[block] = fmax(page->greatest[block], weight * scale);
        page->codes[i] += fabs((double)(int8_t)bytes[QM_Q8_0_CODES_AT + i % QM_Q8_0_SIZE]);
    }
}

static void end_page(page_rounding *page, size_t size, qm_exact *out) {
    for (size_t i = 0; i < size; i++) {
        out[i].rounding += page->greatest[i / QM_Q8_0_SIZE] * 0x1p-16 * page->codes[i];
    }
    *page = (page_rounding){0};
}

static void reference(const qm_bound_op *op, qm_reference_place at, qm_exact *out) {
    const qm_operand *values = &op->desc->in[QM_ATTENTION_VALUES];
    const size_t first = (size_t)qm_query_number(op, QM_QUERY_FIRST, at.i2);
    const size_t last = (size_t)qm_query_number(op, QM_QUERY_LAST, at.i2);
    const double sink = op->desc->in[QM_ATTENTION_SINKS].present
                            ? qm_reference_at(op, QM_ATTENTION_SINKS, at.i1, 0, 0, 0)
                            : -__builtin_inf();
    double greatest = sink;
    for (size_t position = first; position <= last; position++) {
        greatest = fmax(greatest, score(op, at, position));
    }
    double total = exp(sink - greatest);
    page_rounding page = {0};
    for (size_t position = first; position <= last; position++) {
        const uint8_t *value = cached(op, QM_ATTENTION_VALUES, at, position);
        const double weight = exp(score(op, at, position) - greatest);
        total += weight;
        for (size_t i = 0; i < values->shape[0]; i++) {
            qm_exact_add(&out[i], weight * qm_reference_element(values->type, value, i));
        }
        if (values->type == QM_TYPE_Q8_0) {
            count_rounding(&page, weight, value, values->shape[0]);
        }
        if (position == last || (position + 1) % QM_PAGE_SIZE == 0) {
            end_page(&page, values->shape[0], out);
        }
    }
    for (size_t i = 0; i < values->shape[0]; i++) {
        out[i] =
            (qm_exact){out[i].value / total, out[i].magnitude / total, out[i].rounding / total};
    }
}

const qm_op_def qm_attention_def = {
    .name = "attention",
    .in[QM_ATTENTION_Q] = {"q", QM_TYPE_F32, "KHT"},
    .in[QM_ATTENTION_KEYS] = {"keys", QM_CACHE_TYPES, "KPGN"},
    .in[QM_ATTENTION_VALUES] = {"values", QM_CACHE_TYPES, "VPGN"},
    .in[QM_ATTENTION_POSITIONS] = {"positions", QM_TYPE_I32, "TR", .is_index = true},
    .in[QM_ATTENTION_SINKS] = {"sinks", QM_TYPE_F32, "H", .optional = true},
    .in[QM_ATTENTION_PAGES] = {"pages", QM_TYPE_I32, "CS", .optional = true, .is_index = true},
    .out = {"out", QM_TYPE_F32, "VHT"},
    .check = check,
    .cost = cost,
    .reference = QM_HOST_ONLY(reference),
    .cases = QM_HOST_ONLY(qm_attention_cases),
    .self_test_size = {72, 6, 3},
};

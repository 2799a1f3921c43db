#include "stage/attention_rows.h"

enum { ROWS_AHEAD = 8 };

static size_t chunk_bytes(const qm_operand *cache) {
    return QM_ATTENTION_CHUNK * qm_operand_row_bytes(cache);
}

size_t qm_gathering_bytes(const qm_op_desc *op) {
    const size_t bytes =
        chunk_bytes(&op->in[QM_ATTENTION_KEYS]) + chunk_bytes(&op->in[QM_ATTENTION_VALUES]);
    return qm_has_single_slots(op) ? bytes : 0;
}

/* Whether the seen positions have consecutive slots. Kernels may also read the chunk's earlier
 * rows, which must therefore lie within the cache. */
static bool lie_in_order(const int32_t *slots, qm_chunk_range seen) {
    const uint32_t origin = (uint32_t)slots[seen.first] - seen.first;
    uint32_t differences = 0;
    for (uint32_t i = seen.first; i < seen.end; i++) {
        differences |= (uint32_t)slots[i] ^ (origin + i);
    }
    return differences == 0 && slots[seen.first] >= seen.first;
}

/* A position between the ranges of two queries is seen by neither, so its slot has not been checked
 * and may be out of range. */
static void gather(const qm_operand *cache, const uint8_t *head, const int32_t *slots,
                   qm_chunk_range seen, uint8_t *room) {
    const size_t bytes = qm_operand_row_bytes(cache);
    for (size_t i = seen.first; i < seen.end; i++) {
        const uint32_t ahead = (uint32_t)slots[qm_min(i + ROWS_AHEAD, seen.end - 1U)];
        for (size_t at = 0; ahead < cache->shape[3] && at < bytes; at += QM_CACHE_LINE) {
            __builtin_prefetch(head + ahead * cache->stride[3] + at);
        }
        if ((uint32_t)slots[i] < cache->shape[3]) {
            __builtin_memcpy(room + i * bytes, head + (size_t)slots[i] * cache->stride[3], bytes);
        }
    }
}

bool qm_find_chunk_rows(const qm_bound_op *op, qm_chunk chunk, uint8_t *room,
                        qm_attention_call *call) {
    const int32_t *slots =
        qm_has_single_slots(op->desc) ? qm_pages_of(op, chunk.sequence) + chunk.start : NULL;
    const bool in_place = slots == NULL || lie_in_order(slots, chunk.seen);
    for (size_t index = QM_ATTENTION_KEYS; index <= QM_ATTENTION_VALUES; index++) {
        const qm_operand *cache = &op->desc->in[index];
        const uint8_t *head = op->in[index] + chunk.kv_head * cache->stride[2];
        qm_cache_rows *rows = index == QM_ATTENTION_KEYS ? &call->keys : &call->values;
        *rows = (qm_cache_rows){.size = cache->shape[0], .type = cache->type};
        if (slots == NULL) {
            rows->first = qm_cached_row(op, index, chunk.sequence, chunk.start, chunk.kv_head);
            rows->stride = cache->stride[1];
        } else if (in_place) {
            rows->first =
                head + (size_t)(slots[chunk.seen.first] - chunk.seen.first) * cache->stride[3];
            rows->stride = cache->stride[3];
        } else {
            gather(cache, head, slots, chunk.seen, room);
            rows->first = room;
            rows->stride = qm_operand_row_bytes(cache);
            room += chunk_bytes(cache);
        }
    }
    return in_place;
}

static qm_status check_positions(const qm_bound_op *op, size_t token) {
    const int32_t last = qm_query_number(op, QM_QUERY_LAST, token);
    QM_TRY(qm_check_index(QM_INDEX_POSITION, last, qm_attention_capacity(op->desc)));
    QM_TRY(qm_check_index(QM_INDEX_FIRST_POSITION, qm_query_number(op, QM_QUERY_FIRST, token),
                          (size_t)last + 1));
    return qm_check_index(QM_INDEX_SEQUENCE, qm_query_number(op, QM_QUERY_SEQUENCE, token),
                          qm_attention_sequences(op->desc));
}

/* What the token before saw has been checked already. */
static qm_status check_pages(const qm_bound_op *op, qm_visible own, qm_visible before) {
    const qm_operand *keys = &op->desc->in[QM_ATTENTION_KEYS];
    const bool follows = own.sequence == before.sequence && own.first >= before.first;
    const size_t first = (follows ? qm_max(own.first, before.end) : own.first) / keys->shape[1];
    const size_t end = qm_div_up(own.end, keys->shape[1]);
    const int32_t *pages = qm_pages_of(op, own.sequence);
    for (size_t i = first; i < end; i++) {
        if ((uint32_t)pages[i] >= keys->shape[3]) {
            return qm_check_index(QM_INDEX_PAGE, pages[i], keys->shape[3]);
        }
    }
    return QM_OK;
}

qm_status qm_check_visible(const qm_bound_op *op) {
    qm_visible before = {0};
    for (size_t token = 0; token < op->desc->out.shape[2]; token++) {
        QM_TRY(check_positions(op, token));
        if (op->desc->in[QM_ATTENTION_PAGES].present) {
            const qm_visible own = qm_visible_to(op, token);
            QM_TRY(check_pages(op, own, before));
            before = own;
        }
    }
    return QM_OK;
}

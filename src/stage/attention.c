/* The attention schedule.
 *
 * The queries of one KV head are numbered token by token, and taken in blocks. Each chunk of
 * absolute positions gives each query a partial softmax, and a query's partials are merged in
 * rising order. With blocks enough for the team, one worker takes a block through all its chunks.
 * Otherwise, as in generation, the chunks are shared out too and their partials meet in shared
 * scratch. Both ways do the same arithmetic. */
#include "stage/schedule.h"
#include "stage/vector_code.h"

enum { MOST_QUERIES = 64, TILES_PER_WORKER = 8, SOLO_MULTIPLY_ADDS = 1 << 16 };

typedef struct attention {
    const qm_bound_op *op;
    const qm_vector_code *code;
    size_t head_size;
    size_t group;   /* query heads for each KV head */
    size_t queries; /* for each KV head */
    size_t block_size;
    size_t blocks; /* for each KV head */
    size_t partial_bytes;

    /* In private scratch. */
    float *scaled_queries;
    float *scores;
    uint8_t *running;
    uint8_t *fresh;
} attention;

typedef struct block {
    size_t kv_head;
    size_t first;
    size_t count;
} block;

static size_t padded_size(size_t head_size) {
    return qm_round_up(head_size, 2 * QM_MOST_LANES);
}

static size_t partial_bytes(size_t head_size) {
    return sizeof(qm_partial) + padded_size(head_size) * sizeof(float);
}

static qm_tiling cut(const qm_op_desc *op, const void *code, const qm_limits *limits) {
    (void)code;
    const size_t head_size = op->out.shape[0];
    const size_t kv_heads = qm_max(1, op->in[QM_ATTENTION_KEYS].shape[2]);
    const size_t all_queries = qm_max(1, qm_operand_rows(&op->out));
    const size_t queries = qm_div_up(all_queries, kv_heads);
    const size_t bytes_per_query = (padded_size(head_size) + QM_ATTENTION_CHUNK) * sizeof(float) +
                                   2 * partial_bytes(head_size);
    const size_t most = qm_min(MOST_QUERIES, limits->private_bytes / bytes_per_query);
    const size_t block_size = qm_min(queries, qm_even_part(queries, most, QM_ATTENTION_QUERIES));
    qm_tiling tiling = {
        .tile = {.rows = QM_ATTENTION_CHUNK,
                 .tokens = (uint32_t)block_size,
                 .depth = (uint32_t)head_size},
        .stages = 1,
        .private_bytes = (uint32_t)(block_size * bytes_per_query),
        .solo = limits->threads == 1 ||
                qm_op_cost(&(qm_bound_op){.desc = op}).multiply_adds < SOLO_MULTIPLY_ADDS,
    };

    /* To share the chunks out, each query needs a running partial and one for each chunk. */
    const size_t chunks = qm_div_up(op->in[QM_ATTENTION_KEYS].shape[1], QM_ATTENTION_CHUNK);
    const size_t slots = limits->shared_bytes / (all_queries * partial_bytes(head_size));
    const size_t tiles = kv_heads * qm_div_up(queries, block_size);
    if (!tiling.solo && tiles < TILES_PER_WORKER * limits->threads && chunks > 1 && slots > 2) {
        const size_t stage_chunks = qm_min(chunks, slots - 1);
        tiling.stage_depth = (uint32_t)stage_chunks;
        tiling.stages = (uint32_t)qm_div_up(chunks, stage_chunks);
        tiling.shared_bytes =
            (uint32_t)((stage_chunks + 1) * all_queries * partial_bytes(head_size));
    }
    return tiling;
}

/* The later blocks of a prompt see the most positions, so they go first. */
static block block_at(const attention *a, size_t index) {
    const size_t first = (a->blocks - 1 - index % a->blocks) * a->block_size;
    return (block){index / a->blocks, first, qm_min(a->block_size, a->queries - first)};
}

static size_t depth_of(const attention *a, size_t query) {
    return (size_t)((const int32_t *)a->op->in[QM_ATTENTION_POSITIONS])[query / a->group] + 1;
}

static size_t row_of(const attention *a, const qm_operand *operand, size_t kv_head, size_t query) {
    return qm_operand_at(operand, kv_head * a->group + query % a->group, query / a->group, 0);
}

static void load_queries(const attention *a, const block *b) {
    const float log2_e = 1.44269504F;
    const size_t padded = padded_size(a->head_size);
    __builtin_memset(a->scaled_queries, 0, b->count * padded * sizeof(float));
    for (size_t i = 0; i < b->count; i++) {
        const uint8_t *query =
            a->op->in[QM_ATTENTION_Q] +
            row_of(a, &a->op->desc->in[QM_ATTENTION_Q], b->kv_head, b->first + i);
        a->code->add_scaled((const float *)query, a->op->desc->scale * log2_e, a->head_size,
                            a->scaled_queries + i * padded);
    }
}

/* Writes a partial for each query that sees some of the chunk. Returns whether any does. The worker
 * is going through the chunks from `first` up to `end`. */
static bool attend_chunk(const attention *a, const block *b, size_t chunk, size_t first, size_t end,
                         uint8_t *partials) {
    const size_t start = chunk * QM_ATTENTION_CHUNK;
    uint32_t visible[MOST_QUERIES];
    bool any = false;
    for (size_t i = 0; i < b->count; i++) {
        const size_t depth = depth_of(a, b->first + i);
        visible[i] = (uint32_t)qm_min(depth - qm_min(depth, start), QM_ATTENTION_CHUNK);
        any |= depth > start;
    }
    if (any) {
        const qm_operand *keys = &a->op->desc->in[QM_ATTENTION_KEYS];
        const qm_operand *values = &a->op->desc->in[QM_ATTENTION_VALUES];
        const size_t next = start + QM_ATTENTION_CHUNK;
        const bool has_next = chunk + 1 < end && next + QM_ATTENTION_CHUNK <= depth_of(a, b->first);
        a->code->attend(&(qm_attention_call){
            .head_size = a->head_size,
            .query_count = b->count,
            .queries = a->scaled_queries,
            .query_stride = padded_size(a->head_size),
            .visible = visible,
            .keys = a->op->in[QM_ATTENTION_KEYS] + qm_operand_at(keys, start, b->kv_head, 0),
            .key_stride = keys->stride[1],
            .values = a->op->in[QM_ATTENTION_VALUES] + qm_operand_at(values, start, b->kv_head, 0),
            .value_stride = values->stride[1],
            .next_keys =
                has_next ? a->op->in[QM_ATTENTION_KEYS] + qm_operand_at(keys, next, b->kv_head, 0)
                         : NULL,
            .keys_fetched = chunk > first && next <= depth_of(a, b->first),
            .scores = a->scores,
            .partials = partials,
            .partial_stride = a->partial_bytes,
        });
    }
    return any;
}

static void merge_chunk(const attention *a, const block *b, size_t chunk, uint8_t *running,
                        const uint8_t *fresh) {
    for (size_t i = 0; i < b->count; i++) {
        if (depth_of(a, b->first + i) > chunk * QM_ATTENTION_CHUNK) {
            a->code->merge((qm_partial *)(running + i * a->partial_bytes),
                           (const qm_partial *)(fresh + i * a->partial_bytes), a->head_size);
        }
    }
}

static void write_output(const attention *a, const block *b, const uint8_t *partials) {
    for (size_t i = 0; i < b->count; i++) {
        const qm_partial *partial = (const qm_partial *)(partials + i * a->partial_bytes);
        float *out = (float *)(a->op->out + row_of(a, &a->op->desc->out, b->kv_head, b->first + i));
        __builtin_memset(out, 0, a->head_size * sizeof *out);
        a->code->add_scaled(partial->values, 1 / partial->total, a->head_size, out);
    }
}

static void attend_whole_blocks(qm_worker *worker, const attention *a, size_t all_blocks) {
    for (size_t tile = 0; qm_phase_claim(worker, all_blocks, &tile);) {
        const block b = block_at(a, tile);
        load_queries(a, &b);
        attend_chunk(a, &b, 0, 0, SIZE_MAX, a->running);
        for (size_t chunk = 1; attend_chunk(a, &b, chunk, 0, SIZE_MAX, a->fresh); chunk++) {
            merge_chunk(a, &b, chunk, a->running, a->fresh);
        }
        write_output(a, &b, a->running);
    }
}

/* Shared scratch holds slots of one partial for each query. Slot 0 has the running ones, which
 * start as chunk 0's, and the other slots have the further chunks of one stage. */
static uint8_t *slot_of(qm_worker *worker, const attention *a, const block *b, size_t slot) {
    const size_t all_queries = qm_operand_rows(&a->op->desc->out);
    const size_t query = b->kv_head * a->queries + b->first;
    return worker->shared_scratch + (slot * all_queries + query) * a->partial_bytes;
}

static qm_status attend_shared_chunks(qm_worker *worker, const attention *a, size_t all_blocks,
                                      size_t chunks, size_t stage_chunks) {
    for (size_t merged = 0; merged < chunks - 1; merged += stage_chunks) {
        const size_t first_slot = merged == 0 ? 0 : 1;
        const size_t end_slot = qm_min(stage_chunks + 1, chunks - merged);
        const size_t slots = end_slot - first_slot;
        if (merged > 0) {
            QM_TRY(qm_phase_begin(worker, false));
        }
        /* A tile is a run of chunks, as long as leaves every worker several tiles. */
        const size_t run =
            qm_even_part(slots, all_blocks * slots / (TILES_PER_WORKER * worker->count), 1);
        const size_t runs = qm_div_up(slots, run);
        for (size_t tile = 0; qm_phase_claim(worker, all_blocks * runs, &tile);) {
            const block b = block_at(a, tile / runs);
            const size_t first = first_slot + tile % runs * run;
            const size_t end = qm_min(end_slot, first + run);
            load_queries(a, &b);
            for (size_t slot = first; slot < end; slot++) {
                attend_chunk(a, &b, merged + slot, merged + first, merged + end,
                             slot_of(worker, a, &b, slot));
            }
        }
        QM_TRY(qm_phase_begin(worker, false));
        for (size_t tile = 0; qm_phase_claim(worker, all_blocks, &tile);) {
            const block b = block_at(a, tile);
            uint8_t *running = slot_of(worker, a, &b, 0);
            for (size_t slot = 1; slot < end_slot; slot++) {
                merge_chunk(a, &b, merged + slot, running, slot_of(worker, a, &b, slot));
            }
            if (merged + end_slot == chunks) {
                write_output(a, &b, running);
            }
        }
    }
    return QM_OK;
}

static qm_status count_chunks(const qm_bound_op *op, size_t *chunks) {
    const int32_t *positions = (const int32_t *)op->in[QM_ATTENTION_POSITIONS];
    for (size_t t = 0; t < op->desc->out.shape[2]; t++) {
        QM_TRY(qm_check_index(QM_INDEX_POSITION, positions[t],
                              op->desc->in[QM_ATTENTION_KEYS].shape[1]));
        *chunks = qm_max(*chunks, (size_t)positions[t] / QM_ATTENTION_CHUNK + 1);
    }
    return QM_OK;
}

static qm_status run(qm_worker *worker, const qm_launch *launch) {
    QM_TRY(qm_phase_begin(worker, launch->tiling->solo));
    if (qm_phase_sits_out(worker)) {
        return QM_OK;
    }
    size_t chunks = 0;
    QM_TRY(count_chunks(&launch->op, &chunks));

    const qm_op_desc *op = launch->op.desc;
    const size_t kv_heads = op->in[QM_ATTENTION_KEYS].shape[2];
    attention a = {
        .op = &launch->op,
        .code = launch->code,
        .head_size = op->out.shape[0],
        .group = op->out.shape[1] / kv_heads,
        .queries = qm_operand_rows(&op->out) / kv_heads,
        .block_size = launch->tiling->tile.tokens,
        .partial_bytes = partial_bytes(op->out.shape[0]),
        .scaled_queries = (float *)worker->private_scratch,
    };
    a.blocks = qm_div_up(a.queries, a.block_size);
    a.scores = a.scaled_queries + a.block_size * padded_size(a.head_size);
    a.running = (uint8_t *)(a.scores + a.block_size * QM_ATTENTION_CHUNK);
    a.fresh = a.running + a.block_size * a.partial_bytes;

    if (chunks > 1 && launch->tiling->stage_depth > 0) {
        return attend_shared_chunks(worker, &a, kv_heads * a.blocks, chunks,
                                    launch->tiling->stage_depth);
    }
    attend_whole_blocks(worker, &a, kv_heads * a.blocks);
    return QM_OK;
}

const qm_schedule qm_attention_schedule = {cut, run, NULL};

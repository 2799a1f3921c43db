/* The schedule of attention.
 *
 * The queries of one KV head are numbered token by token, and taken in blocks. Positions are taken
 * in chunks, each of which is one page of a paged cache. A chunk gives each query a partial
 * softmax, and a query's partials are merged in rising order. With blocks enough for the team, one
 * worker takes a block through all its chunks. Otherwise, as in decoding, the chunks are shared out
 * too and their partials meet in shared scratch, where the last worker to finish a block merges
 * them. Both ways do the same arithmetic. */
#include "stage/attention_rows.h"
#include "stage/schedule.h"

enum {
    TILES_PER_WORKER = 8,
    BLOCKS_PER_WORKER = 4,   /* with fewer, chunks are shared out too */
    LEAST_PROMPT_BLOCK = 16, /* fewer queries would not repay the transposing of keys */
    SOLO_MULTIPLY_ADDS = 1 << 16,
};

typedef struct attention {
    const qm_bound_op *op;
    const qm_vector_code *code;
    size_t key_size;
    size_t value_size;
    size_t group;   /* query heads for each KV head */
    size_t queries; /* for each KV head */
    size_t block_size;
    size_t blocks; /* for each KV head */
    size_t all_blocks;
    size_t partial_bytes;

    /* In private scratch. */
    float *scaled_queries;
    float *scores;
    uint8_t *running;
    uint8_t *fresh;

    uint8_t *gathered; /* the worker's room in shared scratch, which starts with these */
} attention;

/* Those queries of a block that follow each other and are of one sequence. */
typedef struct query_run {
    size_t kv_head;
    size_t first;
    size_t count; /* 0 after the block's last run */
    size_t block_end;
    size_t sequence;
    size_t first_chunk; /* the chunks that hold all that the queries see */
    size_t end_chunk;
} query_run;

static size_t padded_size(size_t head_size) {
    return qm_round_up(head_size, 2 * QM_MOST_LANES);
}

static size_t partial_bytes(size_t value_size) {
    return sizeof(qm_partial) + padded_size(value_size) * sizeof(float);
}

static size_t private_bytes_per_query(const qm_op_desc *op) {
    const size_t key_size = op->in[QM_ATTENTION_KEYS].shape[0];
    return (padded_size(key_size) + QM_ATTENTION_CHUNK) * sizeof(float) +
           2 * partial_bytes(op->out.shape[0]);
}

/* Queries of different sequences share no keys, so a block need be no longer than a sequence's. */
static size_t choose_block_size(const qm_op_desc *op, size_t queries, const qm_limits *limits) {
    const size_t per_sequence = qm_div_up(queries, qm_max(1, qm_attention_sequences(op)));
    const size_t for_team = qm_operand_rows(&op->out) / (BLOCKS_PER_WORKER * limits->threads);
    const size_t most = qm_min(qm_clamp(for_team, LEAST_PROMPT_BLOCK, QM_ATTENTION_MOST_QUERIES),
                               limits->private_bytes / private_bytes_per_query(op));
    return qm_min(per_sequence, qm_even_part(per_sequence, most, QM_ATTENTION_QUERIES));
}

/* After any rooms for gathering, shared scratch has a count for each block, of its tiles that are
 * done. */
static size_t counts_bytes(size_t all_queries) {
    return qm_round_up(all_queries * sizeof(atomic_uint), QM_CACHE_LINE);
}

/* To share the chunks out, each query needs a running partial and one for each chunk. */
static void share_chunks(const qm_op_desc *op, const qm_limits *limits, qm_tiling *tiling) {
    const size_t all_queries = qm_max(1, qm_operand_rows(&op->out));
    const size_t set_bytes = all_queries * partial_bytes(op->out.shape[0]);
    const size_t before =
        qm_min(tiling->shared_bytes + counts_bytes(all_queries), limits->shared_bytes);
    const size_t sets = (limits->shared_bytes - before) / set_bytes;
    const size_t chunks = qm_div_up(qm_attention_capacity(op), QM_ATTENTION_CHUNK);
    if (chunks > 1 && sets > 2) {
        tiling->stage_depth = (uint32_t)qm_min(chunks, sets - 1);
        tiling->stages = (uint32_t)qm_div_up(chunks, tiling->stage_depth);
        tiling->shared_bytes = (uint32_t)(before + (tiling->stage_depth + 1) * set_bytes);
    }
}

/* Into how many tiles a block's chunks are cut, so that every worker has several. */
static size_t parts_per_block(size_t all_blocks, size_t chunks, uint32_t workers) {
    const size_t wanted_tiles = TILES_PER_WORKER * qm_max(1, workers);
    return qm_div_up(chunks, qm_even_part(chunks, all_blocks * chunks / wanted_tiles, 1));
}

static qm_tiling cut(const qm_op_desc *op, const void *code, const qm_limits *limits) {
    (void)code;
    const size_t kv_heads = qm_max(1, op->in[QM_ATTENTION_KEYS].shape[2]);
    const size_t queries = qm_div_up(qm_max(1, qm_operand_rows(&op->out)), kv_heads);
    const size_t block_size = choose_block_size(op, queries, limits);
    const size_t all_blocks = kv_heads * qm_div_up(queries, block_size);
    qm_tiling tiling = {
        .tile = {.rows = QM_ATTENTION_CHUNK,
                 .tokens = (uint32_t)block_size,
                 .depth = (uint32_t)op->in[QM_ATTENTION_KEYS].shape[0]},
        .stages = 1,
        .shared_bytes = (uint32_t)(limits->threads * qm_gathering_bytes(op)),
        .private_bytes = (uint32_t)(block_size * private_bytes_per_query(op)),
        .solo = limits->threads == 1 ||
                qm_op_cost(&(qm_bound_op){.desc = op}).multiply_adds < SOLO_MULTIPLY_ADDS,
    };
    if (!tiling.solo && all_blocks < BLOCKS_PER_WORKER * limits->threads) {
        share_chunks(op, limits, &tiling);
    }
    const size_t chunks = qm_max(1, tiling.stage_depth);
    tiling.tiles = (uint32_t)(all_blocks * parts_per_block(all_blocks, chunks, limits->threads));
    tiling.barriers = tiling.solo ? 0 : tiling.stages;
    return tiling;
}

static query_run next_run(const attention *a, query_run run) {
    run.first += run.count;
    run.count = 0;
    if (run.first < run.block_end) {
        size_t token = run.first / a->group;
        const qm_visible all = qm_visible_to_run(a->op, &token, qm_div_up(run.block_end, a->group));
        run.count = qm_min(run.block_end, token * a->group) - run.first;
        run.sequence = all.sequence;
        run.first_chunk = all.first / QM_ATTENTION_CHUNK;
        run.end_chunk = qm_div_up(all.end, QM_ATTENTION_CHUNK);
    }
    return run;
}

/* The later blocks of a prompt see the most positions, so they go first, and other workers take
 * the light ones from the end of a share. */
static query_run first_run(const attention *a, size_t block) {
    const size_t first = (a->blocks - 1 - block % a->blocks) * a->block_size;
    return next_run(a, (query_run){.kv_head = block / a->blocks,
                                   .first = first,
                                   .block_end = qm_min(first + a->block_size, a->queries)});
}

static size_t head_of(const attention *a, const query_run *run, size_t i) {
    return run->kv_head * a->group + (run->first + i) % a->group;
}

static size_t row_of(const attention *a, size_t operand, const query_run *run, size_t i) {
    return qm_operand_at(&a->op->desc->operands[operand], head_of(a, run, i),
                         (run->first + i) / a->group, 0);
}

/* What each of the run's queries sees of a chunk. Returns the range that covers it all. */
static qm_chunk_range find_ranges(const attention *a, const query_run *run, size_t chunk,
                                  qm_chunk_range *ranges) {
    const size_t start = chunk * QM_ATTENTION_CHUNK;
    qm_chunk_range all = {QM_ATTENTION_CHUNK, 0};
    for (size_t i = 0, token = run->first / a->group; i < run->count; token++) {
        const qm_visible visible = qm_visible_to(a->op, token);
        const size_t first = qm_max(visible.first, start);
        const size_t end = qm_min(visible.end, start + QM_ATTENTION_CHUNK);
        qm_chunk_range range = {0};
        if (first < end) {
            range = (qm_chunk_range){(uint16_t)(first - start), (uint16_t)(end - start)};
            all.first = (uint16_t)qm_min(all.first, range.first);
            all.end = (uint16_t)qm_max(all.end, range.end);
        }
        for (; i < qm_min(run->count, (token + 1) * a->group - run->first); i++) {
            ranges[i] = range;
        }
    }
    return all;
}

static void load_queries(const attention *a, const query_run *run) {
    const size_t padded = padded_size(a->key_size);
    __builtin_memset(a->scaled_queries, 0, run->count * padded * sizeof(float));
    for (size_t i = 0; i < run->count; i++) {
        const uint8_t *query = a->op->in[QM_ATTENTION_Q] + row_of(a, QM_ATTENTION_Q, run, i);
        a->code->add_scaled((const float *)query, a->op->desc->scale * QM_LOG2_E, a->key_size,
                            a->scaled_queries + i * padded);
    }
}

/* A sink counts as one more position, whose score is given and whose value is zero. */
static void start_partials(const attention *a, const query_run *run, uint8_t *running) {
    const float *sinks = (const float *)a->op->in[QM_ATTENTION_SINKS];
    __builtin_memset(running, 0, run->count * a->partial_bytes);
    for (size_t i = 0; i < run->count; i++) {
        qm_partial *partial = (qm_partial *)(running + i * a->partial_bytes);
        partial->greatest = sinks ? sinks[head_of(a, run, i)] * QM_LOG2_E : -__FLT_MAX__;
        partial->total = sinks ? 1 : 0;
    }
}

/* Whether the run's first query sees a chunk from start to end. */
static bool sees_whole(const attention *a, const query_run *run, size_t chunk) {
    const qm_visible visible = qm_visible_to(a->op, run->first / a->group);
    return visible.first <= chunk * QM_ATTENTION_CHUNK &&
           (chunk + 1) * QM_ATTENTION_CHUNK <= visible.end;
}

/* Writes a partial for each query that sees some of the chunk. The worker is going through the
 * chunks from `first` up to `end`. */
static void attend_chunk(const attention *a, const query_run *run, size_t chunk, size_t first,
                         size_t end, uint8_t *partials) {
    qm_chunk_range ranges[QM_ATTENTION_MOST_QUERIES];
    const qm_chunk place = {run->sequence, run->kv_head, chunk * QM_ATTENTION_CHUNK,
                            find_ranges(a, run, chunk, ranges)};
    if (place.seen.end == 0) {
        return;
    }
    qm_attention_call call = {
        .query_count = run->count,
        .queries = a->scaled_queries,
        .query_stride = padded_size(a->key_size),
        .ranges = ranges,
        .soft_cap = a->op->desc->soft_cap * QM_LOG2_E,
        .keys_fetched = chunk > first && sees_whole(a, run, chunk),
        .scores = a->scores,
        .partials = partials,
        .partial_stride = a->partial_bytes,
    };
    const bool in_place = qm_find_chunk_rows(a->op, place, a->gathered, &call);
    if (in_place && chunk + 1 < end && sees_whole(a, run, chunk + 1)) {
        call.next_keys = qm_cached_row(a->op, QM_ATTENTION_KEYS, run->sequence,
                                       place.start + QM_ATTENTION_CHUNK, run->kv_head);
    }
    a->code->attend(&call);
}

static void merge_chunk(const attention *a, const query_run *run, size_t chunk, uint8_t *running,
                        const uint8_t *fresh) {
    qm_chunk_range ranges[QM_ATTENTION_MOST_QUERIES];
    find_ranges(a, run, chunk, ranges);
    for (size_t i = 0; i < run->count; i++) {
        if (ranges[i].end > 0) {
            a->code->merge((qm_partial *)(running + i * a->partial_bytes),
                           (const qm_partial *)(fresh + i * a->partial_bytes), a->value_size);
        }
    }
}

static void write_output(const attention *a, const query_run *run, const uint8_t *partials) {
    for (size_t i = 0; i < run->count; i++) {
        const qm_partial *partial = (const qm_partial *)(partials + i * a->partial_bytes);
        float *out = (float *)(a->op->out + row_of(a, QM_OUT, run, i));
        __builtin_memset(out, 0, a->value_size * sizeof *out);
        a->code->add_scaled(partial->values, 1 / partial->total, a->value_size, out);
    }
}

static void attend_whole_block(const attention *a, size_t block) {
    for (query_run run = first_run(a, block); run.count > 0; run = next_run(a, run)) {
        load_queries(a, &run);
        start_partials(a, &run, a->running);
        for (size_t chunk = run.first_chunk; chunk < run.end_chunk; chunk++) {
            attend_chunk(a, &run, chunk, run.first_chunk, run.end_chunk, a->fresh);
            merge_chunk(a, &run, chunk, a->running, a->fresh);
        }
        write_output(a, &run, a->running);
    }
}

/* When chunks are shared out, a stage takes some of each run's, counted from the run's first. */
typedef struct stage {
    atomic_uint *tiles_done; /* of each block; NULL if blocks are taken whole */
    uint8_t *sets;
    size_t first;
    size_t chunks;
    size_t parts; /* the tiles of a block */
    bool is_last;
} stage;

/* Shared scratch holds sets of one partial for each query. Set 0 has the running ones, and the
 * others are for the chunks of the stage. */
static uint8_t *partials_of(const attention *a, const stage *s, const query_run *run, size_t set) {
    const size_t all_queries = qm_operand_rows(&a->op->desc->out);
    const size_t query = run->kv_head * a->queries + run->first;
    return s->sets + (set * all_queries + query) * a->partial_bytes;
}

/* Takes the stage's chunks from `first` up to `end`. */
static void attend_part_of_block(const attention *a, const stage *s, size_t block, size_t first,
                                 size_t end) {
    for (query_run run = first_run(a, block); run.count > 0; run = next_run(a, run)) {
        const size_t base = run.first_chunk + s->first;
        const size_t end_chunk = qm_min(run.end_chunk, base + end);
        load_queries(a, &run);
        for (size_t chunk = base + first; chunk < end_chunk; chunk++) {
            attend_chunk(a, &run, chunk, base + first, end_chunk,
                         partials_of(a, s, &run, 1 + chunk - base));
        }
    }
}

static void merge_stage(const attention *a, const stage *s, size_t block) {
    for (query_run run = first_run(a, block); run.count > 0; run = next_run(a, run)) {
        const size_t base = run.first_chunk + s->first;
        uint8_t *running = partials_of(a, s, &run, 0);
        if (s->first == 0) {
            start_partials(a, &run, running);
        }
        for (size_t chunk = base; chunk < qm_min(run.end_chunk, base + s->chunks); chunk++) {
            merge_chunk(a, &run, chunk, running, partials_of(a, s, &run, 1 + chunk - base));
        }
        if (s->is_last) {
            write_output(a, &run, running);
        }
    }
}

static void attend_shared_tile(const attention *a, const stage *s, size_t tile) {
    const size_t block = tile / s->parts;
    const size_t part = tile % s->parts;
    attend_part_of_block(a, s, block, s->chunks * part / s->parts,
                         s->chunks * (part + 1) / s->parts);
    if (atomic_fetch_add_explicit(&s->tiles_done[block], 1, memory_order_acq_rel) + 1 == s->parts) {
        merge_stage(a, s, block);
    }
}

/* The most chunks that any run of queries goes through. */
static size_t count_chunks(const qm_bound_op *op) {
    const size_t tokens = op->desc->out.shape[2];
    size_t most = 0;
    for (size_t token = 0; token < tokens;) {
        const qm_visible all = qm_visible_to_run(op, &token, tokens);
        most =
            qm_max(most, qm_div_up(all.end, QM_ATTENTION_CHUNK) - all.first / QM_ATTENTION_CHUNK);
    }
    return most;
}

static void set_block_size(attention *a, size_t block_size) {
    a->block_size = block_size;
    a->blocks = qm_div_up(a->queries, block_size);
    a->all_blocks = a->blocks * a->op->desc->in[QM_ATTENTION_KEYS].shape[2];
}

/* How the group's phase is cut, now that the positions are known. Returns false after the last. */
static bool cut_phase(const qm_group *group, attention *a, stage *s) {
    const qm_launch *launch = &group->launches[0];
    const qm_op_desc *op = launch->op.desc;
    const size_t kv_heads = op->in[QM_ATTENTION_KEYS].shape[2];
    *a = (attention){
        .op = &launch->op,
        .code = launch->code,
        .key_size = op->in[QM_ATTENTION_KEYS].shape[0],
        .value_size = op->out.shape[0],
        .group = op->out.shape[1] / kv_heads,
        .queries = qm_operand_rows(&op->out) / kv_heads,
        .partial_bytes = partial_bytes(op->out.shape[0]),
    };
    const size_t stage_chunks = launch->tiling->stage_depth;
    const size_t chunks = stage_chunks > 0 ? count_chunks(&launch->op) : 1;
    *s = (stage){.first = group->phase * qm_max(1, stage_chunks), .chunks = 1};
    if (s->first >= chunks) {
        return false;
    }
    if (chunks > 1) {
        uint8_t *shared = group->team->scratch.memory + group->team->size * qm_gathering_bytes(op);
        s->tiles_done = (atomic_uint *)shared;
        s->sets = shared + counts_bytes(qm_operand_rows(&op->out));
        s->chunks = qm_min(stage_chunks, chunks - s->first);
        s->is_last = s->first + s->chunks == chunks;
    }
    /* Smaller blocks read the same keys again, which pays only while workers would be idle. */
    const uint32_t workers = launch->tiling->solo ? 1 : group->team->size;
    set_block_size(a, launch->tiling->tile.tokens);
    while (a->block_size > 1 && a->all_blocks * s->chunks < workers) {
        set_block_size(a, qm_div_up(a->block_size, 2));
    }
    s->parts = parts_per_block(a->all_blocks, s->chunks, workers);
    return true;
}

static qm_status describe(const qm_group *group, qm_phase *phase) {
    const qm_launch *launch = &group->launches[0];
    QM_TRY(group->phase == 0 ? qm_check_visible(&launch->op) : QM_OK);
    attention a;
    stage s;
    if (cut_phase(group, &a, &s)) {
        for (size_t block = 0; s.tiles_done != NULL && block < a.all_blocks; block++) {
            atomic_init(&s.tiles_done[block], 0);
        }
        *phase = (qm_phase){QM_PHASE_TILES, launch->tiling->solo, a.all_blocks * s.parts};
    }
    return QM_OK;
}

static qm_status run(qm_worker *worker, const qm_group *group) {
    attention a;
    stage s;
    if (!cut_phase(group, &a, &s)) {
        return QM_OK;
    }
    a.scaled_queries = (float *)worker->private_scratch;
    a.scores = a.scaled_queries + a.block_size * padded_size(a.key_size);
    a.running = (uint8_t *)(a.scores + a.block_size * QM_ATTENTION_CHUNK);
    a.fresh = a.running + a.block_size * a.partial_bytes;
    a.gathered = group->team->scratch.memory + worker->index * qm_gathering_bytes(a.op->desc);
    for (size_t tile = 0; qm_phase_claim(worker, &tile);) {
        if (s.tiles_done != NULL) {
            attend_shared_tile(&a, &s, tile);
        } else {
            attend_whole_block(&a, tile);
        }
    }
    return QM_OK;
}

const qm_schedule qm_attention_schedule = {cut, describe, run};

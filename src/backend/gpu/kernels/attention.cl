/* Attention with a running softmax. A work-group takes QUERIES queries that share a key head, and
 * every `splits`-th chunk of positions. For the scores, a thread takes one position of the chunk.
 * For the values, it takes eight elements of every few positions. With several splits, each leaves
 * a record in the workspace for merge_attention(): its sums, their total weight, and their peak. */
#define CHUNK THREADS
#define TOTAL 8 /* after a thread's eight sums comes the sum of their weights */

FUNCTION GLOBAL float *split_record(const operation *op, uint row, uint split) {
    const ulong index = (ulong)row * op->args->splits + split;
    return (GLOBAL float *)(op->workspace + op->args->records_at) +
           index * (op->args->out.shape[0] + 2);
}

#if defined(QUERIES)
#if ALIGNMENT == 16
#define OCTET_LOOP UNROLLED_BY_4
#else
#define OCTET_LOOP ROLLED /* an octet is eight loads, which take too many registers to overlap */
#endif

typedef struct ALIGNED(16) per_query {
    float of[QUERIES];
} per_query;

typedef struct local_memory {
    float_quad queries[QUERIES][MAX_HEAD_SIZE / 4];
    per_query weights[CHUNK];
    per_query peaks[CHUNK / QUERIES];
    float sums[TOTAL + 1][THREADS];
} local_memory;

/* What a work-group attends with. */
typedef struct task {
    uint split;
    uint key_head;
    uint first_query; /* among those of the key head, token by token */
    uint count;
    uint depths[QUERIES]; /* the positions that each query sees */
    uint deepest;
} task;

/* The row of q, and of the output. */
FUNCTION uint query_row(const operation *op, const task *t, uint q) {
    const uint heads = op->args->out.shape[1];
    const uint sharing = heads / op->args->in[QM_ATTENTION_KEYS].shape[2];
    const uint query = t->first_query + lesser(q, t->count - 1);
    return query / sharing * heads + t->key_head * sharing + query % sharing;
}

/* The last tokens of a prompt have the most to do, so they go first. */
FUNCTION task find_task(const operation *op) {
    const qm_gpu_arguments *args = op->args;
    const uint key_heads = args->in[QM_ATTENTION_KEYS].shape[2];
    const uint unsplit = group_index() / args->splits;
    task t = {group_index() % args->splits, unsplit % key_heads};
    t.first_query = (args->batches - 1 - unsplit / key_heads) * QUERIES;
    t.count = lesser(QUERIES, row_count(&args->out) / key_heads - t.first_query);
    UNROLLED
    for (uint q = 0; q < QUERIES; q++) {
        const int position = index_row(op, QM_ATTENTION_POSITIONS, 0)[query_row(op, &t, q) / args->out.shape[1]];
        t.depths[q] = check_index(op, QM_INDEX_POSITION, position, args->in[QM_ATTENTION_KEYS].shape[1]) ? position + 1 : 0;
        t.deepest = t.depths[q] > t.deepest ? t.depths[q] : t.deepest;
    }
    return t;
}

/* Elements 8 * octet onwards of a key (input 1) or a value (input 2), with zeros past its end. */
FUNCTION void load_octet(const operation *op, const task *t, uint input, uint position, uint octet,
                         float *values) {
    const qm_gpu_operand *cache = &op->args->in[input];
    GLOBAL const uchar *row =
        op->in[input] + t->key_head * cache->stride[2] + position * cache->stride[1];
#if ALIGNMENT == 16
    const quad halves = ((GLOBAL const quad *)row)[octet];
    UNROLLED
    for (uint i = 0; i < 8; i++) {
        values[i] = half_to_float(halves.words[i / 2] >> i % 2 * 16);
    }
#else
    UNROLLED
    for (uint i = 0; i < 8; i++) {
        const uint at = 8 * octet + i;
        values[i] = at < cache->shape[0] ? half_to_float(((GLOBAL const ushort *)row)[at]) : 0;
    }
#endif
}

FUNCTION void load_queries(const operation *op, const task *t, LOCAL local_memory *shared) {
    const uint size = op->args->out.shape[0];
    const uint q = thread_index() / (THREADS / QUERIES);
    GLOBAL const float *query = input_row(op, QM_ATTENTION_Q, query_row(op, t, q));
    UNROLLED_BY_4
    for (uint i = thread_index() % (THREADS / QUERIES); i < 8 * div_up(size, 8);
         i += THREADS / QUERIES) {
        shared->queries[q][i / 4].values[i % 4] = i < size ? query[i] * op->args->scale : 0;
    }
}

FUNCTION per_query score(const operation *op, const task *t, uint position,
                         LOCAL const local_memory *shared) {
    const uint octets = position < t->deepest ? div_up(op->args->out.shape[0], 8) : 0;
    per_query scores = {{0}};
    OCTET_LOOP
    for (uint octet = 0; octet < octets; octet++) {
        float key[8];
        load_octet(op, t, QM_ATTENTION_KEYS, position, octet, key);
        UNROLLED
        for (uint n = 0; n < 2 * QUERIES; n++) {
            const float_quad query = shared->queries[n / 2][2 * octet + n % 2];
            UNROLLED
            for (uint i = 0; i < 4; i++) {
                scores.of[n / 2] = fma(query.values[i], key[n % 2 * 4 + i], scores.of[n / 2]);
            }
        }
    }
    UNROLLED
    for (uint q = 0; q < QUERIES; q++) {
        scores.of[q] = position < t->depths[q] ? scores.of[q] : LOWEST;
    }
    return scores;
}

/* The greatest of `peaks` and of all threads' scores. */
FUNCTION per_query raise_peaks(per_query peaks, per_query scores, LOCAL local_memory *shared) {
    const uint part = thread_index() / QUERIES;
    const uint own = thread_index() % QUERIES;
    shared->weights[thread_index()] = scores;
    group_barrier();
    float peak = LOWEST;
    UNROLLED
    for (uint i = 0; i < QUERIES; i++) {
        peak = fmax(peak, shared->weights[i * (CHUNK / QUERIES) + part].of[own]);
    }
    shared->peaks[part].of[own] = peak;
    group_barrier();
    UNROLLED_BY_4
    for (uint i = 0; i < CHUNK / QUERIES; i++) {
        const per_query others = shared->peaks[i];
        UNROLLED
        for (uint q = 0; q < QUERIES; q++) {
            peaks.of[q] = fmax(peaks.of[q], others.of[q]);
        }
    }
    return peaks;
}

/* A position that a query does not see is left out, not weighted by zero: it may hold a NaN. */
FUNCTION void add_values(const operation *op, const task *t, uint start,
                         LOCAL const local_memory *shared, float sums[QUERIES][TOTAL + 1]) {
    const uint octets = div_up(op->args->out.shape[0], 8);
    const uint slices = THREADS / octets;
    const uint slice = thread_index() / octets;
    const uint count = slice < slices ? lesser(CHUNK, t->deepest - start) : 0;
    OCTET_LOOP
    for (uint at = slice; at < count; at += slices) {
        float value[8];
        load_octet(op, t, QM_ATTENTION_VALUES, start + at, thread_index() % octets, value);
        const per_query weights = shared->weights[at];
        UNROLLED
        for (uint q = 0; q < QUERIES; q++) {
            if (start + at < t->depths[q]) {
                sums[q][TOTAL] += weights.of[q];
                UNROLLED
                for (uint i = 0; i < 8; i++) {
                    sums[q][i] = fma(weights.of[q], value[i], sums[q][i]);
                }
            }
        }
    }
}

/* Adds up the slices' sums for one query, which are in local memory. */
FUNCTION void store_query(const operation *op, uint row, uint split, float peak,
                          LOCAL const local_memory *shared) {
    const uint size = op->args->out.shape[0];
    const uint octets = div_up(size, 8);
    for (uint i = thread_index(); i < size; i += THREADS) {
        float sum = 0;
        float total = 0;
        for (uint first = 0; first + octets <= THREADS; first += octets) {
            sum += shared->sums[i % 8][first + i / 8];
            total += shared->sums[TOTAL][first];
        }
        if (op->args->splits == 1) {
            output_row(op, row)[i] = sum / total;
            continue;
        }
        GLOBAL float *record = split_record(op, row, split);
        record[i] = sum;
        if (i == 0) {
            record[size] = total;
            record[size + 1] = peak;
        }
    }
}

FUNCTION void attention(const operation *op, LOCAL local_memory *shared) {
    const task t = find_task(op);
    float sums[QUERIES][TOTAL + 1] = {{0}};
    per_query peaks;
    UNROLLED
    for (uint q = 0; q < QUERIES; q++) {
        peaks.of[q] = LOWEST;
    }
    load_queries(op, &t, shared);
    group_barrier();

    for (uint start = t.split * CHUNK; start < t.deepest; start += op->args->splits * CHUNK) {
        per_query scores = score(op, &t, start + thread_index(), shared);
        const per_query raised = raise_peaks(peaks, scores, shared);
        UNROLLED
        for (uint q = 0; q < QUERIES; q++) {
            const float decay = exp(peaks.of[q] - raised.of[q]);
            scores.of[q] = exp(scores.of[q] - raised.of[q]);
            UNROLLED
            for (uint i = 0; i <= TOTAL; i++) {
                sums[q][i] *= decay;
            }
        }
        peaks = raised;
        shared->weights[thread_index()] = scores;
        group_barrier();
        add_values(op, &t, start, shared, sums);
        group_barrier();
    }

    const uint finished = t.split * CHUNK < t.deepest ? t.count : 0;
    for (uint turn = 0; turn < finished; turn++) {
        float peak = 0;
        UNROLLED
        for (uint n = 0; n < QUERIES * (TOTAL + 1); n++) { /* registers take no variable index */
            if (n / (TOTAL + 1) == turn) {
                shared->sums[n % (TOTAL + 1)][thread_index()] =
                    sums[n / (TOTAL + 1)][n % (TOTAL + 1)];
                peak = peaks.of[n / (TOTAL + 1)];
            }
        }
        group_barrier();
        store_query(op, query_row(op, &t, turn), t.split, peak, shared);
        group_barrier();
    }
}
#endif

FUNCTION void merge_attention(const operation *op) {
    const qm_gpu_operand *out = &op->args->out;
    const uint size = out->shape[0];
    const place at = find_place(size, row_count(out));
    if (!at.exists) {
        return;
    }
    const uint position = (uint)index_row(op, QM_ATTENTION_POSITIONS, 0)[at.row / out->shape[1]];
    const bool valid = position < op->args->in[QM_ATTENTION_KEYS].shape[1];
    const uint splits = valid ? lesser(op->args->splits, position / CHUNK + 1) : 0;
    float peak = LOWEST;
    float sum = 0;
    float total = 0;
    UNROLLED_BY_4
    for (uint split = 0; split < splits; split++) {
        GLOBAL const float *record = split_record(op, at.row, split);
        const float raised = fmax(peak, record[size + 1]);
        const float decay = exp(peak - raised);
        const float weight = exp(record[size + 1] - raised);
        sum = fma(weight, record[at.item], sum * decay);
        total = fma(weight, record[size], total * decay);
        peak = raised;
    }
    output_row(op, at.row)[at.item] = sum / total;
}

/* Attention in float, with a running softmax, for any cache. For the scores, a thread takes one
 * position of a chunk. For the values, it takes eight elements of every few positions. */
#define TOTAL 8 /* after a thread's eight sums comes the sum of their weights */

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

/* Those of a task's queries that follow each other and are of one sequence. The task's other
 * queries see nothing meanwhile. */
typedef struct query_run {
    uint firsts[QUERIES];
    uint lengths[QUERIES];
    visible all;     /* covers what each of them sees */
    uint next_query; /* the first that is not in the run */
} query_run;

FUNCTION query_run find_run(const operation *op, const task *t, uint first_query) {
    query_run run = {{0}, {0}, {0xFFFFFFFFU, 0, 0}, first_query};
    UNROLLED
    for (uint q = 0; q < QUERIES; q++) {
        const visible own = find_visible(op, query_row(op, t, q) / op->args->out.shape[1]);
        if (q == run.next_query && (q == first_query || own.sequence == run.all.sequence)) {
            run.firsts[q] = own.first;
            run.lengths[q] = own.end - own.first;
            run.all.first = lesser(run.all.first, own.first);
            run.all.end = greater(run.all.end, own.end);
            run.all.sequence = own.sequence;
            run.next_query++;
        }
    }
    return run;
}

FUNCTION bool sees(const query_run *run, uint q, uint position) {
    return position - run->firsts[q] < run->lengths[q];
}

FUNCTION chunk find_chunk(const operation *op, const task *t, const query_run *run, uint start) {
    bool is_read = false;
    UNROLLED
    for (uint q = 0; q < QUERIES; q++) {
        is_read |= run->firsts[q] < start + CHUNK && start < run->firsts[q] + run->lengths[q];
    }
    const uint count = is_read ? lesser(CHUNK, run->all.end - start) : 0;
    return chunk_at(op, t, run->all.sequence, start, count);
}

#if ALIGNMENT == 16
/* Elements 8 * octet onwards of a key or a value, which is F16. */
FUNCTION void load_octet(const qm_gpu_operand *cache, GLOBAL const uchar *row, uint octet,
                         float *values) {
    const uint_quad halves = ((GLOBAL const uint_quad *)row)[octet];
    UNROLLED
    for (uint i = 0; i < 8; i++) {
        values[i] = half_to_float(halves.words[i / 2] >> i % 2 * 16);
    }
}
#else
/* Elements 8 * octet onwards of a key or a value of any type, with zeros past its end. */
FUNCTION void load_octet(const qm_gpu_operand *cache, GLOBAL const uchar *row, uint octet,
                         float *values) {
    if (cache->type == QM_GPU_Q8_0) {
        GLOBAL const uchar *block = row + 8 * octet / QM_Q8_0_SIZE * QM_Q8_0_BYTES;
        GLOBAL const uchar *codes = block + QM_Q8_0_CODES_AT + 8 * octet % QM_Q8_0_SIZE;
        const float scale = half_to_float(*(GLOBAL const ushort *)block);
        UNROLLED
        for (uint i = 0; i < 8; i++) {
            values[i] = scale * (float)((codes[i] ^ 0x80) - 0x80);
        }
        return;
    }
    UNROLLED
    for (uint i = 0; i < 8; i++) {
        const uint at = 8 * octet + i;
        values[i] = 0;
        if (at < cache->shape[0]) {
            values[i] = cache->type == QM_GPU_F16 ? half_to_float(((GLOBAL const ushort *)row)[at])
                                                  : ((GLOBAL const float *)row)[at];
        }
    }
}
#endif

FUNCTION void load_queries(const operation *op, const task *t, LOCAL local_memory *shared) {
    const uint size = op->args->in[QM_ATTENTION_Q].shape[0];
    const uint q = thread_index() / (THREADS / QUERIES);
    GLOBAL const float *query = input_row(op, QM_ATTENTION_Q, query_row(op, t, q));
    UNROLLED_BY_4
    for (uint i = thread_index() % (THREADS / QUERIES); i < 8 * div_up(size, 8);
         i += THREADS / QUERIES) {
        shared->queries[q][i / 4].values[i % 4] = i < size ? query[i] * op->args->scale : 0;
    }
}

/* The scores of this thread's position of the chunk. */
FUNCTION per_query score(const operation *op, const query_run *run, chunk c,
                         LOCAL const local_memory *shared) {
    const qm_gpu_operand *keys = &op->args->in[QM_ATTENTION_KEYS];
    const uint octets = thread_index() < c.count ? div_up(keys->shape[0], 8) : 0;
    per_query scores = {{0}};
    OCTET_LOOP
    for (uint octet = 0; octet < octets; octet++) {
        float key[8];
        load_octet(keys, c.keys + thread_index() * keys->stride[1], octet, key);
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
        if (op->args->soft_cap > 0) {
            scores.of[q] = cap_softly(scores.of[q], op->args->soft_cap);
        }
        scores.of[q] = sees(run, q, c.start + thread_index()) ? scores.of[q] : LOWEST;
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
FUNCTION void add_values(const operation *op, const query_run *run, chunk c,
                         LOCAL const local_memory *shared, float sums[QUERIES][TOTAL + 1]) {
    const qm_gpu_operand *values = &op->args->in[QM_ATTENTION_VALUES];
    const uint octets = div_up(values->shape[0], 8);
    const uint slices = THREADS / octets;
    const uint slice = thread_index() / octets;
    const uint count = slice < slices ? c.count : 0;
    OCTET_LOOP
    for (uint at = slice; at < count; at += slices) {
        float value[8];
        load_octet(values, c.values + at * values->stride[1], thread_index() % octets, value);
        const per_query weights = shared->weights[at];
        UNROLLED
        for (uint q = 0; q < QUERIES; q++) {
            if (sees(run, q, c.start + at)) {
                sums[q][TOTAL] += weights.of[q];
                UNROLLED
                for (uint i = 0; i < 8; i++) {
                    sums[q][i] = fma(weights.of[q], value[i], sums[q][i]);
                }
            }
        }
    }
}

/* Takes a chunk into the running softmax, and returns the new peaks. */
FUNCTION per_query attend_chunk(const operation *op, const query_run *run, chunk c, per_query peaks,
                                LOCAL local_memory *shared, float sums[QUERIES][TOTAL + 1]) {
    per_query scores = score(op, run, c, shared);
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
    shared->weights[thread_index()] = scores;
    group_barrier();
    add_values(op, run, c, shared, sums);
    group_barrier();
    return raised;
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
            output_row(op, row)[i] = sum / (total + exp(sink_of(op, row) - peak));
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
    const uint splits = op->args->splits;
    float sums[QUERIES][TOTAL + 1] = {{0}};
    per_query peaks;
    UNROLLED
    for (uint q = 0; q < QUERIES; q++) {
        peaks.of[q] = LOWEST;
    }
    load_queries(op, &t, shared);
    group_barrier();

    uint queries_to_store = 0; /* a split that has had no chunk stores nothing */
    for (uint next_query = 0; next_query < t.count;) {
        const query_run run = find_run(op, &t, next_query);
        for (uint start = next_in_split(op, &t, run.all.first / CHUNK * CHUNK);
             start < run.all.end; start += splits * CHUNK) {
            peaks = attend_chunk(op, &run, find_chunk(op, &t, &run, start), peaks, shared, sums);
            queries_to_store = t.count;
        }
        next_query = run.next_query;
    }

    for (uint turn = 0; turn < queries_to_store; turn++) {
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

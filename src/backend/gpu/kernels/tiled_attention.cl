/* Attention on a matrix unit, for an F16 cache of whole quads. Each crew has 16 of the task's
 * queries, which are the tokens of both its products: keys times queries, and then transposed
 * values times weights. So a thread has the same queries in both. The work-group takes TURN
 * positions at a time. */
#define HEAD (STEP_PIECES * PIECE) /* shorter keys and values are filled up with zeros */
#define OCTETS (HEAD / 8)
#define TURN ROWS
#define KEY_FRAGMENTS (TURN / FRAGMENT_SIDE)
#define VALUE_FRAGMENTS (HEAD / FRAGMENT_SIDE)
#define PAIR_SHARE (TURN / 2 * OCTETS / THREADS)
#define QUERY_PITCH (2 * OCTETS + 1)
#define KEY_PITCH (OCTETS + 1)
#define TURN_PITCH (TURN / 8 + 1)

/* Weights are at most 1. This keeps the small ones among F16's normal numbers. */
#define WEIGHT_SCALE 0x1p15F
#define HALF_NAN 0x7E00U

typedef struct local_memory {
    uint_quad queries[QUERIES][QUERY_PITCH]; /* rounded to F16, and then what that left out */
    uint_quad keys[TURN][KEY_PITCH];
    uint_quad values[HEAD][TURN_PITCH];
    uint_quad weights[QUERIES][TURN_PITCH];
    visible seen[QUERIES];
} local_memory;

/* Octets of two neighbouring positions, on their way to local memory. */
typedef struct share {
    uint_quad keys[PAIR_SHARE][2];
    uint_quad values[PAIR_SHARE][2];
} share;

/* The running softmax of a thread's queries. A total covers only the thread's own rows. */
typedef struct softmax {
    float peaks[OWN_TOKENS];
    float totals[OWN_TOKENS];
    float sums[VALUE_FRAGMENTS][SUMS];
} softmax;

FUNCTION uint own_query(uint slot) {
    return crew_index() * FRAGMENT_SIDE + own_token(slot);
}

FUNCTION void set_half(LOCAL uint_quad *line, uint at, ushort bits) {
    ((LOCAL ushort *)line)[at] = bits;
}

FUNCTION void load_queries(const operation *op, const task *t, LOCAL local_memory *shared) {
    const uint size = op->args->in[QM_ATTENTION_Q].shape[0];
    for (uint q = crew_index(); q < QUERIES; q += THREADS / CREW) {
        GLOBAL const float *query = input_row(op, QM_ATTENTION_Q, query_row(op, t, q));
        for (uint i = crew_lane(); i < HEAD; i += CREW) {
            const float value = i < size ? query[i] * op->args->scale : 0;
            const ushort rounded = float_to_half(value);
            set_half(shared->queries[q], i, rounded);
            set_half(shared->queries[q], HEAD + i, float_to_half(value - half_to_float(rounded)));
        }
    }
    if (thread_index() < QUERIES) {
        const uint token = query_row(op, t, thread_index()) / op->args->out.shape[1];
        shared->seen[thread_index()] = find_visible(op, token);
    }
}

/* Takes the queries from *next on that see one unbroken range of one sequence, and returns it. */
FUNCTION visible take_run(LOCAL const local_memory *shared, uint count, uint *next) {
    visible all = shared->seen[*next];
    for (++*next; *next < count; ++*next) {
        const visible own = shared->seen[*next];
        if (own.sequence != all.sequence || own.first > all.end || own.end < all.first) {
            break;
        }
        all.first = lesser(all.first, own.first);
        all.end = greater(all.end, own.end);
    }
    return all;
}

FUNCTION uint shared_pair(void) {
    return thread_index() % (TURN / 2);
}

FUNCTION uint shared_octet(uint i) {
    return (i * THREADS + thread_index()) / (TURN / 2);
}

FUNCTION uint_quad fetch_octet(const qm_gpu_operand *cache, GLOBAL const uchar *rows, uint row,
                               uint octet, bool is_seen) {
    const uint_quad zeros = {{0}};
    GLOBAL const uint_quad *octets = (GLOBAL const uint_quad *)(rows + row * cache->stride[1]);
    return is_seen && 8 * octet < cache->shape[0] ? load_quad(octets + octet) : zeros;
}

FUNCTION void fetch_share(const operation *op, const task *t, visible run, uint start, share *s) {
    const uint count = start < run.end ? lesser(TURN, run.end - start) : 0;
    const chunk c = chunk_at(op, t, run.sequence, start, count);
    UNROLLED
    for (uint n = 0; n < 2 * PAIR_SHARE; n++) {
        const uint row = 2 * shared_pair() + n % 2;
        const uint octet = shared_octet(n / 2);
        const bool is_seen = row < c.count && start + row >= run.first;
        s->keys[n / 2][n % 2] =
            fetch_octet(&op->args->in[QM_ATTENTION_KEYS], c.keys, row, octet, is_seen);
        s->values[n / 2][n % 2] =
            fetch_octet(&op->args->in[QM_ATTENTION_VALUES], c.values, row, octet, is_seen);
    }
}

/* Adding 1 to a half's exponent carries into its top bit only if the exponent is all ones. */
FUNCTION bool is_finite(const uint_quad *halves) {
    uint carries = 0;
    UNROLLED
    for (uint i = 0; i < 4; i++) {
        carries |= (halves->words[i] & 0x7C007C00U) + 0x04000400U;
    }
    return (carries & 0x80008000U) == 0;
}

/* A query that does not see a position weighs it by zero, which does not cancel a NaN. So a value
 * that is not finite spoils its key instead, and with it only the queries that see it. */
FUNCTION void store_share(share *s, LOCAL local_memory *shared) {
    UNROLLED
    for (uint n = 0; n < 2 * PAIR_SHARE; n++) {
        const uint_quad zeros = {{0}};
        if (!is_finite(&s->values[n / 2][n % 2])) {
            s->values[n / 2][n % 2] = zeros;
            s->keys[n / 2][n % 2].words[0] = HALF_NAN;
        }
        shared->keys[2 * shared_pair() + n % 2][shared_octet(n / 2)] = s->keys[n / 2][n % 2];
    }
    UNROLLED
    for (uint n = 0; n < 8 * PAIR_SHARE; n++) {
        const uint even = s->values[n / 8][0].words[n % 8 / 2];
        const uint odd = s->values[n / 8][1].words[n % 8 / 2];
        LOCAL uint_quad *line = shared->values[8 * shared_octet(n / 8) + n % 8];
        line[shared_pair() / 4].words[shared_pair() % 4] =
            pick_bytes(even, odd, n % 2 == 0 ? 0x05040100U : 0x07060302U);
    }
}

FUNCTION void score(const operation *op, LOCAL const local_memory *shared,
                    float scores[KEY_FRAGMENTS][SUMS]) {
    LOCAL const uint_quad *queries = shared->queries[crew_index() * FRAGMENT_SIDE];
    FRAGMENT_LOOP
    for (uint at = 0; at < OCTETS; at += 2) {
        const token_fragment rounded = load_tokens(op, queries + at, QUERY_PITCH);
        const token_fragment rest = load_tokens(op, queries + OCTETS + at, QUERY_PITCH);
        FRAGMENT_LOOP
        for (uint k = 0; k < KEY_FRAGMENTS; k++) {
            const row_fragment keys =
                load_rows(op, &shared->keys[k * FRAGMENT_SIDE][at], KEY_PITCH);
            multiply_halves(op, &keys, &rounded, F16, scores[k]);
            multiply_halves(op, &keys, &rest, F16, scores[k]);
        }
    }
}

FUNCTION void cap_and_mask(const operation *op, const visible *own, uint start,
                           float scores[KEY_FRAGMENTS][SUMS]) {
    if (op->args->soft_cap > 0) {
        UNROLLED
        for (uint n = 0; n < KEY_FRAGMENTS * SUMS; n++) {
            scores[n / SUMS][n % SUMS] = cap_softly(scores[n / SUMS][n % SUMS], op->args->soft_cap);
        }
    }
    UNROLLED
    for (uint n = 0; n < KEY_FRAGMENTS * SUMS; n++) {
        const visible *query = &own[token_slot(n % SUMS)];
        const uint position = start + n / SUMS * FRAGMENT_SIDE + own_row(n % SUMS);
        if (position - query->first >= query->end - query->first) {
            scores[n / SUMS][n % SUMS] = as_float(0xFF800000U); /* minus infinity */
        }
    }
}

FUNCTION void raise_peaks(const operation *op, float scores[KEY_FRAGMENTS][SUMS], softmax *s) {
    float raised[OWN_TOKENS];
    UNROLLED
    for (uint slot = 0; slot < OWN_TOKENS; slot++) {
        raised[slot] = s->peaks[slot];
    }
    UNROLLED
    for (uint n = 0; n < KEY_FRAGMENTS * SUMS; n++) {
        const uint slot = token_slot(n % SUMS);
        raised[slot] = fmax(raised[slot], scores[n / SUMS][n % SUMS]);
    }
    float decays[OWN_TOKENS];
    FRAGMENT_LOOP
    for (uint slot = 0; slot < OWN_TOKENS; slot++) {
        FRAGMENT_LOOP
        for (uint distance = TOKEN_LANES; distance < CREW; distance *= 2) {
            raised[slot] = fmax(raised[slot], swap_lanes(op, raised[slot], distance));
        }
        decays[slot] = exp(s->peaks[slot] - raised[slot]);
        s->peaks[slot] = raised[slot];
        s->totals[slot] *= decays[slot];
    }
    UNROLLED
    for (uint n = 0; n < VALUE_FRAGMENTS * SUMS; n++) {
        s->sums[n / SUMS][n % SUMS] *= decays[token_slot(n % SUMS)];
    }
}

FUNCTION void store_weights(float scores[KEY_FRAGMENTS][SUMS], softmax *s,
                            LOCAL local_memory *shared) {
    UNROLLED
    for (uint n = 0; n < KEY_FRAGMENTS * SUMS; n++) {
        const uint slot = token_slot(n % SUMS);
        const float weight = exp(scores[n / SUMS][n % SUMS] - s->peaks[slot]);
        s->totals[slot] += weight;
        set_half(shared->weights[own_query(slot)], n / SUMS * FRAGMENT_SIDE + own_row(n % SUMS),
                 float_to_half(weight * WEIGHT_SCALE));
    }
}

FUNCTION void add_values(const operation *op, LOCAL const local_memory *shared, softmax *s) {
    FRAGMENT_LOOP
    for (uint k = 0; k < KEY_FRAGMENTS; k++) {
        const token_fragment weights =
            load_tokens(op, &shared->weights[crew_index() * FRAGMENT_SIDE][2 * k], TURN_PITCH);
        FRAGMENT_LOOP
        for (uint v = 0; v < VALUE_FRAGMENTS; v++) {
            const row_fragment values =
                load_rows(op, &shared->values[v * FRAGMENT_SIDE][2 * k], TURN_PITCH);
            multiply_halves(op, &values, &weights, F16, s->sums[v]);
        }
    }
}

/* `own` is what each of this thread's queries sees, which is nothing if it is not in the run. */
FUNCTION void attend_run(const operation *op, const task *t, visible run, const visible *own,
                         LOCAL local_memory *shared, softmax *s) {
    share next;
    uint start = next_in_split(op, t, run.first / TURN * TURN);
    fetch_share(op, t, run, start, &next);
    while (start < run.end) {
        const uint following = next_in_split(op, t, start + TURN);
        store_share(&next, shared);
        group_barrier();
        fetch_share(op, t, run, following, &next);
        float scores[KEY_FRAGMENTS][SUMS] = {{0}};
        score(op, shared, scores);
        cap_and_mask(op, own, start, scores);
        raise_peaks(op, scores, s);
        store_weights(scores, s, shared);
        group_barrier();
        add_values(op, shared, s);
        group_barrier();
        start = following;
    }
}

FUNCTION void store_query(const operation *op, const task *t, uint slot, const softmax *s) {
    const uint size = op->args->out.shape[0];
    const uint row = query_row(op, t, own_query(slot));
    const bool is_split = op->args->splits > 1;
    const float total = s->totals[slot] + exp(sink_of(op, row) - s->peaks[slot]);
    const float scale = 1 / (is_split ? WEIGHT_SCALE : WEIGHT_SCALE * total);
    GLOBAL float *out = is_split ? split_record(op, row, t->split) : output_row(op, row);
    UNROLLED
    for (uint n = 0; n < VALUE_FRAGMENTS * SUMS; n++) {
        const uint at = n / SUMS * FRAGMENT_SIDE + own_row(n % SUMS);
        if (token_slot(n % SUMS) == slot && at < size) {
            out[at] = s->sums[n / SUMS][n % SUMS] * scale;
        }
    }
    if (is_split && crew_lane() < TOKEN_LANES) {
        out[size] = s->totals[slot];
        out[size + 1] = s->peaks[slot];
    }
}

FUNCTION void tiled_attention(const operation *op, LOCAL local_memory *shared) {
    const task t = find_task(op);
    softmax s = {{0}};
    UNROLLED
    for (uint slot = 0; slot < OWN_TOKENS; slot++) {
        s.peaks[slot] = LOWEST;
    }
    load_queries(op, &t, shared);
    group_barrier();

    for (uint next = 0; next < t.count;) {
        const uint first = next;
        const visible run = take_run(shared, t.count, &next);
        visible own[OWN_TOKENS];
        UNROLLED
        for (uint slot = 0; slot < OWN_TOKENS; slot++) {
            own[slot] = shared->seen[own_query(slot)];
            const bool is_in_run = own_query(slot) - first < next - first;
            own[slot].end = is_in_run ? own[slot].end : own[slot].first;
        }
        attend_run(op, &t, run, own, shared, &s);
    }

    FRAGMENT_LOOP
    for (uint slot = 0; slot < OWN_TOKENS; slot++) {
        FRAGMENT_LOOP
        for (uint distance = TOKEN_LANES; distance < CREW; distance *= 2) {
            s.totals[slot] += swap_lanes(op, s.totals[slot], distance);
        }
    }
    UNROLLED
    for (uint slot = 0; slot < OWN_TOKENS; slot++) {
        if (own_query(slot) < t.count) {
            store_query(op, &t, slot, &s);
        }
    }
}

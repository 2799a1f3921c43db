/* GEMM on AMX, with the bits of the vector kernels.
 *
 * A span of 256 weights from each row of two panels is unpacked into L1, and multiplied by 16
 * tokens at a time in jobs. A job fills four TMM registers with integer totals: two slices for each
 * panel. Vector code scales those and adds them to the sums, between the instructions of the next
 * job, so that both units are busy. A shape of block supplies:
 *
 *     tmm_block, unpack_for_tmm()            one block of a panel, and its tmm_scales
 *     codes_of(), is_signed(), x_offset_of() the operands of a slice
 *     add_job()                              adds one token's totals for one panel to its sum
 *
 * A slice is SLICE_DEPTH elements deep, of which one instruction takes TMM_DEPTH. */

enum {
    TMM_TOKENS = 16,
    TMM_PANELS = 2,
    SLICES = 2,
    JOB_DOTS = TMM_PANELS * SLICES * SLICE_DEPTH / TMM_DEPTH,
    PANEL_BLOCK_BYTES = LANES * BLOCK_BYTES,

    /* The registers. Codes take turns, so that one loads while the others are in use. */
    TOTALS_TMM = 0,
    X_TMM = TOTALS_TMM + TMM_PANELS * SLICES,
    CODES_TMM = X_TMM + 1,
    TMMS = 8,
};

typedef struct tmm_config {
    _Alignas(QM_TMM_CONFIG_BYTES) uint8_t palette;
    uint8_t reserved[15];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} tmm_config;

_Static_assert(sizeof(tmm_config) == QM_TMM_CONFIG_BYTES, "the instruction fixes the layout");

static void save_config(uint8_t *saved) {
    tmm_store_config(saved);
}

/* Loading a configuration takes ten times as long as finding that it is there already. */
static void use_config(const uint8_t *wanted) {
    tmm_config current;
    tmm_store_config(&current);
    if (__builtin_memcmp(&current, wanted, sizeof current) != 0) {
        tmm_load_config(wanted);
    }
}

static void configure(size_t tokens) {
    tmm_config config = {.palette = 1};
    UNROLLED
    for (int tmm = 0; tmm < TMMS; tmm++) {
        config.row_bytes[tmm] = tmm == X_TMM ? TMM_DEPTH : VECTOR_BYTES;
        config.rows[tmm] = (uint8_t)(tmm >= CODES_TMM ? TMM_DEPTH / 4 : tokens);
    }
    use_config((const uint8_t *)&config);
}

/* The activations of a job's tokens, as AMX reads them. */
typedef struct x_rows {
    const uint8_t *first;
    size_t stride;
} x_rows;

typedef vu32 token_totals[TMM_PANELS][SLICES];

/* A job whose totals are in memory, and still have to be added to the sums. */
typedef struct pending_job {
    size_t tokens;
    size_t blocks;
    const token_totals *totals;
    const uint8_t *const *x;
    size_t x_offset;
    float *sums;
    size_t sums_per_token;
    size_t sums_per_panel;
    tmm_scales scales[TMM_PANELS][JOB_BLOCKS];
} pending_job;

INLINE void finish_token(const pending_job *job, size_t token) {
    const activation_block *x = (const activation_block *)(job->x[token] + job->x_offset);
    vf32 sums[TMM_PANELS];
    float *to = job->sums + token * job->sums_per_token;
    UNROLLED
    for (int p = 0; p < TMM_PANELS; p++) {
        sums[p] = add_job(job->scales[p], x, job->blocks, job->totals[token][p],
                          load(to + p * job->sums_per_panel));
    }
    UNROLLED
    for (int p = 0; p < TMM_PANELS; p++) {
        store(to + p * job->sums_per_panel, sums[p]);
    }
}

typedef struct job {
    x_rows x;
    const tmm_block *weights; /* of the first panel */
    size_t blocks;
    uintptr_t ahead; /* 0 if an earlier job has prefetched */
    size_t ahead_stride;
} job;

/* Unpacking has prefetched the first half of each block ahead, and the jobs do the rest. */
INLINE void prefetch_for_dot(const job *next, int dot) {
    enum { PARTS = JOB_DOTS / JOB_BLOCKS };
    UNROLLED
    for (int p = 0; p < TMM_PANELS; p++) {
        prefetch_lines(next->ahead + p * next->ahead_stride + dot / PARTS * PANEL_BLOCK_BYTES,
                       BLOCK_BYTES, PARTS + dot % PARTS, 2 * PARTS);
    }
}

INLINE void issue_dot(const job *next, int dot) {
    const int panel = dot % TMM_PANELS;
    const int slice = dot / TMM_PANELS % SLICES;
    const int element = dot / (TMM_PANELS * SLICES) * TMM_DEPTH;
    const int totals = TOTALS_TMM + panel * SLICES + slice;
    const int codes = CODES_TMM + dot % (TMMS - CODES_TMM);
    if (JOB_BLOCKS > 1 && slice > 0 && next->blocks == 1) {
        return;
    }
    if (panel == 0 && (slice == 0 || !SLICES_SHARE_X)) {
        tmm_load(X_TMM, next->x.first + x_offset_of(slice) + element, next->x.stride);
    }
    if (element == 0) {
        tmm_zero(totals);
    }
    tmm_load(codes, codes_of(next->weights + panel * SPAN_BLOCKS, slice) + element / 4,
             VECTOR_BYTES);
    tmm_dot(totals, X_TMM, codes, is_signed(slice));
}

/* Finishes the pending job meanwhile, and then overwrites its totals. */
INLINE void run_job(const job *next, const pending_job *pending, token_totals *totals) {
    enum { TOKENS_PER_DOT = TMM_TOKENS / JOB_DOTS };
    UNROLLED
    for (int dot = 0; dot < JOB_DOTS; dot++) {
        issue_dot(next, dot);
        if (next->ahead != 0) {
            prefetch_for_dot(next, dot);
        }
        UNROLLED
        for (size_t i = 0; i < TOKENS_PER_DOT; i++) {
            if (dot * TOKENS_PER_DOT + i < pending->tokens) {
                finish_token(pending, dot * TOKENS_PER_DOT + i);
            }
        }
    }
    UNROLLED
    for (int i = 0; i < TMM_PANELS * SLICES; i++) {
        const int panel = i % TMM_PANELS;
        const int slice = i / TMM_PANELS;
        tmm_store(TOTALS_TMM + panel * SLICES + slice, &totals[0][panel][slice], sizeof *totals);
    }
}

typedef struct span {
    size_t first_block;
    size_t blocks;
    tmm_block weights[TMM_PANELS * SPAN_BLOCKS];
    activation_block gathered[TMM_TOKENS][SPAN_BLOCKS];
} span;

INLINE void unpack_span(const qm_kernel_call *call, span *s) {
    for (size_t block = 0; block < s->blocks; block++) {
        const size_t offset = (s->first_block + block) * PANEL_BLOCK_BYTES;
        for (size_t p = 0; p < TMM_PANELS; p++) {
            unpack_for_tmm(call->weights + p * call->panel_stride + offset,
                           call->ahead + p * call->ahead_stride + offset,
                           &s->weights[p * SPAN_BLOCKS + block]);
        }
    }
}

/* An expert's tokens lie anywhere, and have to be copied into rows. */
INLINE x_rows find_x_rows(const qm_kernel_call *call, span *s, size_t first, size_t count) {
    const size_t offset = call->x_offset + s->first_block * sizeof(activation_block);
    if (call->x_stride != 0) {
        return (x_rows){call->x[first] + offset, call->x_stride};
    }
    for (size_t t = 0; t < count; t++) {
        const activation_block *x = (const activation_block *)(call->x[first + t] + offset);
        for (size_t block = 0; block < s->blocks; block++) {
            __builtin_memcpy(s->gathered[t][block].codes, x[block].codes, BLOCK_SIZE);
        }
    }
    return (x_rows){(const uint8_t *)s->gathered, sizeof s->gathered[0]};
}

/* Runs the jobs for the tokens from `token` on. Every job has as many rows as the registers, so the
 * last starts early, and its first rows are not used. */
INLINE void multiply_span(const qm_kernel_call *call, span *s, size_t token, token_totals *totals,
                          pending_job *pending) {
    const size_t rows = qm_min(call->tokens, TMM_TOKENS);
    const size_t first = qm_min(token, call->tokens - rows);
    const x_rows x = find_x_rows(call, s, first, rows);
    for (size_t block = 0; block < (SPAN_BLOCKS == 1 ? 1 : s->blocks); block += JOB_BLOCKS) {
        const job next = {
            .x = {x.first + block * sizeof(activation_block), x.stride},
            .weights = &s->weights[block],
            .blocks = qm_min(JOB_BLOCKS, s->blocks - block),
            .ahead = token == 0 ? call->ahead + (s->first_block + block) * PANEL_BLOCK_BYTES : 0,
            .ahead_stride = call->ahead_stride,
        };
        run_job(&next, pending, totals);
        pending->tokens = first + rows - token;
        pending->blocks = next.blocks;
        pending->totals = (const token_totals *)totals + (token - first);
        pending->x = call->x + token;
        pending->x_offset = call->x_offset + (s->first_block + block) * sizeof(activation_block);
        pending->sums = call->sums + token * call->sums_per_token;
        UNROLLED
        for (int i = 0; i < TMM_PANELS * JOB_BLOCKS; i++) {
            pending->scales[i / JOB_BLOCKS][i % JOB_BLOCKS] =
                next.weights[i / JOB_BLOCKS * SPAN_BLOCKS + i % JOB_BLOCKS].scales;
        }
    }
}

static void gemm(const qm_kernel_call *call, uint8_t *unpacked) {
    (void)unpacked; /* a span is small enough for the stack */
    configure(qm_min(call->tokens, TMM_TOKENS));
    span s;
    token_totals totals[TMM_TOKENS];
    pending_job pending = {
        .sums_per_token = call->sums_per_token,
        .sums_per_panel = call->sums_per_panel,
    };
    for (s.first_block = 0; s.first_block < call->blocks; s.first_block += SPAN_BLOCKS) {
        s.blocks = SPAN_BLOCKS == 1 ? 1 : qm_min(SPAN_BLOCKS, call->blocks - s.first_block);
        unpack_span(call, &s);
        for (size_t token = 0; token < call->tokens; token += TMM_TOKENS) {
            multiply_span(call, &s, token, totals, &pending);
        }
    }
    for (size_t token = 0; token < pending.tokens; token++) {
        finish_token(&pending, token);
    }
}

#define GEMM_CODE                                                                                  \
    {                                                                                              \
        .panels = TMM_PANELS, .nr = TMM_TOKENS, .least_tokens = 5, .run = gemm,                    \
        .save_config = save_config, .restore_config = use_config,                                  \
    }

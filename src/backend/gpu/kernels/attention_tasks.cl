/* How attention is shared out. A work-group takes QUERIES queries that share a key head, and the
 * chunks of positions whose number is its own modulo `splits`. With several splits, each leaves a
 * record in the workspace for merge_attention(): its sums, their total weight, and their peak. */
#define QUERIES TOKENS
#define CHUNK QM_GPU_CHUNK

FUNCTION GLOBAL float *split_record(const operation *op, uint row, uint split) {
    const ulong index = (ulong)row * op->args->splits + split;
    return (GLOBAL float *)(op->workspace + op->args->records_at) +
           index * (op->args->out.shape[0] + 2);
}

/* A query sees the positions from `first` up to `end` of its sequence. */
typedef struct visible {
    uint first;
    uint end;
    uint sequence;
} visible;

/* A token with a number out of range fails the op, and sees nothing. */
FUNCTION visible find_visible(const operation *op, uint token) {
    const qm_gpu_operand *pages = &op->args->in[QM_ATTENTION_PAGES];
    const uint capacity = pages->present ? pages->shape[0] * QM_GPU_PAGE_SIZE
                                         : op->args->in[QM_ATTENTION_KEYS].shape[1];
    const bool has_ranges = op->args->in[QM_ATTENTION_POSITIONS].shape[1] == QM_QUERY_ROWS;
    const int last = index_row(op, QM_ATTENTION_POSITIONS, QM_QUERY_LAST)[token];
    const int first = has_ranges ? index_row(op, QM_ATTENTION_POSITIONS, QM_QUERY_FIRST)[token] : 0;
    const int sequence =
        has_ranges ? index_row(op, QM_ATTENTION_POSITIONS, QM_QUERY_SEQUENCE)[token] : 0;
    visible found = {0, 0, 0};
    if (check_index(op, QM_INDEX_POSITION, last, capacity) &&
        check_index(op, QM_INDEX_FIRST_POSITION, first, (uint)last + 1) &&
        check_index(op, QM_INDEX_SEQUENCE, sequence, pages->present ? pages->shape[1] : 1)) {
        found.first = (uint)first;
        found.end = (uint)last + 1;
        found.sequence = (uint)sequence;
    }
    return found;
}

/* The score of the sink of a row of the output. Without sinks it has no weight. */
FUNCTION float sink_of(const operation *op, uint row) {
    if (!op->args->in[QM_ATTENTION_SINKS].present) {
        return LOWEST;
    }
    return input_row(op, QM_ATTENTION_SINKS, 0)[row % op->args->out.shape[1]];
}

/* What a work-group attends with. */
typedef struct task {
    uint split;
    uint key_head;
    uint first_query; /* among those of the key head, token by token */
    uint count;
} task;

/* A chunk of one sequence's positions. */
typedef struct chunk {
    uint start;
    uint count; /* of the positions from `start` that may be read */
    GLOBAL const uchar *keys;
    GLOBAL const uchar *values;
} chunk;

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
    return t;
}

/* The position itself if it is in one of the task's chunks, or else the start of the next. */
FUNCTION uint next_in_split(const operation *op, const task *t, uint position) {
    const uint splits = op->args->splits;
    const uint skipped = (t->split + splits - position / CHUNK % splits) % splits;
    return skipped == 0 ? position : (position / CHUNK + skipped) * CHUNK;
}

/* The page is looked up only if there are positions to read, since others may have been freed. */
FUNCTION chunk chunk_at(const operation *op, const task *t, uint sequence, uint start, uint count) {
    const qm_gpu_operand *keys = &op->args->in[QM_ATTENTION_KEYS];
    const qm_gpu_operand *values = &op->args->in[QM_ATTENTION_VALUES];
    uint page = 0;
    uint slot = start;
    if (count > 0 && op->args->in[QM_ATTENTION_PAGES].present) {
        page = index_row(op, QM_ATTENTION_PAGES, sequence)[start / QM_GPU_PAGE_SIZE];
        slot = start % QM_GPU_PAGE_SIZE;
        count = check_index(op, QM_INDEX_PAGE, (int)page, keys->shape[3]) ? count : 0;
    }
    const chunk found = {
        start,
        count,
        op->in[QM_ATTENTION_KEYS] + slot * keys->stride[1] + t->key_head * keys->stride[2] +
            page * keys->stride[3],
        op->in[QM_ATTENTION_VALUES] + slot * values->stride[1] + t->key_head * values->stride[2] +
            page * values->stride[3],
    };
    return found;
}

/* Ops, and programs that run many of them in one dispatch. */
#ifndef QMILL_OP_H
#define QMILL_OP_H

#include <qmill/task.h>

QM_BEGIN_DECLS

/* Shapes are written with the row length first, and are F32 unless noted. An output must not
 * overlap an input, except that ops marked "in place" accept the very view of in[0]. An index or
 * position out of range fails the op when it runs. */
typedef enum qm_op_kind {
    /* out[M,N,B2,B3] = weights[K,M,A2,A3] of any type, times x[K,N,B2,B3]. A2 divides B2 and A3
     * divides B3: consecutive slices of x share a slice of the weights. */
    QM_OP_MATMUL = 0,
    /* out[M,U,T] from experts[K,M,X], x[K,B,T] and I32 ids[U,T]: slot u of token t is expert
     * ids[u,t] times x[:, u mod B, t]. B divides U. */
    QM_OP_MATMUL_ID = 1,
    /* out[K,T] = the rows of table[K,R], of any type, that I32 ids[T] names. */
    QM_OP_GET_ROWS = 2,
    /* Stores x[K,H,T] in the distinct I32 slots[T] of the cache out[K,P,H,N], which is F16, F32 or
     * Q8_0. It has N pages of P slots, and the slots are numbered through the pages. */
    QM_OP_SET_ROWS = 3,
    /* out = x / sqrt(mean(x^2) + epsilon) * gain[K], row by row. In place. */
    QM_OP_RMS_NORM = 4,
    /* Turns pair i of each row of x[K,H,T] by the angle positions[t] * frequencies[i], and
     * multiplies it by `scale`. Inputs: x, I32 positions[T], frequencies[R], with 2R <= K.
     * Elements past 2R are copied. In place. */
    QM_OP_ROPE = 5,
    /* out[V,H,T] = softmax(scale * q.keys) . values, over the positions that each token sees.
     * Inputs:
     *   q[K,H,T]
     *   keys[K,P,G,N], values[V,P,G,N]  each F16, F32 or Q8_0. G divides H; K and V are <= 576.
     *   I32 positions[T,R]  Row 0 has the last position that each token sees. With R = 3, row 1 has
     *                       the first, and row 2 the token's sequence. With R = 1, those are 0.
     *   sinks[H]            optional: one more score in each softmax, which has no value.
     *   I32 pages[C,S]      optional: position p of sequence s is slot p mod P of the page
     *                       pages[p / P, s]. P is QM_PAGE_SIZE, or on a CPU also 1, which gives the
     *                       same bits if there is scratch for 256 keys and values on each thread.
     *                       Pages that no token sees may have any number. Without it N is 1, and
     *                       position p is slot p. */
    QM_OP_ATTENTION = 6,
    /* out = silu(gate) * up. In place. */
    QM_OP_SWIGLU = 7,
    /* out = a + b, where b has a's shape or is one row. With a third input, I32 ids[U,T], a is
     * [K,U,T], and each of its rows gets the row of b[K,X] that its id names. In place. */
    QM_OP_ADD = 8,
    /* I32 out[U,T] = the indices of the U greatest of each row of logits[X,T], greatest first, and
     * the lower index first among equals. */
    QM_OP_ROUTE = 9,
    /* out[M,T] = the sum of x[M,U,T] over its slots, weighted by the softmax of the logits that the
     * ids chose. Inputs: x, logits[X,T], I32 ids[U,T]. */
    QM_OP_MIX_EXPERTS = 10,
    /* out = in[0], of one type and shape. */
    QM_OP_COPY = 11,
    /* Runs a task on every worker. Inputs and output are optional, and mean what the task likes. */
    QM_OP_TASK = 12,
    /* A causal convolution of each channel: out[K,T] from x[K,T], taps[K,W], state[K,W-1,S] and
     * I32 slots[T,R]. The last tap takes the token's own x, and the others the W-1 before it, which
     * a slot of `state` has, oldest first. The tokens go in order. Each reads the slot that row 0
     * of `slots` names, and writes its new state to the slot in the last row. R is 1 or 2. */
    QM_OP_CONVOLVE = 13,
    /* out = scale * activation(x) * y. The optional y may have a single row, and its rows may have
     * a single element. In place. */
    QM_OP_GATE = 14,
    /* The gated delta rule: out[V,H,T] from queries[K,G,T], keys[K,G,T], values[V,H,T],
     * gates[H,T,2], state[V,K,H,S], and I32 slots[T,R] as for a convolution. Head h uses key head
     * h mod G. K is at most 576, and a first gate at most 80. For each token and head, in order:
     *   state *= exp(first gate)
     *   state += second gate * (value - key . state) x key
     *   out = scale * query . state */
    QM_OP_DELTA_RULE = 15,
} qm_op_kind;

/* A lower-case name such as "matmul_id", or NULL past the last kind. */
QM_API const char *qm_op_name(qm_op_kind kind);

typedef enum qm_rope_style {
    QM_ROPE_ADJACENT = 0, /* pair i is elements 2i and 2i + 1 */
    QM_ROPE_HALVES = 1,   /* pair i is elements i and i + R, as in GPT-NeoX */
} qm_rope_style;

typedef enum qm_activation {
    QM_ACTIVATION_NONE = 0,
    QM_ACTIVATION_SILU = 1,
    QM_ACTIVATION_GELU = 2, /* in its approximation by tanh */
    QM_ACTIVATION_SIGMOID = 3,
    QM_ACTIVATION_LOG_SIGMOID = 4,
    QM_ACTIVATION_SOFTPLUS = 5,
    QM_ACTIVATION_SOFT_CAP = 6, /* soft_cap * tanh(x / soft_cap) */
    /* x * sigmoid(1.702 x), with x clamped to at most 7. It also clamps y to within 7 of zero, and
     * then adds 1 to it. */
    QM_ACTIVATION_GPT_OSS = 7,
} qm_activation;

/* A matmul's cache tile. It changes speed and never results. A zero leaves that side to the
 * planner; the others are rounded to the kernel's steps and shrunk to fit the scratchpad. */
typedef struct qm_tile {
    uint32_t rows;
    uint32_t tokens;
    uint32_t depth; /* elements of a row */
} qm_tile;

enum { QM_OP_INPUTS = 6, QM_MAX_HEAD_SIZE = 576, QM_PAGE_SIZE = 256 };

/* Everything that an op points to is copied when the op is recorded or submitted. */
typedef struct qm_op {
    size_t size; /* sizeof(qm_op) */
    qm_op_kind kind;
    const qm_tensor *out;
    const qm_tensor *in[QM_OP_INPUTS];
    const char *label; /* names the op in errors, plans and profiles; optional */

    float epsilon;
    float scale; /* 0 means 1 */
    qm_rope_style rope_style;
    qm_tile tile;

    qm_task_fn task;         /* a function of the host, for a CPU device... */
    const qm_module *module; /* ...or else a loaded one */
    const void *arguments;
    size_t argument_bytes;

    /* Attention turns each scaled score s into soft_cap * tanh(s / soft_cap). From 1 to 256, or 0
     * for none. */
    float soft_cap;
    qm_activation activation;
} qm_op;

/* Runs one op and waits for it. */
QM_API qm_status qm_op_run(qm_device *device, const qm_op *op);

/* A list of ops that is checked and planned once, and run any number of times. It holds on to its
 * buffers. Record it on one thread; once it has been submitted, it takes no more ops. */
typedef struct qm_program qm_program;

QM_API qm_status qm_program_create(qm_device *device, qm_program **program);
QM_API qm_status qm_program_add(qm_program *program, const qm_op *op);
QM_API void qm_program_release(qm_program *program);

/* Runs the program and waits for it. */
QM_API qm_status qm_program_run(qm_program *program);

QM_END_DECLS

#endif

/* ggml gives RoPE its settings, and qmill the frequencies that follow from them. */
#include "translation.h"

#include <math.h>
#include <string.h>

enum { X, POSITIONS, DIVISORS };
enum {
    N_DIMS = 1,
    MODE,
    N_CTX_ORIG = 4,
    FREQ_BASE,
    FREQ_SCALE,
    EXT_FACTOR,
    ATTN_FACTOR,
    BETA_FAST,
    BETA_SLOW,
    OPTIONS
};
enum { MODE_ADJACENT = 0, MODE_HALVES = 2 };

typedef struct frequency_feed {
    feed base;
    const host_tensor *node;
    float frequencies[];
} frequency_feed;

/* The pair that makes so many turns in the context that the model was first trained with. */
static float pair_with_turns(const host_tensor *node, float turns) {
    const float wavelength = (float)node->op_params[N_CTX_ORIG] / turns;
    return (float)node->op_params[N_DIMS] / 2 * logf(wavelength / (2 * (float)M_PI)) /
           logf(float_option(node, FREQ_BASE));
}

/* YaRN's share of a pair's frequency that is not stretched. */
static float kept_share(const host_tensor *node, int pair) {
    if (float_option(node, EXT_FACTOR) == 0) {
        return 0;
    }
    const float first = fmaxf(floorf(pair_with_turns(node, float_option(node, BETA_FAST))), 0);
    const float last = fminf(ceilf(pair_with_turns(node, float_option(node, BETA_SLOW))),
                             (float)node->op_params[N_DIMS] - 1);
    const float along = ((float)pair - first) / fmaxf(last - first, 0.001F);
    return float_option(node, EXT_FACTOR) * (1 - fminf(fmaxf(along, 0), 1));
}

static bool find_frequencies(feed *base) {
    frequency_feed *self = (frequency_feed *)base;
    const host_tensor *node = self->node;
    const float *divisors = node->src[DIVISORS] ? node->src[DIVISORS]->data : NULL;
    const int pairs = node->op_params[N_DIMS] / 2;
    for (int pair = 0; pair < pairs; pair++) {
        const double plain = pow(float_option(node, FREQ_BASE), -(double)pair / pairs) /
                             (divisors ? divisors[pair] : 1);
        const double kept = kept_share(node, pair);
        self->frequencies[pair] =
            (float)(plain * (kept + (1 - kept) * float_option(node, FREQ_SCALE)));
    }
    return true;
}

static bool serves(const feed *base, const host_tensor *node) {
    const host_tensor *own =
        base->before_run == find_frequencies ? ((const frequency_feed *)base)->node : NULL;
    return own != NULL && own->src[DIVISORS] == node->src[DIVISORS] &&
           memcmp(own->op_params, node->op_params, sizeof own->op_params) == 0;
}

static qm_status view_frequencies(translation *t, const host_tensor *node, qm_tensor *view) {
    const size_t pairs = (size_t)node->op_params[N_DIMS] / 2;
    frequency_feed *self = (frequency_feed *)find_feed(t, serves, node);
    if (self == NULL) {
        if (node->src[DIVISORS] != NULL && is_computed_so_far(t, node->src[DIVISORS])) {
            return refuse("the graph computes its frequencies");
        }
        QM_TRY(add_feed(t, sizeof *self + pairs * sizeof(float), find_frequencies, &self));
        self->node = node;
    }
    *view = qm_tensor_view(NULL, 0, QM_TYPE_F32, pairs, 1, 1);
    return plan_locate(t->plan, self->frequencies, NULL, view);
}

qm_status translate_rope(translation *t, const host_tensor *node) {
    const int mode = node->op_params[MODE];
    const float yarn_gain =
        float_option(node, EXT_FACTOR) != 0 ? 1 - 0.1F * logf(float_option(node, FREQ_SCALE)) : 1;
    const float scale = float_option(node, ATTN_FACTOR) * yarn_gain;
    if ((mode != MODE_ADJACENT && mode != MODE_HALVES) || scale == 0) {
        return refuse("it has several positions for a token, or a factor of zero");
    }
    qm_tensor in[2];
    qm_tensor frequencies;
    qm_tensor out;
    QM_TRY(check_known(node, 3, OPTIONS));
    QM_TRY(view_operands(t, node, 2, in, &out));
    QM_TRY(view_frequencies(t, node, &frequencies));
    return emit_op(t,
                   (qm_op){.kind = QM_OP_ROPE,
                           .out = &out,
                           .in = {&in[X], &in[POSITIONS], &frequencies},
                           .scale = scale,
                           .rope_style = mode == MODE_HALVES ? QM_ROPE_HALVES : QM_ROPE_ADJACENT});
}

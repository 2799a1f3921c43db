/* The translator: from ggml's nodes to qmill's ops. It runs nothing.
 *
 * A node whose translation fails is left to ggml, with qm_last_error() as the reason. Whether that
 * happens must not depend on the batch, since ggml's kernel would give other bits. */
#ifndef QM_GGML_TRANSLATION_H
#define QM_GGML_TRANSLATION_H

#include "plan.h"

typedef struct translation {
    plan *plan;
    host_graph *graph;
    int index; /* of the node in hand; a translator that takes further nodes advances it */
    stage *last_stage;

    /* Shared by the layers, and made when the first needs them. */
    float *temporary;
    size_t temporary_count;
    float *ones;
    size_t ones_count;
} translation;

typedef qm_status translator(translation *t, const host_tensor *node);

/* operands.c */

qm_status refuse(const char *reason);

/* Fails if the node has more inputs or options than we know of, as a later ggml's may. */
qm_status check_known(const host_tensor *node, size_t sources, size_t options);

float float_option(const host_tensor *node, size_t index);

/* A tensor's type and shape; then also its memory, which may be packed weights. */
qm_status describe_tensor(const host_tensor *source, qm_tensor *view);
qm_status view_tensor(translation *t, const host_tensor *source, qm_tensor *view);

/* Of a node's first sources, and of the node itself. */
qm_status view_operands(translation *t, const host_tensor *node, size_t count, qm_tensor *in,
                        qm_tensor *out);

/* Joins dimensions 2 and 3, which are the tokens of each sequence and the sequences. */
qm_status join_sequences(qm_tensor *view);

bool is_contiguous_f32(const host_tensor *tensor);

/* Whether the node in hand, or any before it, could change the tensor. */
bool is_computed_so_far(const translation *t, const host_tensor *tensor);

/* translate.c */

qm_status emit_op(translation *t, qm_op op);
qm_status emit_transposition(translation *t, transposition work);

/* The plan's feed that `serves` the tensor, or NULL. */
feed *find_feed(const translation *t, bool (*serves)(const feed *, const host_tensor *),
                const host_tensor *tensor);

/* Makes a zeroed struct of `bytes` that starts with a feed. */
qm_status add_feed(translation *t, size_t bytes, bool (*before_run)(feed *),
                   void *address_of_pointer);

/* nodes.c */

bool node_is_product(const host_tensor *node);

/* Whether qmill would take a product or a lookup of rows, going by its types and shapes. */
bool has_fast_kernel(const host_tensor *node);

translator translate_product;
translator translate_get_rows;
translator translate_set_rows;
translator translate_copy;
translator translate_norm;
translator translate_add;
translator translate_multiply;
translator translate_scale;
translator translate_activation;
translator translate_gated_unit;

/* rope.c, attention.c and recurrences.c */

translator translate_rope;
translator translate_attention;
translator translate_convolution;
translator translate_delta_rule;

#endif

/* From ggml's nodes to qmill's ops. */
#ifndef QM_GGML_NODES_H
#define QM_GGML_NODES_H

#include "plugin.h"

/* Positions in the `src` of a product, and of an attention. */
enum { NODE_WEIGHTS };
enum { NODE_QUERIES, NODE_KEYS, NODE_VALUES, NODE_MASK };

bool node_is_product(const host_tensor *node);
bool node_is_attention(const host_tensor *node);

/* Why qmill leaves a product or an attention to ggml, going by types, shapes and options; or NULL.
 */
const char *node_refusal(const host_tensor *node);

/* qmill's attention has no mask: each query sees the positions up to a last one. Finds those from
 * the mask of node `index`, if it is of that form and can be read before the graph runs. */
bool node_find_positions(host_graph *graph, int index, int32_t *positions);

/* Plans the node as a job. `positions` are for attention. */
qm_status node_prepare(const host_tensor *node, const int32_t *positions, uint32_t threads,
                       void *scratch, size_t scratch_bytes, qm_job **job);

#endif

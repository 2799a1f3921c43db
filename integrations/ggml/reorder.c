#include "plugin.h"

#include <string.h>

enum { REACH = 16 }; /* nodes */

static bool multiplies_weights(const host_tensor *node) {
    return host_op_is(node, "MUL_MAT") && node->src[0]->op == GGML_OP_NONE &&
           node->src[0]->buffer != NULL;
}

static bool could_change(const host_tensor *node, const host_tensor *product) {
    return node->view_src != NULL && !host_is_view(node) &&
           (node->view_src == host_owner_of(product->src[1]) || node->view_src == product->src[0]);
}

void gather_products(host_backend *backend, host_graph *graph) {
    (void)backend;
    host_tensor **nodes = ggml.graph_nodes(graph);
    const int count = ggml.graph_n_nodes(graph);
    for (int i = 0; i < count; i++) {
        const int end =
            multiplies_weights(nodes[i]) ? (int)qm_min((size_t)i + REACH, (size_t)count) : 0;
        for (int later = i + 1; later < end; later++) {
            host_tensor *node = nodes[later];
            bool can_move = node->src[1] == nodes[i]->src[1] && multiplies_weights(node);
            for (int between = i + 1; can_move && between < later; between++) {
                can_move = !could_change(nodes[between], node);
            }
            if (can_move) {
                memmove(&nodes[i + 2], &nodes[i + 1], (size_t)(later - i - 1) * sizeof(void *));
                nodes[i + 1] = node;
                break;
            }
        }
    }
}

#include "tally.h"

#include "nodes.h"

#include <stdatomic.h>
#include <stdio.h>

enum { PRODUCT, EXPERT_PRODUCT, ATTENTION, KINDS };

static atomic_bool summed_up;
static atomic_size_t taken[KINDS];
static atomic_size_t left[KINDS];

/* Tensor names come from the model's file, so they may hold control characters. */
static void print_plainly(const char *text) {
    for (; *text != '\0'; text++) {
        fputc(*text >= ' ' && *text <= '~' ? *text : '?', stderr);
    }
}

static void print_refusal(const host_tensor *node, const char *refusal) {
    fprintf(stderr, "qmill: left to ggml: %s of ", ggml.op_name(node->op));
    print_plainly(node_is_attention(node) ? node->name : node->src[NODE_WEIGHTS]->name);
    fputs(": ", stderr);
    print_plainly(refusal);
    fputc('\n', stderr);
}

void tally_failure(const char *reason) {
    fputs("qmill: ", stderr);
    print_plainly(reason);
    fputc('\n', stderr);
}

void tally_node(tally *graph, const host_tensor *node, const char *refusal) {
    const host_tensor *weights = node->src[NODE_WEIGHTS];
    const int kind = node_is_attention(node) ? ATTENTION : host_op_is(node, "MUL_MAT_ID");
    atomic_fetch_add(refusal ? &left[kind] : &taken[kind], 1);
    if (kind == ATTENTION) {
        graph->attentions++;
        graph->attentions_taken += refusal == NULL;
    } else if (weights->op == GGML_OP_NONE) {
        const double bytes = (double)ggml.nbytes(weights);
        graph->matrices++;
        graph->matrices_taken += refusal == NULL;
        graph->bytes += bytes;
        graph->bytes_taken += refusal == NULL ? bytes : 0;
        graph->bytes_packed += packed_weights_of(weights) ? bytes : 0;
    }
    if (refusal != NULL && plugin_verbose && !atomic_load(&summed_up)) {
        print_refusal(node, refusal);
    }
}

void tally_graph(const tally *graph) {
    if (graph->matrices > 1 && graph->bytes > 0 && !atomic_exchange(&summed_up, true)) {
        fprintf(stderr,
                "qmill: took %zu of %zu weight matrices (%.0f%% of their bytes, %.0f%% packed) "
                "and %zu of %zu attentions, on %s\n",
                graph->matrices_taken, graph->matrices, 100 * graph->bytes_taken / graph->bytes,
                100 * graph->bytes_packed / graph->bytes, graph->attentions_taken,
                graph->attentions, qm_device_get_info(plugin_cpu)->isa);
    }
}

void tally_totals(void) {
    static const char *const names[KINDS] = {"MUL_MAT", "MUL_MAT_ID", "FLASH_ATTN_EXT"};
    for (size_t kind = 0; plugin_verbose && kind < KINDS; kind++) {
        fprintf(stderr, "qmill: %s: %zu taken, %zu left\n", names[kind], atomic_load(&taken[kind]),
                atomic_load(&left[kind]));
    }
}

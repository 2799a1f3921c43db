/* What the plugin tells the user about its share of the work. */
#ifndef QM_GGML_TALLY_H
#define QM_GGML_TALLY_H

#include "plugin.h"

enum { TALLIED_OPS = 160 }; /* more than ggml has */

/* The counts for one graph. */
typedef struct tally {
    size_t matrices;
    size_t matrices_taken;
    double bytes;
    double bytes_taken;
    double bytes_packed;
    size_t attentions;
    size_t attentions_taken;
    uint32_t taken[TALLIED_OPS];
    uint32_t left[TALLIED_OPS];
} tally;

/* `refusal` is NULL if qmill takes the node. Each reason to leave a heavy op is printed once, and
 * with QMILL_VERBOSE any other too. Call this and the next with the weights locked. */
void tally_node(tally *graph, const host_tensor *node, const char *refusal, bool is_heavy);

/* Prints a line for a model's graph, unless it has printed the same before. */
void tally_graph(const tally *graph);

void tally_run(const tally *graph);

/* With QMILL_VERBOSE, prints the counts of all the process's runs so far. */
void tally_totals(void);

void tally_failure(const char *reason);

#endif

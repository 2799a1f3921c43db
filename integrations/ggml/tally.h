/* What the plugin tells the user about its share of the work. */
#ifndef QM_GGML_TALLY_H
#define QM_GGML_TALLY_H

#include "plugin.h"

/* The counts for one graph. */
typedef struct tally {
    size_t matrices;
    size_t matrices_taken;
    double bytes;
    double bytes_taken;
    double bytes_packed;
    size_t attentions;
    size_t attentions_taken;
} tally;

/* Counts a product or an attention. `refusal` is NULL if qmill takes it. */
void tally_node(tally *graph, const host_tensor *node, const char *refusal);

/* Prints why a node failed, which may quote its name. */
void tally_failure(const char *reason);

/* Prints one line, for the first graph of the process that is a model's. */
void tally_graph(const tally *graph);

/* With QMILL_VERBOSE, prints the counts of the whole process so far. */
void tally_totals(void);

#endif

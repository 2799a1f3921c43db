/* Which weights are packed. To place one, llama.cpp asks a device about a node that uses it, with
 * the weight in an empty buffer of each type in turn. */
#ifndef QM_GGML_PLACEMENT_H
#define QM_GGML_PLACEMENT_H

#include "weights.h"

/* The weight, if the node is such a question; otherwise NULL. */
const host_tensor *weights_being_placed(const host_tensor *node);

bool can_be_packed(const host_tensor *node);

/* False for what does not fit in memory, which stays in the host's mapping of the file. */
bool promise_packing(const host_tensor *node);

/* Of the model that was placed last. */
size_t promised_bytes(void);

/* A function that either device offers through its registry, or NULL. */
void *find_common_function(const char *name);

#endif

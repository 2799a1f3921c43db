/* libggml-qmill: a ggml back end that hands matrix products and attention to libqmill.
 *
 * It registers as an integrated GPU, claims every op that the host's CPU back end has, and keeps
 * all but the packed weights in ordinary host buffers. It rebuilds each graph with the nodes that
 * qmill takes as custom ops, and runs that on a CPU back end of its own. So a model is one split,
 * on ggml's threads. */
#ifndef QM_GGML_PLUGIN_H
#define QM_GGML_PLUGIN_H

#include "base/common.h"
#include "host.h"

#define PLUGIN_NAME "QMILL"

/* plugin.c. Set once, when the host loads the plugin. */
extern qm_device *plugin_cpu;
extern host_device plugin_device;
extern bool plugin_verbose;

/* backend.c */
host_backend *backend_create(void);
void backend_set_threads(host_backend *outer, int threads);
void backend_set_abort_callback(host_backend *outer, bool (*callback)(void *), void *user);

/* weights.c: the buffer type that packs. */
extern host_buffer_type packing_type;

bool is_in_packing_buffer(const host_tensor *tensor);

/* The tensor's packed form, or NULL if its bytes are at its address. */
const qm_tensor *packed_weights_of(const host_tensor *tensor);

#endif

/* libggml-qmill: gives a program that uses ggml the kernels of libqmill.
 *
 * Preloaded, it takes over the host's CPU back end (host_cpu.c), so llama.cpp sees nothing new, and
 * its flags keep their meanings. Loaded as a back end, it offers the device QMILL (device.c).
 *
 * Either way, a graph becomes a plan of qmill's programs and of the nodes that are left to ggml.
 * ggml's CPU back end runs that on its own threads, with each program as a custom node. */
#ifndef QM_GGML_PLUGIN_H
#define QM_GGML_PLUGIN_H

#include "base/common.h"
#include "host.h"

#define PLUGIN_NAME "QMILL"

/* plugin.c. Set once, when the host loads the plugin. */
extern qm_device *plugin_cpu;
extern bool plugin_verbose;

/* Tells `qmill exec` that the plugin was used, or has said why not. */
void plugin_answer_launcher(void);

/* device.c */
extern host_device plugin_device;
struct ggml_backend_reg *device_registry(bool offers_device);

/* host_cpu.c */
void take_over_cpu(void);

/* backend.c. Both take the CPU back end that is to run their graphs, or NULL, and own it. */
host_backend *backend_in_place_of(host_backend *inner);
host_backend *backend_of_device(host_backend *inner);
void backend_set_threads(host_backend *any, int threads);
void backend_set_abort_callback(host_backend *outer, bool (*callback)(void *), void *user);

/* reorder.c. Before a graph gets its memory, moves products of the same input next to each other,
 * where the planner can fuse them. */
void gather_products(host_backend *backend, host_graph *graph);

#endif

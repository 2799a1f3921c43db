/* All that the DSP side asks of its platform, beyond the threads, futex and DMA of
 * base/platform.h. sim/ has these over QEMU; a QuRT port replaces that folder with one file. */
#ifndef QM_BACKEND_HEXAGON_DSP_PORT_H
#define QM_BACKEND_HEXAGON_DSP_PORT_H

#include "backend/hexagon/protocol.h"

/* Waits for a request, and returns false once the host has gone. `memory` stands for what came with
 * the request until the next one, or is -1. */
bool qm_port_receive(qm_dsp_request *request, int *memory);
void qm_port_send(const qm_dsp_reply *reply);

/* Sleeps. If the host has gone, it returns false, or ends the DSP in the midst of its work. */
bool qm_port_rest(uint32_t milliseconds);

/* The host's memory. Each returns NULL on failure. */
uint8_t *qm_port_map(int memory, size_t bytes);
void qm_port_unmap(uint8_t *address, size_t bytes);

/* The DSP's own memory, and its VTCM. Both are aligned to a vector. */
void *qm_port_allocate(size_t bytes);
void qm_port_free(void *memory, size_t bytes);
uint8_t *qm_port_acquire_vtcm(size_t bytes);
void qm_port_release_vtcm(void);

/* Before the DSP reads what the host may have written, and after it has written for the host. */
void qm_port_invalidate(const void *memory, size_t bytes);
void qm_port_flush(const void *memory, size_t bytes);

/* Loads a shared object for good, and finds a function in it. */
qm_status qm_port_load(const uint8_t *object, size_t bytes, const char *entry, qm_task_fn *task);

/* The packets that this thread has executed, less waits and emulation. */
uint64_t qm_port_packets(void);

/* Fills in the counters of DMA, VTCM and the caches. */
void qm_port_count(uint64_t counters[QM_DSP_COUNTERS]);

/* The port calls this on a thread with a stack of 256 KiB. It returns once the host has gone, with
 * all but the modules given back, and may then be called again. */
void qm_dsp_serve(void);

#endif

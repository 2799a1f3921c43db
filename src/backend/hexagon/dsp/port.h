/* All that the DSP's server asks of its platform, beyond the threads, futex and DMA of
 * base/platform.h. qurt/ has these, and the fuzzer has its own. */
#ifndef QM_BACKEND_HEXAGON_DSP_PORT_H
#define QM_BACKEND_HEXAGON_DSP_PORT_H

#include "backend/hexagon/protocol.h"

/* Waits for a request, and returns false once the host has closed the skel. */
bool qm_port_receive(qm_dsp_request *request);
void qm_port_send(const qm_dsp_reply *reply);

/* Votes for power, and gives the DSP's HVX units and VTCM. */
qm_status qm_port_start(qm_dsp_team *whole);

/* The host's memory. NULL on failure. */
uint8_t *qm_port_map(int descriptor, size_t bytes);
void qm_port_unmap(uint8_t *address, size_t bytes);

/* The DSP's own memory, aligned to a vector. NULL on failure. */
void *qm_port_allocate(size_t bytes);
void qm_port_free(void *memory);

/* VTCM, until the next qm_port_receive(): there the port yields it to any program that asks. The
 * arguments are the same in every call. NULL on failure. */
uint8_t *qm_port_hold_vtcm(size_t bytes, bool with_hmx);

enum { QM_HMX_TILE_BYTES = 2048 };

/* Powers the matrix unit. */
qm_status qm_port_start_hmx(void);

/* Waits until this thread has the unit, and loads its 256 bytes of scales and biases. */
bool qm_port_lock_hmx(const void *scales);
void qm_port_unlock_hmx(void);

/* Sums the products of up to 32 pairs of tiles into one. All are aligned, and in VTCM. */
void qm_port_multiply_tiles(const void *activations, const void *weights, size_t count,
                            void *result);

/* Each worker's thread has its own, which is below their number. */
size_t qm_port_thread_index(void);

/* Flushes and invalidates the whole data cache. The time does not depend on the buffers' sizes. */
void qm_port_clean_cache(void);

/* Waits for all the copies that a worker has started. */
void qm_port_finish_copies(uint32_t worker);

/* Loads a shared object until the skel is closed, and finds a function in it. */
qm_status qm_port_load(const uint8_t *object, size_t bytes, const char *entry, qm_task_fn *task);

/* The packets that this thread has executed, less waits and emulation. 0 on a device. */
uint64_t qm_port_packets(void);

/* Adds to the counters of DMA and VTCM. */
void qm_port_count(uint64_t counters[QM_DSP_COUNTERS]);

/* The port calls this on a thread with a stack of 256 KiB. It returns once the skel is closed, with
 * all given back, and may then be called again. */
void qm_dsp_serve(void);

/* Any thread may call this meanwhile. The result changes while a program makes progress. */
uint32_t qm_dsp_poll(bool cancels);

#endif

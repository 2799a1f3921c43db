/* All that the host asks of its platform: a DSP, memory that both can reach, and a queue of
 * messages. link_sim.c has these over QEMU; a FastRPC port replaces that file. */
#ifndef QM_BACKEND_HEXAGON_HOST_LINK_H
#define QM_BACKEND_HEXAGON_HOST_LINK_H

#include "backend/hexagon/protocol.h"

typedef struct qm_link qm_link;

/* Starts the DSP's image. A send that waits for `timeout_seconds` fails. */
qm_status qm_link_open(uint32_t timeout_seconds, qm_link **link);

/* Ends the DSP, whatever it is doing. Later calls fail; the link must still be closed. */
void qm_link_abort(qm_link *link);
void qm_link_close(qm_link *link);

/* The DSP's addresses that a buffer of this size takes. */
size_t qm_link_footprint(size_t bytes);

/* Makes memory of zeros, aligned to a vector, and sends it with the MAP request. */
qm_status qm_link_share(qm_link *link, const qm_dsp_request *request, uint8_t **memory);
void qm_link_unshare(uint8_t *memory, size_t bytes);

/* Any thread may send. One at a time may receive: QM_ERR_LIMIT, with no text, means no reply yet.
 */
qm_status qm_link_send(qm_link *link, const qm_dsp_request *request);
qm_status qm_link_receive(qm_link *link, int milliseconds, qm_dsp_reply *reply);

/* After the host has written shared memory, and before it reads what the DSP wrote. */
void qm_link_flush(const void *memory, size_t bytes);
void qm_link_invalidate(const void *memory, size_t bytes);

#endif

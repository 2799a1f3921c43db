/* Streams run work in order and in the background. Events tie streams together and time them. */
#ifndef QMILL_STREAM_H
#define QMILL_STREAM_H

#include <qmill/op.h>

QM_BEGIN_DECLS

/* Streams are cheap: they take turns at the device's few hardware queues. When an op fails, its
 * stream skips the rest of its work and rejects more until it is cleared; other streams go on.
 * A call that would wait is an error inside a task, and all are errors in a forked child. */
typedef struct qm_stream qm_stream;

QM_API qm_status qm_stream_create(qm_device *device, qm_stream **stream);

/* Work in flight still runs. Only the release of a device's last object waits for it. */
QM_API void qm_stream_release(qm_stream *stream);

/* These wait only while the hardware queue is full. */
QM_API qm_status qm_stream_submit(qm_stream *stream, const qm_op *op);
QM_API qm_status qm_stream_submit_program(qm_stream *stream, qm_program *program);

/* Both return the stream's failure, if it has one. */
QM_API qm_status qm_stream_query(qm_stream *stream, bool *idle);
QM_API qm_status qm_stream_synchronize(qm_stream *stream);

/* Fails the stream with QM_ERR_CANCELLED. Running work stops at its next barrier. */
QM_API void qm_stream_cancel(qm_stream *stream);

/* If the stream has failed, waits until its remaining work has been skipped and makes it usable. */
QM_API qm_status qm_stream_clear(qm_stream *stream);

/* Waits for all work submitted so far. Failures stay with their streams. */
QM_API qm_status qm_device_synchronize(qm_device *device);

/* An event stands for its latest record; one that was never recorded is complete. A record on a
 * failed stream carries the failure to whoever queries or waits for it. */
typedef struct qm_event qm_event;

QM_API qm_status qm_event_create(qm_device *device, qm_event **event);
QM_API void qm_event_release(qm_event *event);
QM_API qm_status qm_event_record(qm_event *event, qm_stream *stream);
QM_API qm_status qm_event_query(qm_event *event, bool *complete);
QM_API qm_status qm_event_synchronize(qm_event *event);

/* Waits for two recorded events, and gives the time from one to the other. */
QM_API qm_status qm_event_elapsed(qm_event *start, qm_event *end, double *seconds);

/* Makes the stream's later work wait for the record that the event holds now. */
QM_API qm_status qm_stream_wait(qm_stream *stream, qm_event *event);

QM_END_DECLS

#endif

/* What the files of the Hexagon back end's host side share. */
#ifndef QM_BACKEND_HEXAGON_HOST_HEXAGON_H
#define QM_BACKEND_HEXAGON_HOST_HEXAGON_H

#include "backend/hexagon/host/link.h"
#include "backend/hexagon/table.h"
#include "runtime/queue.h"

/* Memory that both sides have mapped. A buffer's owner is one. */
typedef struct qm_shared {
    uint8_t *memory; /* NULL: there is none */
    size_t bytes;
    uint32_t handle;
} qm_shared;

typedef struct qm_hexagon {
    qm_link *link;
    qm_dsp_table table;
    uint32_t timeout_seconds;
    qm_shared control;
    atomic_uint_fast64_t counters[QM_DSP_COUNTERS];

    pthread_mutex_t memory_lock;
    bool handle_taken[QM_DSP_BUFFERS];
    size_t footprint;

    /* Held from a request to its reply, and for what follows here. */
    pthread_mutex_t call_lock;
    qm_shared parcel;                  /* what does not fit in a request */
    uint64_t defined[QM_DSP_PROGRAMS]; /* the serial number of the program in each slot */
    uint32_t last_slot;
} qm_hexagon;

extern const qm_backend qm_hexagon_backend;

/* memory.c */
qm_status qm_shared_create(qm_hexagon *hexagon, size_t bytes, qm_shared *shared);
void qm_shared_free(qm_hexagon *hexagon, qm_shared *shared);
qm_status qm_hexagon_allocate(qm_buffer *buffer, size_t bytes);
qm_status qm_hexagon_load_weights(qm_buffer *buffer, const qm_operand *shape, const void *data,
                                  uint32_t flags);
void qm_hexagon_release(qm_buffer *buffer);
qm_status qm_hexagon_write(qm_buffer *buffer, size_t offset, const void *data, size_t bytes);
qm_status qm_hexagon_read(qm_buffer *buffer, size_t offset, void *data, size_t bytes);

/* calls.c */
qm_status qm_hexagon_start(qm_hexagon *hexagon, const qm_limits *limits, size_t vtcm_bytes);
qm_status qm_hexagon_run(void *list, const qm_command *command);
qm_status qm_hexagon_load_module(qm_module *module, const char *path, const char *entry);

#endif

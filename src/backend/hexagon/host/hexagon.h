/* What the files of the Hexagon back end's host side share. */
#ifndef QM_BACKEND_HEXAGON_HOST_HEXAGON_H
#define QM_BACKEND_HEXAGON_HOST_HEXAGON_H

#include "backend/hexagon/host/link.h"
#include "backend/hexagon/table.h"
#include "runtime/queue.h"

/* A part of an arena. A buffer's owner is one. */
typedef struct qm_shared {
    uint8_t *memory; /* NULL: there is none */
    qm_dsp_span span;
    struct qm_shared *next; /* in its arena, by offset */
} qm_shared;

typedef struct qm_host_arena {
    uint8_t *memory; /* NULL: there is none */
    size_t bytes;
    size_t fresh_from; /* it has only zeros from here on */
    int descriptor;
    bool is_mapped; /* on the DSP */
    qm_shared *parts;
} qm_host_arena;

typedef struct qm_hexagon {
    qm_link link;
    qm_dsp_table table;
    char description[96];
    char features[16];
    atomic_uint_fast64_t counters[QM_DSP_COUNTERS];

    pthread_mutex_t memory_lock;
    qm_host_arena arenas[QM_DSP_ARENAS];

    /* Held from a request to its reply, and for what follows here. It is taken first. */
    pthread_mutex_t call_lock;
    qm_shared parcel;                  /* what does not fit in a request */
    uint64_t defined[QM_DSP_PROGRAMS]; /* the serial number of the program in each slot */
    uint32_t last_slot;
} qm_hexagon;

extern const qm_backend qm_hexagon_backend;
extern const qm_backend qm_emulated_hexagon_backend;

/* arenas.c. Neither of the first two waits for the DSP. The memory has zeros. */
qm_status qm_shared_create(qm_hexagon *hexagon, size_t bytes, qm_shared *shared);
void qm_shared_free(qm_hexagon *hexagon, qm_shared *shared);

/* These need the call lock. The first has the DSP map the new arenas, and the second gives back the
 * empty ones. */
qm_status qm_arenas_map(qm_hexagon *hexagon);
void qm_arenas_trim(qm_hexagon *hexagon);

/* memory.c */
qm_status qm_hexagon_allocate(qm_buffer *buffer, size_t bytes);
qm_status qm_hexagon_load_weights(qm_buffer *buffer, const qm_operand *shape, const void *data,
                                  uint32_t flags);
void qm_hexagon_release(qm_buffer *buffer);
qm_status qm_hexagon_write(qm_buffer *buffer, size_t offset, const void *data, size_t bytes);
qm_status qm_hexagon_read(qm_buffer *buffer, size_t offset, void *data, size_t bytes);

/* calls.c */
qm_status qm_hexagon_run(void *list, const qm_command *command);

/* Sends a request, and returns the reply's status. It needs the call lock. */
qm_status qm_hexagon_call(qm_hexagon *hexagon, qm_dsp_request request, const atomic_int *stop,
                          qm_dsp_reply *reply);

/* Makes the parcel at least this large, and has the DSP map it and every buffer. It needs the call
 * lock. */
qm_status qm_hexagon_reserve_parcel(qm_hexagon *hexagon, size_t bytes);

/* module.c */
qm_status qm_hexagon_load_module(qm_module *module, const char *path, const char *entry);

#endif

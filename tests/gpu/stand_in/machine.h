/* The pretended GPU behind the three APIs. Any thread may call. */
#ifndef QM_TESTS_GPU_MACHINE_H
#define QM_TESTS_GPU_MACHINE_H

#include "backend/gpu/driver.h"
#include "gpu/stand_in/stand_in.h"

#include <pthread.h>
#include <stdatomic.h>

typedef enum object_kind {
    DESTROYED,
    CONTEXT,
    MEMORY,
    QUEUE,
    EVENT,
    POOL,
    MODULE,
    KERNEL,
    GRAPH,
    TEXT
} object_kind;
typedef enum command_kind { COPY, FILL, LAUNCH, SIGNAL, WAIT } command_kind;

enum { UNITS = 4, LOCAL_BYTES = 48 << 10 };

typedef struct object object;

typedef struct kernel_call {
    void *memory[QM_GPU_POINTERS];
    qm_gpu_arguments arguments;
} kernel_call;

typedef struct command {
    struct command *next;
    command_kind kind;
    object *subject; /* the kernel or the event */
    uint64_t record; /* which of the event's records */
    void *to;
    const void *from;
    size_t bytes;
    kernel_call call;
} command;

/* Every handle. It outlasts its destruction, so that a later use can be caught. */
struct object {
    object *older;
    object_kind kind;
    object *parent;      /* a kernel's module, or an event's pool */
    size_t children;     /* that are alive */
    atomic_size_t users; /* commands that have yet to run */
    char *data;          /* memory, or text */
    size_t bytes;

    command *first; /* of a queue or a graph */
    command *last;
    object *capture;     /* the graph that a queue's commands go to for now */
    bool needs_barrier;  /* Level Zero: the last command may still overlap the next */
    atomic_bool entered; /* Level Zero: a thread is appending */

    uint32_t places; /* of a pool */
    uint32_t next_place;

    bool timed; /* an event, or a pool */
    bool was_reset;
    object *queue; /* of an event's last record */
    atomic_uint_fast64_t records;
    atomic_uint_fast64_t signals;
    uint64_t time;

    object *function; /* CUDA and HIP: the kernel that a module owns */
    kernel_call call; /* Level Zero: a kernel's arguments, and who last set one */
    pthread_t setter;
    bool has_group_size;
    size_t allowed_local_bytes; /* CUDA: what a kernel has asked for */
};

/* The caller's CUDA contexts and HIP device. */
extern _Thread_local int pushed_contexts;
extern _Thread_local int current_device;

/* Notes the rule if it does not hold. */
void require(bool holds, const char *rule);
void count(size_t *counter);

void *create(object_kind kind, object *parent);
object *live(void *handle, object_kind kind);
void destroy(void *handle, object_kind kind);

/* NULL if the device is full. */
void *allocate_memory(size_t bytes);
void free_memory(void *memory);

/* A "binary" is its source. The kernel's name must be in it. */
void *create_text(object_kind kind, const char *text);
void *create_kernel(void *module, const char *name);

#define SPIRV_MARK "SPIR-V of "

/* If it fails, this is its log. */
#define COMPLAINT "note: building\nerror: the stand-in refuses\nmore\n"
bool compile_source(const char *source, const char *prelude_word);

void enqueue(void *queue, command c);
void enqueue_launch(void *queue, void *kernel, const kernel_call *call);
void replay(void *queue, void *graph);

uint64_t time_of(void *event);

/* These are false if the device is lost. Only asking lets the queue take one step. */
bool finish_queue(void *queue);
bool finish_event(void *event);
bool ask_event(void *event, bool *finished);

#endif

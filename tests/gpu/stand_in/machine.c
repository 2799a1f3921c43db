#include "gpu/stand_in/machine.h"

#include "op/operands.h"

#include <stdlib.h>
#include <string.h>

stand_in_state stand_in;
_Thread_local int pushed_contexts;
_Thread_local int current_device;

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static object *objects;
static size_t memory_in_use;
static uint64_t now;

static void *zeroed(size_t bytes) {
    void *memory = calloc(1, bytes);
    if (memory == NULL) {
        abort();
    }
    return memory;
}

void stand_in_reset(void) {
    while (objects != NULL) {
        object *o = objects;
        objects = o->older;
        while (o->first != NULL) {
            command *c = o->first;
            o->first = c->next;
            free(c);
        }
        free(o->data);
        free(o);
    }
    memory_in_use = 0;
    now = 0;
    stand_in = (stand_in_state){.hardware_queues = 1, .capability = 86, .largest_buffer = SIZE_MAX};
}

bool stand_in_thread_is_untouched(void) {
    return pushed_contexts == 0 && current_device == 0;
}

void require(bool holds, const char *rule) {
    pthread_mutex_lock(&lock);
    if (!holds && stand_in.breach == NULL) {
        stand_in.breach = rule;
    }
    pthread_mutex_unlock(&lock);
}

void count(size_t *counter) {
    pthread_mutex_lock(&lock);
    ++*counter;
    pthread_mutex_unlock(&lock);
}

void *create(object_kind kind, object *parent) {
    object *made = zeroed(sizeof *made);
    pthread_mutex_lock(&lock);
    *made = (object){.older = objects, .kind = kind, .parent = parent};
    objects = made;
    stand_in.live_objects++;
    stand_in.queues_made += kind == QUEUE;
    stand_in.events_made += kind == EVENT;
    if (parent != NULL) {
        parent->children++;
    }
    pthread_mutex_unlock(&lock);
    return made;
}

object *live(void *handle, object_kind kind) {
    object *o = handle;
    require(o->kind == kind, "a handle must be alive, and of the right kind");
    return o;
}

void destroy(void *handle, object_kind kind) {
    pthread_mutex_lock(&lock);
    object *o = live(handle, kind);
    const bool busy = o->users > 0 || (kind == QUEUE && o->first != NULL);
    require(!busy || stand_in.lost, "the device must be done with what is destroyed");
    require(o->children == 0, "what was made from an object must be destroyed before it");
    if (o->parent != NULL) {
        o->parent->children--;
    }
    o->kind = DESTROYED;
    stand_in.live_objects--;
    pthread_mutex_unlock(&lock);
}

void *allocate_memory(size_t bytes) {
    require(bytes > 0, "an allocation must not be empty");
    char *data = NULL;
    pthread_mutex_lock(&lock);
    if (bytes <= STAND_IN_MEMORY - memory_in_use && bytes <= stand_in.largest_buffer) {
        object *o = create(MEMORY, NULL);
        data = o->data = memset(zeroed(bytes + 1), 0xA5, bytes);
        o->bytes = bytes;
        memory_in_use += bytes;
    }
    pthread_mutex_unlock(&lock);
    return data;
}

/* The allocation that an address is in, dead or alive; NULL for the host's memory. */
static object *memory_at(const void *address) {
    object *o = objects;
    while (o != NULL && (uintptr_t)address - (uintptr_t)o->data >= o->bytes) {
        o = o->older;
    }
    return o;
}

void free_memory(void *memory) {
    pthread_mutex_lock(&lock);
    object *o = memory_at(memory);
    memory_in_use -= o->bytes;
    destroy(o, MEMORY);
    pthread_mutex_unlock(&lock);
}

void *create_text(object_kind kind, const char *text) {
    object *o = create(kind, NULL);
    char *copy = memcpy(zeroed(strlen(text) + 1), text, strlen(text) + 1);
    pthread_mutex_lock(&lock);
    o->data = copy;
    pthread_mutex_unlock(&lock);
    return o;
}

void *create_kernel(void *module, const char *name) {
    object *parent = live(module, MODULE);
    require(strstr(parent->data, name) != NULL, "a kernel must be in its module");
    pthread_mutex_lock(&lock);
    object *kernel = create_text(KERNEL, name);
    kernel->parent = parent;
    parent->children++;
    pthread_mutex_unlock(&lock);
    return kernel;
}

bool compile_source(const char *source, const char *prelude_word) {
    count(&stand_in.compilations);
    require(strstr(source, prelude_word) != NULL, "a source must be in the compiler's language");
    return !stand_in.compiler_fails;
}

static void check_range(const void *address, size_t bytes) {
    object *o = memory_at(address);
    require(o == NULL || (const char *)address + bytes <= live(o, MEMORY)->data + o->bytes,
            "a command must stay within its allocation");
}

void enqueue(void *queue, command c) {
    pthread_mutex_lock(&lock);
    object *q = live(queue, QUEUE);
    if (q->capture != NULL) {
        require(c.kind == LAUNCH, "a stream that is being captured takes only launches here");
        q = q->capture;
    } else if (c.subject != NULL) {
        live(c.subject, c.kind == LAUNCH ? KERNEL : EVENT)->users++;
        if (c.kind == SIGNAL) {
            c.subject->queue = q;
            c.subject->records++;
        }
        c.record = c.subject->records;
    }
    command *added = memcpy(zeroed(sizeof c), &c, sizeof c);
    added->next = NULL;
    *(q->first ? &q->last->next : &q->first) = added;
    q->last = added;
    pthread_mutex_unlock(&lock);
}

void enqueue_launch(void *queue, void *kernel, const kernel_call *call) {
    count(&stand_in.launches);
    enqueue(queue, (command){.kind = LAUNCH, .subject = kernel, .call = *call});
}

void replay(void *queue, void *graph) {
    count(&stand_in.graph_launches);
    for (const command *c = live(graph, GRAPH)->first; c != NULL; c = c->next) {
        if (c->next != NULL || stand_in.graphs != STAND_IN_SPOILS) {
            enqueue(queue, *c);
        }
    }
}

static float *row_of(void *memory, const qm_gpu_operand *operand, size_t row) {
    char *start = (char *)memory + operand->offset + row * operand->stride[1];
    check_range(start, operand->shape[0] * sizeof(float));
    return (float *)start;
}

/* For contiguous operands. */
static void add(const kernel_call *call) {
    const qm_gpu_arguments *args = &call->arguments;
    for (size_t row = 0; row < (size_t)args->out.shape[1] * args->out.shape[2]; row++) {
        float *sum = row_of(call->memory[QM_GPU_OUT], &args->out, row);
        const float *a = row_of(call->memory[QM_GPU_IN + QM_ADD_A], &args->in[QM_ADD_A], row);
        const qm_gpu_operand *addend = &args->in[QM_ADD_B];
        size_t addend_row = addend->shape[1] * addend->shape[2] == 1 ? 0 : row;
        const qm_gpu_operand *ids = &args->in[QM_ADD_IDS];
        if (ids->shape[0] > 0) {
            const void *chosen =
                row_of(call->memory[QM_GPU_IN + QM_ADD_IDS], ids, row / ids->shape[0]);
            addend_row = (size_t)((const int32_t *)chosen)[row % ids->shape[0]];
        }
        const float *b = row_of(call->memory[QM_GPU_IN + QM_ADD_B], addend, addend_row);
        for (size_t i = 0; i < args->out.shape[0]; i++) {
            sum[i] = a[i] + b[i];
        }
    }
}

/* Runs the queue's first command or, if that waits for another queue, one of that queue's. */
static void take_step(object *queue) {
    while (queue->first->kind == WAIT && queue->first->subject->signals < queue->first->record) {
        queue = queue->first->subject->queue;
    }
    command *c = queue->first;
    queue->first = c->next;
    check_range(c->to, c->bytes);
    check_range(c->from, c->bytes);
    if (c->kind == COPY) {
        memcpy(c->to, c->from, c->bytes);
    } else if (c->kind == FILL) {
        memset(c->to, 0, c->bytes);
    } else if (c->kind == SIGNAL) {
        c->subject->time = now;
        c->subject->signals = c->record;
    } else if (c->kind == LAUNCH) {
        now += STAND_IN_LAUNCH_NANOSECONDS;
        if (strcmp(c->subject->data, "qmill_add") == 0) {
            add(&c->call);
        }
    }
    if (c->subject != NULL) {
        c->subject->users--;
    }
    free(c);
}

bool finish_queue(void *queue) {
    pthread_mutex_lock(&lock);
    object *q = live(queue, QUEUE);
    require(q->capture == NULL, "a stream that is being captured must not be waited for");
    while (!stand_in.lost && q->first != NULL) {
        take_step(q);
    }
    pthread_mutex_unlock(&lock);
    return !stand_in.lost;
}

bool ask_event(void *event, bool *finished) {
    pthread_mutex_lock(&lock);
    object *e = live(event, EVENT);
    require(e->records > 0, "an event must be recorded before it is asked for");
    *finished = e->signals == e->records;
    if (!*finished && !stand_in.lost) {
        take_step(e->queue);
    }
    pthread_mutex_unlock(&lock);
    return !stand_in.lost;
}

bool finish_event(void *event) {
    bool finished = false;
    while (!finished) {
        if (!ask_event(event, &finished)) {
            return false;
        }
    }
    return true;
}

uint64_t time_of(void *event) {
    const object *e = live(event, EVENT);
    require(e->timed && e->signals == e->records, "only a finished, timed event has a time");
    return e->time;
}

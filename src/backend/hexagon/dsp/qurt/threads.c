/* The platform's threads and futex over QuRT. Not every firmware exports a futex, so each thread
 * sleeps on a signal of its own. */
#include "backend/hexagon/dsp/qurt/qurt.h"

enum { STACK_BYTES = 256 << 10, WAKE = 1 };

struct qm_thread {
    qurt_signal alarm;
    _Atomic(atomic_uint *) awaited;
    bool in_use;
    unsigned id;
    void (*run)(void *);
    void *argument;
    char error[QM_ERROR_BYTES];
};

/* The server is worker 0. */
static qm_thread threads[QM_DSP_MOST_WORKERS];
static uint8_t *stacks;

bool qm_threads_open(void) {
    stacks = qm_port_allocate(QM_COUNT(threads) * STACK_BYTES);
    for (size_t i = 0; stacks != NULL && i < QM_COUNT(threads); i++) {
        qurt_signal_init(&threads[i].alarm);
    }
    return stacks != NULL;
}

void qm_threads_close(void) {
    for (size_t i = 0; stacks != NULL && i < QM_COUNT(threads); i++) {
        qurt_signal_destroy(&threads[i].alarm);
    }
    qm_port_free(stacks);
    stacks = NULL;
}

/* There are no thread-local variables, so a thread is known by its stack. */
size_t qm_port_thread_index(void) {
    return ((uintptr_t)__builtin_frame_address(0) - (uintptr_t)stacks) / STACK_BYTES;
}

static qm_thread *this_thread(void) {
    return &threads[qm_port_thread_index()];
}

char *qm_thread_error_text(void) {
    return this_thread()->error;
}

static void run_thread(void *argument) {
    const qm_thread *thread = argument;
    thread->run(thread->argument);
    qurt_thread_exit(0);
}

/* The server's priority is a step below that of the skel's caller, and the workers inherit it. So
 * FastRPC's threads can always cancel a program. */
bool qm_thread_start(void (*run)(void *), void *argument, qm_thread **thread) {
    size_t i = 0;
    while (i < QM_COUNT(threads) && threads[i].in_use) {
        i++;
    }
    if (i == QM_COUNT(threads)) {
        return false;
    }
    const int own_priority = qurt_thread_get_priority(qurt_thread_get_id());
    qurt_thread_attr attributes = {
        .name = "qmill",
        .priority = (uint16_t)qm_clamp((size_t)own_priority + (i == 0), 1, QURT_LEAST_PRIORITY),
        .bus_priority = 255,
        .timetest_id = -2,
        .stack_bytes = STACK_BYTES,
        .stack = stacks + i * STACK_BYTES,
    };
    *thread = &threads[i];
    threads[i].run = run;
    threads[i].argument = argument;
    threads[i].in_use = qurt_thread_create(&threads[i].id, &attributes, run_thread, *thread) == 0;
    return threads[i].in_use;
}

qm_status qm_platform_spawn(void (*run)(void *), void *argument, qm_thread **thread) {
    return qm_thread_start(run, argument, thread)
               ? QM_OK
               : QM_FAIL(QM_ERR_MEMORY, "the DSP cannot start a thread");
}

void qm_platform_join(qm_thread *thread) {
    qurt_thread_join(thread->id, &(int){0});
    thread->in_use = false;
}

/* Either the waker sees what is awaited, or the sleeper sees the new value. */
void qm_platform_wait(atomic_uint *word, uint32_t seen) {
    qm_thread *self = this_thread();
    atomic_store(&self->awaited, word);
    if (atomic_load(word) == seen) {
        qurt_signal_wait(&self->alarm, WAKE, false);
        qurt_signal_clear(&self->alarm, WAKE);
    }
    atomic_store(&self->awaited, NULL);
}

void qm_platform_wake(atomic_uint *word) {
    for (qm_thread *thread = threads; thread < threads + QM_COUNT(threads); thread++) {
        if (atomic_load(&thread->awaited) == word) {
            qurt_signal_set(&thread->alarm, WAKE);
        }
    }
}

/* Never called: the DSP's workers sleep as soon as they wait. */
void qm_platform_yield(void) {
}

/* QuRT's threads and signals, the clock, and the count of packets. */
#include "backend/hexagon/sim/dsp/shell.h"

enum { MOST_THREADS = 32, LOCAL_BYTES = 256 };

/* CLONE_VM, _FS, _FILES, _SIGHAND, _THREAD and _SYSVSEM */
enum { AS_THREAD = 0x50F00 };
enum { FUTEX_WAIT_PRIVATE = 128, FUTEX_WAKE_PRIVATE = 129, CLOCK_MONOTONIC = 1 };

/* The shell's thread-local variables, which all start as zero, lie just below the address in
 * register UGP. */
typedef struct thread {
    _Alignas(QM_CACHE_LINE) uint8_t locals[LOCAL_BYTES];
    void (*run)(void *);
    void *argument;
    int priority;
    qurt_signal ended;
} thread;

static thread threads[MOST_THREADS];
static atomic_uint thread_count;
static _Thread_local thread *self;
static _Thread_local uint64_t counted_packets;
_Thread_local uint32_t qm_shell_packets_passed;

/* The counter has 32 bits, so a thread must be asked before it has run that many packets. */
uint64_t qm_shell_packets(void) {
    const uint32_t now = qm_shell_packet_counter();
    counted_packets += now - qm_shell_packets_passed;
    qm_shell_packets_passed = now;
    return counted_packets;
}

uint64_t qm_shell_nanoseconds(void) {
    uint64_t now[2] = {0};
    LINUX(LINUX_CLOCK_GETTIME64, CLOCK_MONOTONIC, (uintptr_t)now);
    return now[0] * 1000000000U + now[1];
}

/* A signal's first word has its bits, and the second says that it has been initialised. */
static atomic_uint *bits_of(qurt_signal *signal) {
    if (signal->words[1] != (uintptr_t)signal) {
        qm_shell_fault("a signal was not initialised");
    }
    return (atomic_uint *)signal->words;
}

void qurt_signal_init(qurt_signal *signal) {
    *signal = (qurt_signal){{0, (uintptr_t)signal}};
}

void qurt_signal_destroy(qurt_signal *signal) {
    *signal = (qurt_signal){0};
}

void qurt_signal_set(qurt_signal *signal, unsigned bits) {
    atomic_fetch_or(bits_of(signal), bits);
    LINUX(LINUX_FUTEX, (uintptr_t)signal, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

void qurt_signal_clear(qurt_signal *signal, unsigned bits) {
    atomic_fetch_and(bits_of(signal), ~bits);
}

unsigned qurt_signal_wait(qurt_signal *signal, unsigned bits, unsigned needs_all) {
    for (;;) {
        const unsigned seen = atomic_load(bits_of(signal));
        if (needs_all ? (seen & bits) == bits : (seen & bits) != 0) {
            return seen;
        }
        LINUX(LINUX_FUTEX, (uintptr_t)signal, FUTEX_WAIT_PRIVATE, seen);
    }
}

/* The stack is the caller's, and may be freed once the signal is set. So this uses none after. */
void qurt_thread_exit(int status) {
    (void)status;
    atomic_fetch_or(bits_of(&self->ended), 1);
    LINUX(LINUX_FUTEX, (uintptr_t)&self->ended, FUTEX_WAKE_PRIVATE, INT32_MAX);
    for (;;) {
        LINUX(LINUX_EXIT, 0);
    }
}

static _Noreturn void run_thread(thread *own) {
    __asm__ volatile("ugp = %0" : : "r"(own->locals + LOCAL_BYTES) : "memory");
    self = own;
    own->run(own->argument);
    qm_shell_fault("a thread returned without qurt_thread_exit");
}

/* The child comes out of the system call on its new stack, where it must not return to C. */
static intptr_t clone_thread(thread *child, uint8_t *stack_end) {
    register uintptr_t r0 __asm__("r0") = AS_THREAD;
    register uint8_t *r1 __asm__("r1") = stack_end;
    register int r6 __asm__("r6") = LINUX_CLONE;
    register void (*r7)(thread *) __asm__("r7") = run_thread;
    register thread *r8 __asm__("r8") = child;
    __asm__ volatile("trap0(#1)\n"
                     "{ p0 = cmp.eq(r0, #0); if (!p0.new) jump:t 1f }\n"
                     "{ r0 = r8; callr r7 }\n"
                     "1:"
                     : "+r"(r0)
                     : "r"(r1), "r"(r6), "r"(r7), "r"(r8)
                     : "p0", "memory");
    return (intptr_t)r0;
}

int qurt_thread_create(unsigned *id, qurt_thread_attr *attributes, void (*run)(void *),
                       void *argument) {
    *id = atomic_fetch_add(&thread_count, 1);
    if (*id >= MOST_THREADS || attributes->stack == NULL || (uintptr_t)attributes->stack % 8 != 0 ||
        attributes->priority < 1 || attributes->priority > QURT_LEAST_PRIORITY) {
        return -1;
    }
    thread *child = &threads[*id];
    *child = (thread){.run = run, .argument = argument, .priority = attributes->priority};
    qurt_signal_init(&child->ended);
    return clone_thread(child, (uint8_t *)attributes->stack + attributes->stack_bytes) < 0 ? -1 : 0;
}

int qurt_thread_join(unsigned id, int *status) {
    qurt_signal_wait(&threads[id].ended, 1, false);
    *status = 0;
    return 0;
}

unsigned qurt_thread_get_id(void) {
    return (unsigned)(self - threads);
}

int qurt_thread_get_priority(unsigned id) {
    return threads[id].priority;
}

/* The platform's threads under QEMU, its clock and its count of packets; and the entry point. */
#include "backend/hexagon/dsp/port.h"
#include "backend/hexagon/dsp/sim/linux.h"

enum { STACK_BYTES = 256 << 10, LOCAL_BYTES = 4096 };

/* CLONE_VM, _FS, _FILES, _SIGHAND, _THREAD and _SYSVSEM */
enum { AS_THREAD = 0x50F00 };
enum { FUTEX_WAIT_PRIVATE = 128, FUTEX_WAKE_PRIVATE = 129, CLOCK_MONOTONIC = 1, RLIMIT_CORE = 4 };

/* At the top of its own stack. Thread-local variables, which all start as zero, lie just below the
 * address in register UGP. */
struct qm_thread {
    _Alignas(QM_CACHE_LINE) uint8_t locals[LOCAL_BYTES];
    void (*run)(void *);
    void *argument;
    atomic_uint ended;
};

static _Thread_local uint64_t counted_packets;
_Thread_local uint32_t qm_sim_packets_passed;

/* The counter has 32 bits, so a thread must be asked before it has run that many packets. */
uint64_t qm_port_packets(void) {
    const uint32_t now = qm_sim_packet_counter();
    counted_packets += now - qm_sim_packets_passed;
    qm_sim_packets_passed = now;
    return counted_packets;
}

void qm_platform_wait(atomic_uint *word, uint32_t seen) {
    LINUX(LINUX_FUTEX, (uintptr_t)word, FUTEX_WAIT_PRIVATE, seen);
}

void qm_platform_wake(atomic_uint *word) {
    LINUX(LINUX_FUTEX, (uintptr_t)word, FUTEX_WAKE_PRIVATE, INT32_MAX);
}

void qm_platform_yield(void) {
    LINUX(LINUX_SCHED_YIELD, 0);
}

uint64_t qm_platform_nanoseconds(void) {
    uint64_t now[2] = {0};
    LINUX(LINUX_CLOCK_GETTIME64, CLOCK_MONOTONIC, (uintptr_t)now);
    return now[0] * 1000000000U + now[1];
}

/* Nothing on the DSP changes the mode that a thread starts with. */
uint64_t qm_platform_enter_float_mode(void) {
    return 0;
}

void qm_platform_restore_float_mode(uint64_t mode) {
    (void)mode;
}

static _Noreturn void run_thread(qm_thread *thread) {
    __asm__ volatile("ugp = %0" : : "r"(thread->locals + LOCAL_BYTES) : "memory");
    thread->run(thread->argument);
    atomic_store(&thread->ended, true);
    qm_platform_wake(&thread->ended);
    for (;;) {
        LINUX(LINUX_EXIT, 0);
    }
}

/* The child comes out of the system call on its new stack, where it must not return to C. */
static intptr_t clone_thread(qm_thread *thread) {
    register uintptr_t r0 __asm__("r0") = AS_THREAD;
    register qm_thread *r1 __asm__("r1") = thread;
    register int r6 __asm__("r6") = LINUX_CLONE;
    register void (*r7)(qm_thread *) __asm__("r7") = run_thread;
    __asm__ volatile("trap0(#1)\n"
                     "{ p0 = cmp.eq(r0, #0); if (!p0.new) jump:t 1f }\n"
                     "{ r0 = r29; callr r7 }\n"
                     "1:"
                     : "+r"(r0)
                     : "r"(r1), "r"(r6), "r"(r7)
                     : "p0", "memory");
    return (intptr_t)r0;
}

static qm_thread *start_thread(void (*run)(void *), void *argument) {
    uint8_t *stack = qm_sim_pages(STACK_BYTES + sizeof(qm_thread), LINUX_READ_WRITE);
    if (stack == NULL) {
        return NULL;
    }
    qm_thread *thread = (qm_thread *)(stack + STACK_BYTES);
    thread->run = run;
    thread->argument = argument;
    return clone_thread(thread) < 0 ? NULL : thread;
}

qm_status qm_platform_spawn(void (*run)(void *), void *argument, qm_thread **thread) {
    *thread = start_thread(run, argument);
    return *thread ? QM_OK : QM_FAIL(QM_ERR_MEMORY, "the DSP cannot start a thread");
}

void qm_platform_join(qm_thread *thread) {
    while (!atomic_load(&thread->ended)) {
        qm_platform_wait(&thread->ended, false);
    }
}

static void serve(void *unused) {
    (void)unused;
    qm_dsp_serve();
}

_Noreturn void qm_sim_start(void);

/* A crash is reported by the host, and must leave no core file. */
_Noreturn void qm_sim_start(void) {
    static const uint64_t no_core[2] = {0, 0};
    LINUX(LINUX_PRLIMIT64, 0, RLIMIT_CORE, (uintptr_t)no_core);
    qm_thread *server = start_thread(serve, NULL);
    if (server != NULL) {
        qm_platform_join(server);
    }
    linux_exit(server == NULL);
}

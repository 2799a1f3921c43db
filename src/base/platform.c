/* The platform interface over POSIX. Waiting and waking are in system/. */
#include "base/platform.h"

#include "base/common.h"

#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

struct qm_thread {
    pthread_t handle;
    void (*run)(void *);
    void *argument;
};

void qm_platform_yield(void) {
    sched_yield();
}

uint64_t qm_platform_nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

static void *run_thread(void *argument) {
    qm_thread *thread = argument;
    thread->run(thread->argument);
    return NULL;
}

/* The host's signals must reach the host's threads; only faults stay with ours. */
static void block_host_signals(sigset_t *previous) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < QM_COUNT(faults); i++) {
        sigdelset(&blocked, faults[i]);
    }
    pthread_sigmask(SIG_BLOCK, &blocked, previous);
}

qm_status qm_platform_spawn(void (*run)(void *), void *argument, qm_thread **thread) {
    qm_thread *made = malloc(sizeof *made);
    if (made == NULL) {
        return qm_out_of_memory();
    }
    made->run = run;
    made->argument = argument;

    sigset_t previous;
    block_host_signals(&previous);
    const int error = pthread_create(&made->handle, NULL, run_thread, made);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (error != 0) {
        free(made);
        return QM_FAIL(QM_ERR_MEMORY, "cannot start a thread: %s", strerror(error));
    }
    *thread = made;
    return QM_OK;
}

void qm_platform_join(qm_thread *thread) {
    pthread_join(thread->handle, NULL);
    free(thread);
}

/* A CPU has no copy engine, so a copy is over as soon as it has started. */
void qm_platform_copy_start(uint32_t worker, uint32_t ticket, const qm_copy_2d *copy) {
    (void)worker;
    (void)ticket;
    for (size_t row = 0; row < copy->rows; row++) {
        memcpy((uint8_t *)copy->to + row * copy->to_stride,
               (const uint8_t *)copy->from + row * copy->from_stride, copy->row_bytes);
    }
}

void qm_platform_copy_wait(uint32_t worker, uint32_t ticket) {
    (void)worker;
    (void)ticket;
}

#if defined(__x86_64__)

enum { MXCSR_DEFAULT = 0x1F80, MXCSR_FLAGS = 0x3F };

static void change_mxcsr(uint32_t from, uint32_t to) {
    if ((from ^ to) & ~(uint32_t)MXCSR_FLAGS) {
        __builtin_ia32_ldmxcsr(to);
    }
}

uint64_t qm_platform_enter_float_mode(void) {
    const uint32_t mode = __builtin_ia32_stmxcsr();
    change_mxcsr(mode, MXCSR_DEFAULT);
    return mode;
}

void qm_platform_restore_float_mode(uint64_t mode) {
    change_mxcsr(__builtin_ia32_stmxcsr(), (uint32_t)mode);
}

#elif defined(__aarch64__)

uint64_t qm_platform_enter_float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    qm_platform_restore_float_mode(0);
    return mode;
}

void qm_platform_restore_float_mode(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}

#else

uint64_t qm_platform_enter_float_mode(void) {
    const int mode = fegetround();
    fesetround(FE_TONEAREST);
    return (uint64_t)mode;
}

void qm_platform_restore_float_mode(uint64_t mode) {
    fesetround((int)mode);
}

#endif

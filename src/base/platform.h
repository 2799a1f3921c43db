/* All that the freestanding layers ask of their platform. */
#ifndef QM_BASE_PLATFORM_H
#define QM_BASE_PLATFORM_H

#include <qmill/task.h>

#include <stdatomic.h>

/* Sleeps if *word still equals `seen`. May return early. */
void qm_platform_wait(atomic_uint *word, uint32_t seen);

/* Wakes every thread that sleeps on the word. */
void qm_platform_wake(atomic_uint *word);

void qm_platform_yield(void);
uint64_t qm_platform_nanoseconds(void);

#if defined(__hexagon__)
/* Room for the calling thread's qm_last_error(). A DSP's loader has no thread-local variables. */
char *qm_thread_error_text(void);
#endif

typedef struct qm_thread qm_thread;

qm_status qm_platform_spawn(void (*run)(void *), void *argument, qm_thread **thread);
void qm_platform_join(qm_thread *thread);

/* A worker's copy engine. Tickets rise by one with each copy. */
void qm_platform_copy_start(uint32_t worker, uint32_t ticket, const qm_copy_2d *copy);
void qm_platform_copy_wait(uint32_t worker, uint32_t ticket);

/* Selects round-to-nearest with subnormals and no traps, and returns the mode to restore. */
uint64_t qm_platform_enter_float_mode(void);
void qm_platform_restore_float_mode(uint64_t mode);

static inline void qm_platform_pause(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

#endif

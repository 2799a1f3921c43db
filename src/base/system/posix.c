#include "base/system.h"

#include "base/cpu_features.h"
#include "base/platform.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Sleepers on all words share one condition: they sleep rarely, and check again when woken. */
static pthread_mutex_t sleep_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t sleep_condition = PTHREAD_COND_INITIALIZER;

static void forget_sleepers(void) {
    pthread_mutex_init(&sleep_lock, NULL);
    pthread_cond_init(&sleep_condition, NULL);
}

__attribute__((constructor)) static void prepare_for_fork(void) {
    pthread_atfork(NULL, NULL, forget_sleepers);
}

void qm_platform_wait(atomic_uint *word, uint32_t seen) {
    pthread_mutex_lock(&sleep_lock);
    if (atomic_load(word) == seen) {
        pthread_cond_wait(&sleep_condition, &sleep_lock);
    }
    pthread_mutex_unlock(&sleep_lock);
}

void qm_platform_wake(atomic_uint *word) {
    (void)word;
    pthread_mutex_lock(&sleep_lock);
    pthread_cond_broadcast(&sleep_condition);
    pthread_mutex_unlock(&sleep_lock);
}

/* POSIX has no way to ask, so trust the compiler's baseline: on Apple silicon it has dotprod. */
uint32_t qm_system_arm_features(void) {
    uint32_t features = 0;
#if defined(__ARM_FEATURE_DOTPROD)
    features |= QM_CPU_NEON_DOTPROD;
#endif
#if defined(__ARM_FEATURE_MATMUL_INT8)
    features |= QM_CPU_NEON_I8MM;
#endif
    return features;
}

bool qm_system_allow_amx(void) {
    return false;
}

const char *qm_system_own_program(void) {
    return NULL;
}

int qm_system_memory_file(void) {
    static atomic_uint made;
    char name[32];
    snprintf(name, sizeof name, "/qmill-%d-%u", (int)getpid(), atomic_fetch_add(&made, 1));
    const int file = shm_open(name, O_RDWR | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
    if (file >= 0) {
        shm_unlink(name);
    }
    return file;
}

void qm_system_prefer_huge_pages(void *memory, size_t bytes) {
    (void)memory;
    (void)bytes;
}

void qm_system_release_mapped(const void *memory, size_t bytes) {
    const size_t into_page = (uintptr_t)memory % (size_t)sysconf(_SC_PAGESIZE);
    posix_madvise((uint8_t *)memory - into_page, bytes + into_page, POSIX_MADV_DONTNEED);
}

bool qm_system_affinity(qm_cpu_set *cpus) {
    (void)cpus;
    return false;
}

bool qm_system_bind(const qm_cpu_set *cpus) {
    (void)cpus;
    return false;
}

bool qm_system_runs_on(const qm_cpu_set *cpus) {
    (void)cpus;
    return true;
}

qm_topology qm_system_topology(const char *root, const qm_cpu_set *allowed) {
    (void)root;
    const long pages = sysconf(_SC_PHYS_PAGES);
    const uint32_t cpus = qm_cpu_set_count(allowed);
    return (qm_topology){
        .allowed = *allowed,
        .performance = *allowed,
        .cpus = cpus,
        .performance_cores = cpus,
        .default_team = cpus,
        /* POSIX cannot say how much memory is free: count on half of it. */
        .available_bytes = pages > 0 ? (size_t)pages / 2 * (size_t)sysconf(_SC_PAGESIZE) : SIZE_MAX,
    };
}

/* What differs between operating systems. system/ holds one file for Linux and its plain POSIX
 * twin, each of which also supplies qm_platform_wait() and qm_platform_wake(). */
#ifndef QM_BASE_SYSTEM_H
#define QM_BASE_SYSTEM_H

#include <stddef.h>
#include <stdint.h>

typedef struct qm_topology {
    uint32_t cpus;          /* hardware threads that this process may run on */
    uint32_t default_team;  /* the performance cores among them, within any CPU quota */
    size_t l1_bytes;        /* 0 where the system does not say */
    size_t l2_bytes;        /* one core's share */
    size_t available_bytes; /* of memory, counting caches that the system can drop */
} qm_topology;

/* `root` is put before the paths of /proc and /sys. It is "" except in tests. */
qm_topology qm_system_topology(const char *root);

/* The QM_CPU_NEON features, which only the operating system may ask an Arm CPU for. */
uint32_t qm_system_arm_features(void);

/* A path that leads to the running program, or NULL where the system has none. */
const char *qm_system_own_program(void);

/* An empty file in memory that has no name and is closed on exec, or -1 with errno set. */
int qm_system_memory_file(void);

void qm_system_prefer_huge_pages(void *memory, size_t bytes);

/* Takes a part of a read-only file mapping out of this process's memory. It stays readable. */
void qm_system_release_mapped(const void *memory, size_t bytes);

#endif

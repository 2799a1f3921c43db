/* What differs between operating systems. system/ holds the files for Linux and their plain POSIX
 * twin. Each side also supplies qm_platform_wait() and qm_platform_wake(). */
#ifndef QM_BASE_SYSTEM_H
#define QM_BASE_SYSTEM_H

#include "base/cpu_set.h"

typedef struct qm_topology {
    qm_cpu_set allowed;
    qm_cpu_set performance; /* of those */
    uint16_t node_of[QM_MOST_CPUS];
    uint32_t cpus; /* the number of allowed hardware threads */
    uint32_t performance_cores;
    uint32_t default_team;  /* as many as those, within any CPU quota */
    size_t l1_bytes;        /* 0 where the system does not say */
    size_t l2_bytes;        /* one core's share */
    size_t available_bytes; /* of memory, counting caches that the system can drop */
} qm_topology;

/* `root` is put before the paths of /proc and /sys. It is "" except in tests. */
qm_topology qm_system_topology(const char *root, const qm_cpu_set *allowed);

/* The CPUs that the calling thread may run on. Each returns false if the system cannot do it. */
bool qm_system_affinity(qm_cpu_set *cpus);
bool qm_system_bind(const qm_cpu_set *cpus);

/* Whether it is on one of these now. */
bool qm_system_runs_on(const qm_cpu_set *cpus);

/* The QM_CPU_NEON features, which only the operating system may ask an Arm CPU for. */
uint32_t qm_system_arm_features(void);

/* Asks that the whole process may use AMX's registers, which make a signal's frame larger. */
bool qm_system_allow_amx(void);

/* A path that leads to the running program, or NULL where the system has none. */
const char *qm_system_own_program(void);

/* An empty file in memory that has no name and is closed on exec, or -1 with errno set. */
int qm_system_memory_file(void);

void qm_system_prefer_huge_pages(void *memory, size_t bytes);

/* Takes a part of a read-only file mapping out of this process's memory. It stays readable. */
void qm_system_release_mapped(const void *memory, size_t bytes);

#endif

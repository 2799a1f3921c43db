/* A set of hardware threads, by the operating system's numbers, laid out as Linux takes it. */
#ifndef QM_BASE_CPU_SET_H
#define QM_BASE_CPU_SET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { QM_MOST_CPUS = 1024, QM_CPU_SET_WORDS = QM_MOST_CPUS / 64 };

typedef struct qm_cpu_set {
    uint64_t words[QM_CPU_SET_WORDS];
} qm_cpu_set;

static inline bool qm_cpu_set_has(const qm_cpu_set *set, size_t cpu) {
    return cpu < QM_MOST_CPUS && (set->words[cpu / 64] >> cpu % 64 & 1) != 0;
}

static inline void qm_cpu_set_add(qm_cpu_set *set, size_t cpu) {
    set->words[cpu / 64] |= UINT64_C(1) << cpu % 64;
}

static inline uint32_t qm_cpu_set_count(const qm_cpu_set *set) {
    uint32_t count = 0;
    for (size_t i = 0; i < QM_CPU_SET_WORDS; i++) {
        count += (uint32_t)__builtin_popcountll(set->words[i]);
    }
    return count;
}

static inline qm_cpu_set qm_cpu_set_common(const qm_cpu_set *a, const qm_cpu_set *b) {
    qm_cpu_set common;
    for (size_t i = 0; i < QM_CPU_SET_WORDS; i++) {
        common.words[i] = a->words[i] & b->words[i];
    }
    return common;
}

#endif

#include "backend/cpu/placement.h"

#include "base/common.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

static qm_status parse_mask(const char *mask, qm_cpu_set *cpus) {
    const char *digits = strncasecmp(mask, "0x", 2) == 0 ? mask + 2 : mask;
    const size_t count = strspn(digits, "0123456789abcdefABCDEF");
    if (count == 0 || digits[count] != '\0' || count > QM_MOST_CPUS / 4) {
        return QM_FAIL(QM_ERR_ARGUMENT,
                       "a CPU mask is up to %d hexadecimal digits, such as 0xF0, not '%.40s'",
                       QM_MOST_CPUS / 4, mask);
    }
    *cpus = (qm_cpu_set){0};
    for (size_t i = 0; i < count; i++) {
        const char digit[] = {digits[count - 1 - i], '\0'};
        cpus->words[i / 16] |= (uint64_t)strtoul(digit, NULL, 16) << i % 16 * 4;
    }
    return qm_cpu_set_count(cpus) > 0 ? QM_OK : QM_FAIL(QM_ERR_ARGUMENT, "the CPU mask is empty");
}

qm_status qm_allowed_cpus(const char *mask, qm_cpu_set *allowed) {
    qm_cpu_set own;
    if (!qm_system_affinity(&own)) {
        *allowed = (qm_cpu_set){0};
        const long online = sysconf(_SC_NPROCESSORS_ONLN);
        for (size_t cpu = 0; cpu < qm_clamp(online > 0 ? online : 1, 1, QM_MOST_CPUS); cpu++) {
            qm_cpu_set_add(allowed, cpu);
        }
        return mask ? QM_FAIL(QM_ERR_UNSUPPORTED, "this system takes no CPU mask") : QM_OK;
    }
    *allowed = own;
    QM_TRY(mask ? parse_mask(mask, allowed) : QM_OK);
    for (size_t cpu = 0; cpu < QM_MOST_CPUS; cpu++) {
        if (qm_cpu_set_has(allowed, cpu) && !qm_cpu_set_has(&own, cpu)) {
            return QM_FAIL(QM_ERR_ARGUMENT,
                           "the CPU mask has CPU %zu, which this process may not run on", cpu);
        }
    }
    return QM_OK;
}

static qm_cpu_set on_node(const qm_topology *topology, const qm_cpu_set *cpus, size_t node) {
    qm_cpu_set found = {0};
    for (size_t cpu = 0; cpu < QM_MOST_CPUS; cpu++) {
        if (qm_cpu_set_has(cpus, cpu) && topology->node_of[cpu] == node) {
            qm_cpu_set_add(&found, cpu);
        }
    }
    return found;
}

bool qm_place_thread(const qm_topology *topology, uint32_t thread, uint32_t threads,
                     qm_cpu_set *cpus) {
    /* A team of more than the performance cores has asked for the others too. */
    const qm_cpu_set *used =
        threads <= topology->performance_cores ? &topology->performance : &topology->allowed;
    /* The threads are spread evenly over those CPUs, taken node by node. */
    size_t place = (2 * (size_t)thread + 1) * qm_cpu_set_count(used) / (2 * (size_t)threads);
    for (size_t node = 0;; node++) {
        *cpus = on_node(topology, used, node);
        if (place < qm_cpu_set_count(cpus)) {
            return qm_cpu_set_count(cpus) < topology->cpus;
        }
        place -= qm_cpu_set_count(cpus);
    }
}

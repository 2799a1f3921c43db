/* What Linux says of the cores, caches and memory that this process may use. */
#include "base/system.h"

#include "base/common.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CPU_FOLDER "%s/sys/devices/system/cpu/cpu%d/"
#define NODES_FOLDER "%s/sys/devices/system/node/"

enum { TEXT_BYTES = 4096 };

/* Returns `text`, holding the start of the file, or nothing if there is no such file. */
__attribute__((format(printf, 2, 3))) static char *read_text(char text[TEXT_BYTES],
                                                             const char *path_format, ...) {
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);

    size_t length = 0;
    FILE *file = fopen(path, "re");
    if (file != NULL) {
        length = fread(text, 1, TEXT_BYTES - 1, file);
        fclose(file);
    }
    text[length] = '\0';
    return text;
}

/* The positive number that follows `key`, or 0. */
static size_t number_after(const char *text, const char *key) {
    const char *found = strstr(text, key);
    const long long number = found ? strtoll(found + strlen(key), NULL, 10) : 0;
    return number > 0 ? (size_t)number : 0;
}

/* Parses a list such as "0-3,8". */
static qm_cpu_set parse_list(char *list) {
    qm_cpu_set set = {0};
    while (*list >= '0' && *list <= '9') {
        const long first = strtol(list, &list, 10);
        const long last = *list == '-' ? strtol(list + 1, &list, 10) : first;
        for (long cpu = first; cpu <= last && cpu < QM_MOST_CPUS; cpu++) {
            qm_cpu_set_add(&set, cpu);
        }
        list += *list == ',';
    }
    return set;
}

static size_t capacity_of(const char *root, int cpu) {
    char text[TEXT_BYTES];
    return number_after(read_text(text, CPU_FOLDER "cpu_capacity", root, cpu), "");
}

/* Intel names its performance cores. Arm rates each core, and we leave out those under half of the
 * best, which keeps the middle cores of a phone or a laptop. */
static qm_cpu_set performance_cpus(const char *root, const qm_cpu_set *allowed) {
    char text[TEXT_BYTES];
    const qm_cpu_set named = parse_list(read_text(text, "%s/sys/devices/cpu_core/cpus", root));
    qm_cpu_set chosen = qm_cpu_set_common(&named, allowed);
    if (qm_cpu_set_count(&chosen) > 0) {
        return chosen;
    }
    size_t best = 0;
    for (int cpu = 0; cpu < QM_MOST_CPUS; cpu++) {
        best = qm_cpu_set_has(allowed, cpu) ? qm_max(best, capacity_of(root, cpu)) : best;
    }
    for (int cpu = 0; cpu < QM_MOST_CPUS; cpu++) {
        if (qm_cpu_set_has(allowed, cpu) && 2 * capacity_of(root, cpu) >= best) {
            qm_cpu_set_add(&chosen, cpu);
        }
    }
    return chosen;
}

static qm_cpu_set siblings_of(const char *root, int cpu) {
    char text[TEXT_BYTES];
    qm_cpu_set set =
        parse_list(read_text(text, CPU_FOLDER "topology/thread_siblings_list", root, cpu));
    qm_cpu_set_add(&set, cpu);
    return set;
}

static void read_caches(const char *root, int cpu, qm_topology *topology) {
    char text[TEXT_BYTES];
    const qm_cpu_set siblings = siblings_of(root, cpu);
    for (int i = 0; *read_text(text, CPU_FOLDER "cache/index%d/type", root, cpu, i); i++) {
        if (text[0] == 'I') {
            continue;
        }
        read_text(text, CPU_FOLDER "cache/index%d/shared_cpu_list", root, cpu, i);
        const qm_cpu_set sharers = parse_list(text);
        const size_t cores = qm_max(1, qm_cpu_set_count(&sharers) / qm_cpu_set_count(&siblings));
        read_text(text, CPU_FOLDER "cache/index%d/size", root, cpu, i);
        const size_t share = number_after(text, "") * 1024 / cores;
        read_text(text, CPU_FOLDER "cache/index%d/level", root, cpu, i);
        if (text[0] == '1') {
            topology->l1_bytes = share;
        } else if (text[0] == '2') {
            topology->l2_bytes = share;
        }
    }
}

static void read_cores(const char *root, qm_topology *topology) {
    topology->performance = performance_cpus(root, &topology->allowed);
    qm_cpu_set counted = {0};
    for (int cpu = 0; cpu < QM_MOST_CPUS; cpu++) {
        const bool chosen = qm_cpu_set_has(&topology->performance, cpu);
        const qm_cpu_set siblings = chosen ? siblings_of(root, cpu) : (qm_cpu_set){0};
        const qm_cpu_set seen = qm_cpu_set_common(&siblings, &counted);
        if (chosen && qm_cpu_set_count(&seen) == 0) {
            qm_cpu_set_add(&counted, cpu);
            if (topology->performance_cores++ == 0) {
                read_caches(root, cpu, topology);
            }
        }
    }
    topology->default_team = topology->performance_cores;
}

static void read_nodes(const char *root, qm_topology *topology) {
    char text[TEXT_BYTES];
    const qm_cpu_set nodes = parse_list(read_text(text, NODES_FOLDER "has_cpu", root));
    for (int node = 0; node < QM_MOST_CPUS; node++) {
        if (!qm_cpu_set_has(&nodes, node)) {
            continue;
        }
        const qm_cpu_set cpus =
            parse_list(read_text(text, NODES_FOLDER "node%d/cpulist", root, node));
        for (size_t cpu = 0; cpu < QM_MOST_CPUS; cpu++) {
            if (qm_cpu_set_has(&cpus, cpu)) {
                topology->node_of[cpu] = (uint16_t)node;
            }
        }
    }
}

static void apply_quota(qm_topology *topology, size_t quota, size_t period) {
    if (quota > 0 && period > 0) {
        topology->default_team = (uint32_t)qm_min(topology->default_team, qm_div_up(quota, period));
    }
}

static void apply_memory_limit(qm_topology *topology, size_t limit, size_t used) {
    if (limit > 0) {
        topology->available_bytes = qm_min(topology->available_bytes, limit - qm_min(limit, used));
    }
}

static void apply_unified_group(const char *root, const char *group, qm_topology *topology) {
    char text[TEXT_BYTES];
    char other[TEXT_BYTES];
    read_text(text, "%s/sys/fs/cgroup%s/cpu.max", root, group);
    apply_quota(topology, number_after(text, ""), number_after(text, " "));
    read_text(text, "%s/sys/fs/cgroup%s/memory.max", root, group);
    read_text(other, "%s/sys/fs/cgroup%s/memory.stat", root, group);
    apply_memory_limit(topology, number_after(text, ""), number_after(other, "anon "));
}

static void apply_cpu_group(const char *root, const char *group, qm_topology *topology) {
    char quota[TEXT_BYTES];
    char period[TEXT_BYTES];
    read_text(quota, "%s/sys/fs/cgroup/cpu%s/cpu.cfs_quota_us", root, group);
    read_text(period, "%s/sys/fs/cgroup/cpu%s/cpu.cfs_period_us", root, group);
    apply_quota(topology, number_after(quota, ""), number_after(period, ""));
}

static void apply_memory_group(const char *root, const char *group, qm_topology *topology) {
    char limit[TEXT_BYTES];
    char usage[TEXT_BYTES];
    read_text(limit, "%s/sys/fs/cgroup/memory%s/memory.limit_in_bytes", root, group);
    read_text(usage, "%s/sys/fs/cgroup/memory%s/memory.stat", root, group);
    apply_memory_limit(topology, number_after(limit, ""), number_after(usage, "total_rss "));
}

/* Whether a list such as "cpu,cpuacct:" holds `name`. Only the empty list holds "". */
static bool lists_controller(const char *list, const char *name) {
    for (;; list++) {
        const size_t length = strcspn(list, ",:");
        if (length == strlen(name) && strncmp(list, name, length) == 0) {
            return true;
        }
        list += length;
        if (*list != ',') {
            return false;
        }
    }
}

/* Finds our group among lines of "id:controllers:group". Without one, it is the root. */
static char *find_group(char *text, const char *controller) {
    char *end = text + strlen(text);
    char *rest = NULL;
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *list = strchr(line, ':');
        char *group = list ? strchr(list + 1, ':') : NULL;
        if (group != NULL && lists_controller(list + 1, controller)) {
            return group + 1;
        }
    }
    return end;
}

/* Version 2 has one hierarchy; under version 1, each controller may put us in another group. A
 * limit can be set on any group from ours up to the root. */
static void apply_cgroups(const char *root, qm_topology *topology) {
    static const struct {
        const char *controller;
        void (*apply)(const char *root, const char *group, qm_topology *topology);
    } hierarchies[] = {
        {"", apply_unified_group},
        {"cpu", apply_cpu_group},
        {"memory", apply_memory_group},
    };
    for (size_t i = 0; i < QM_COUNT(hierarchies); i++) {
        char text[TEXT_BYTES];
        read_text(text, "%s/proc/self/cgroup", root);
        char *group = find_group(text, hierarchies[i].controller);
        for (char *slash = strrchr(group, '/'); slash != NULL; slash = strrchr(group, '/')) {
            hierarchies[i].apply(root, group, topology);
            *slash = '\0';
        }
        hierarchies[i].apply(root, "", topology);
    }
}

qm_topology qm_system_topology(const char *root, const qm_cpu_set *allowed) {
    char text[TEXT_BYTES];
    const size_t kibibytes =
        number_after(read_text(text, "%s/proc/meminfo", root), "MemAvailable:");
    qm_topology topology = {.available_bytes = kibibytes ? kibibytes * 1024 : SIZE_MAX};
    topology.allowed = *allowed;
    topology.cpus = qm_cpu_set_count(allowed);
    read_cores(root, &topology);
    read_nodes(root, &topology);
    apply_cgroups(root, &topology);
    return topology;
}

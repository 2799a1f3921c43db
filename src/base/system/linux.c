#include "base/system.h"

#include "base/common.h"
#include "base/cpu_features.h"
#include "base/platform.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CPU_FOLDER "%s/sys/devices/system/cpu/cpu%d/"

enum { TEXT_BYTES = 4096 };

void qm_platform_wait(atomic_uint *word, uint32_t seen) {
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, seen, NULL, NULL, 0);
}

void qm_platform_wake(atomic_uint *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

uint32_t qm_system_arm_features(void) {
#if defined(__aarch64__)
    return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? QM_CPU_NEON_DOTPROD : 0) |
           (getauxval(AT_HWCAP2) & HWCAP2_I8MM ? QM_CPU_NEON_I8MM : 0);
#else
    return 0;
#endif
}

const char *qm_system_own_program(void) {
    return "/proc/self/exe";
}

int qm_system_memory_file(void) {
    return memfd_create("qmill", MFD_CLOEXEC);
}

void qm_system_prefer_huge_pages(void *memory, size_t bytes) {
    madvise(memory, bytes, MADV_HUGEPAGE);
}

void qm_system_release_mapped(const void *memory, size_t bytes) {
    const size_t into_page = (uintptr_t)memory % (size_t)sysconf(_SC_PAGESIZE);
    madvise((uint8_t *)memory - into_page, bytes + into_page, MADV_DONTNEED);
}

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
static cpu_set_t parse_cpus(char *list) {
    cpu_set_t set;
    CPU_ZERO(&set);
    while (*list >= '0' && *list <= '9') {
        const long first = strtol(list, &list, 10);
        const long last = *list == '-' ? strtol(list + 1, &list, 10) : first;
        for (long cpu = first; cpu <= last && cpu < CPU_SETSIZE; cpu++) {
            CPU_SET(cpu, &set);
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
static cpu_set_t performance_cpus(const char *root, const cpu_set_t *allowed) {
    char text[TEXT_BYTES];
    cpu_set_t chosen = parse_cpus(read_text(text, "%s/sys/devices/cpu_core/cpus", root));
    CPU_AND(&chosen, &chosen, allowed);
    if (CPU_COUNT(&chosen) > 0) {
        return chosen;
    }
    size_t best = 0;
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        best = CPU_ISSET(cpu, allowed) ? qm_max(best, capacity_of(root, cpu)) : best;
    }
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, allowed) && 2 * capacity_of(root, cpu) >= best) {
            CPU_SET(cpu, &chosen);
        }
    }
    return chosen;
}

static cpu_set_t siblings_of(const char *root, int cpu) {
    char text[TEXT_BYTES];
    cpu_set_t set =
        parse_cpus(read_text(text, CPU_FOLDER "topology/thread_siblings_list", root, cpu));
    CPU_SET(cpu, &set);
    return set;
}

static void read_caches(const char *root, int cpu, qm_topology *topology) {
    char text[TEXT_BYTES];
    const cpu_set_t siblings = siblings_of(root, cpu);
    for (int i = 0; *read_text(text, CPU_FOLDER "cache/index%d/type", root, cpu, i); i++) {
        if (text[0] == 'I') {
            continue;
        }
        read_text(text, CPU_FOLDER "cache/index%d/shared_cpu_list", root, cpu, i);
        const cpu_set_t sharers = parse_cpus(text);
        const size_t cores = qm_max(1, CPU_COUNT(&sharers) / CPU_COUNT(&siblings));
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
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) {
        topology->cpus = topology->default_team =
            (uint32_t)qm_max(1, sysconf(_SC_NPROCESSORS_ONLN));
        return;
    }
    topology->cpus = (uint32_t)CPU_COUNT(&allowed);
    const cpu_set_t chosen = performance_cpus(root, &allowed);
    cpu_set_t counted;
    CPU_ZERO(&counted);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (CPU_ISSET(cpu, &chosen) && !CPU_ISSET(cpu, &counted)) {
            const cpu_set_t siblings = siblings_of(root, cpu);
            CPU_OR(&counted, &counted, &siblings);
            if (topology->default_team++ == 0) {
                read_caches(root, cpu, topology);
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

qm_topology qm_system_topology(const char *root) {
    char text[TEXT_BYTES];
    const size_t kibibytes =
        number_after(read_text(text, "%s/proc/meminfo", root), "MemAvailable:");
    qm_topology topology = {.available_bytes = kibibytes ? kibibytes * 1024 : SIZE_MAX};
    read_cores(root, &topology);
    apply_cgroups(root, &topology);
    return topology;
}

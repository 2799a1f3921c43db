/* The default team, read from made-up /proc and /sys trees for two of the CPUs that we may use. */
#include "base/system.h"
#include "support/sandbox.h"

#include <ftw.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#ifdef __linux__

static cpu_set_t all_allowed;
static int cpus[2];

static void put(const char *name, const char *text) {
    char path[256];
    snprintf(path, sizeof path, "root/%s", name);
    for (char *slash = strchr(path, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
    sandbox_write(path, text, strlen(text));
}

static void put_for_cpu(size_t which, const char *name, const char *text) {
    char path[128];
    snprintf(path, sizeof path, "sys/devices/system/cpu/cpu%d/%s", cpus[which], name);
    put(path, text);
}

static const char *cpu_list(size_t first, size_t last) {
    static char list[32];
    snprintf(list, sizeof list, "%d,%d-%d\n", cpus[first], cpus[last], cpus[last]);
    return list;
}

static void allow_cpus(size_t count) {
    cpu_set_t set;
    CPU_ZERO(&set);
    size_t found = 0;
    for (int cpu = 0; cpu < CPU_SETSIZE && found < count; cpu++) {
        if (CPU_ISSET(cpu, &all_allowed)) {
            CPU_SET(cpu, &set);
            cpus[found++] = cpu;
        }
    }
    assert_int_equal(sched_setaffinity(0, sizeof set, &set), 0);
}

/* The POSIX twin reads no files, so it misses the memory that this tree claims. */
static void begin_machine(void) {
    put("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:    4000 kB\n");
    if (CPU_COUNT(&all_allowed) < 2 || qm_system_topology("root").available_bytes > 1 << 24) {
        skip();
    }
    allow_cpus(2);
}

static int remove_entry(const char *path, const struct stat *facts, int kind, struct FTW *place) {
    (void)facts;
    (void)kind;
    (void)place;
    return remove(path);
}

static int end_machine(void **state) {
    nftw("root", remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    return sandbox_leave(state);
}

static uint32_t default_team(void) {
    return qm_system_topology("root").default_team;
}

static void affinity_limits_the_team(void **state) {
    (void)state;
    begin_machine();
    assert_int_equal(default_team(), 2);
    allow_cpus(1);
    assert_int_equal(default_team(), 1);
    assert_int_equal(qm_system_topology("root").cpus, 1);
}

static void a_version_2_quota_on_any_ancestor_limits_the_team(void **state) {
    (void)state;
    begin_machine();
    put("proc/self/cgroup", "0::/outer/inner\n");
    put("sys/fs/cgroup/outer/inner/cpu.max", "max 100000\n");
    put("sys/fs/cgroup/other/cpu.max", "100000 100000\n");
    put("sys/fs/cgroup/outer/cpu.max", "150000 100000\n");
    assert_int_equal(default_team(), 2);
    put("sys/fs/cgroup/outer/cpu.max", "50000 100000\n");
    assert_int_equal(default_team(), 1);
}

static void a_version_1_quota_limits_the_team(void **state) {
    (void)state;
    begin_machine();
    put("proc/self/cgroup", "5:cpuset:/\n4:cpu,cpuacct:/job\n0::/\n");
    put("sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(default_team(), 2);
    put("sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "100000\n");
    assert_int_equal(default_team(), 1);
    put("proc/self/cgroup", "3:cpuacct:/\n2:cpu:/job\n");
    assert_int_equal(default_team(), 1);
}

static void a_memory_limit_lowers_what_is_available(void **state) {
    (void)state;
    begin_machine();
    assert_int_equal(qm_system_topology("root").available_bytes, 4000 * 1024);
    put("proc/self/cgroup", "4:cpu,cpuacct:/\n3:memory:/job\n");
    put("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "90000\n");
    put("sys/fs/cgroup/memory/job/memory.stat", "rss 5\ntotal_rss 10000\n");
    assert_int_equal(qm_system_topology("root").available_bytes, 80000);
    put("sys/fs/cgroup/memory.max", "7000\n");
    put("sys/fs/cgroup/memory.stat", "anon 1000\nfile 5000\n");
    assert_int_equal(qm_system_topology("root").available_bytes, 6000);
}

static void siblings_count_as_one_core(void **state) {
    (void)state;
    begin_machine();
    put_for_cpu(0, "cache/index0/type", "Unified\n");
    put_for_cpu(0, "cache/index0/level", "2\n");
    put_for_cpu(0, "cache/index0/size", "2048K\n");
    put_for_cpu(0, "cache/index0/shared_cpu_list", cpu_list(0, 1));
    assert_int_equal(qm_system_topology("root").l2_bytes, 1 << 20);

    put_for_cpu(0, "topology/thread_siblings_list", cpu_list(0, 1));
    put_for_cpu(1, "topology/thread_siblings_list", cpu_list(0, 1));
    const qm_topology topology = qm_system_topology("root");
    assert_int_equal(topology.default_team, 1);
    assert_int_equal(topology.cpus, 2);
    assert_int_equal(topology.l2_bytes, 2 << 20);
}

static void efficiency_cores_serve_only_when_there_are_no_others(void **state) {
    (void)state;
    begin_machine();
    put("sys/devices/cpu_core/cpus", cpu_list(1, 1));
    assert_int_equal(default_team(), 1);
    put("sys/devices/cpu_core/cpus", "5000-5007\n");
    assert_int_equal(default_team(), 2);
}

static void little_cores_are_left_out_and_middle_ones_kept(void **state) {
    (void)state;
    begin_machine();
    put_for_cpu(1, "cpu_capacity", "1024\n");
    put_for_cpu(0, "cpu_capacity", "280\n");
    assert_int_equal(default_team(), 1);
    put_for_cpu(0, "cpu_capacity", "800\n");
    assert_int_equal(default_team(), 2);
}

#define machine_test(test) cmocka_unit_test_setup_teardown(test, sandbox_enter, end_machine)

int main(void) {
    const struct CMUnitTest tests[] = {
        machine_test(affinity_limits_the_team),
        machine_test(a_version_2_quota_on_any_ancestor_limits_the_team),
        machine_test(a_version_1_quota_limits_the_team),
        machine_test(a_memory_limit_lowers_what_is_available),
        machine_test(siblings_count_as_one_core),
        machine_test(efficiency_cores_serve_only_when_there_are_no_others),
        machine_test(little_cores_are_left_out_and_middle_ones_kept),
    };
    sched_getaffinity(0, sizeof all_allowed, &all_allowed);
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#else

int main(void) {
    return 0;
}

#endif

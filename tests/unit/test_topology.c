/* The default team and the places of its threads, read from made-up /proc and /sys trees. */
#include "backend/cpu/placement.h"
#include "support/sandbox.h"
#include "support/tasks.h"

#include <ftw.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

static qm_cpu_set allowed;

static qm_topology topology_of_root(void) {
    return qm_system_topology("root", &allowed);
}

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
    snprintf(path, sizeof path, "sys/devices/system/cpu/cpu%zu/%s", which, name);
    put(path, text);
}

static const char *cpu_list(size_t first, size_t last) {
    static char list[32];
    snprintf(list, sizeof list, "%zu,%zu-%zu\n", first, last, last);
    return list;
}

static void allow_cpus(size_t count) {
    allowed = (qm_cpu_set){{(UINT64_C(1) << count) - 1}};
}

/* The POSIX twin reads no files, so it misses the memory that this tree claims. */
static void begin_machine(void) {
    put("proc/meminfo", "MemTotal: 9000 kB\nMemAvailable:    4000 kB\n");
    allow_cpus(2);
    if (topology_of_root().available_bytes > 1 << 24) {
        skip();
    }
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
    return topology_of_root().default_team;
}

static void affinity_limits_the_team(void **state) {
    (void)state;
    begin_machine();
    assert_int_equal(default_team(), 2);
    allow_cpus(1);
    assert_int_equal(default_team(), 1);
    assert_int_equal(topology_of_root().cpus, 1);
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
    assert_int_equal(topology_of_root().available_bytes, 4000 * 1024);
    put("proc/self/cgroup", "4:cpu,cpuacct:/\n3:memory:/job\n");
    put("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "90000\n");
    put("sys/fs/cgroup/memory/job/memory.stat", "rss 5\ntotal_rss 10000\n");
    assert_int_equal(topology_of_root().available_bytes, 80000);
    put("sys/fs/cgroup/memory.max", "7000\n");
    put("sys/fs/cgroup/memory.stat", "anon 1000\nfile 5000\n");
    assert_int_equal(topology_of_root().available_bytes, 6000);
}

static void siblings_count_as_one_core(void **state) {
    (void)state;
    begin_machine();
    put_for_cpu(0, "cache/index0/type", "Unified\n");
    put_for_cpu(0, "cache/index0/level", "2\n");
    put_for_cpu(0, "cache/index0/size", "2048K\n");
    put_for_cpu(0, "cache/index0/shared_cpu_list", cpu_list(0, 1));
    assert_int_equal(topology_of_root().l2_bytes, 1 << 20);

    put_for_cpu(0, "topology/thread_siblings_list", cpu_list(0, 1));
    put_for_cpu(1, "topology/thread_siblings_list", cpu_list(0, 1));
    const qm_topology topology = topology_of_root();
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

/* The first 64 CPUs that a thread is bound to, or 0 if it is not bound. */
static uint64_t place_of(uint32_t thread, uint32_t threads) {
    const qm_topology topology = topology_of_root();
    qm_cpu_set cpus;
    return qm_place_thread(&topology, thread, threads, &cpus) ? cpus.words[0] : 0;
}

static void threads_on_one_node_of_like_cores_are_not_bound(void **state) {
    (void)state;
    begin_machine();
    allow_cpus(8);
    put("sys/devices/system/node/has_cpu", "0\n");
    put("sys/devices/system/node/node0/cpulist", "0-7\n");
    assert_int_equal(place_of(0, 8) | place_of(7, 8) | place_of(19, 20), 0);
}

static void neighbouring_threads_share_a_node(void **state) {
    (void)state;
    begin_machine();
    allow_cpus(16);
    put("sys/devices/system/node/has_cpu", "0,2\n");
    put("sys/devices/system/node/node0/cpulist", "0-3,8-11\n");
    put("sys/devices/system/node/node2/cpulist", "4-7,12-15\n");
    for (uint32_t threads = 2; threads <= 32; threads += 2) {
        for (uint32_t thread = 0; thread < threads; thread++) {
            assert_int_equal(place_of(thread, threads), thread < threads / 2 ? 0x0F0F : 0xF0F0);
        }
    }
    allow_cpus(6);
    assert_int_equal(place_of(3, 6), 0x0F);
    assert_int_equal(place_of(4, 6), 0x30);
}

static void threads_keep_to_performance_cores_unless_they_are_more(void **state) {
    (void)state;
    begin_machine();
    allow_cpus(12);
    put("sys/devices/cpu_core/cpus", "0-3\n");
    assert_int_equal(place_of(0, 4), 0x0F);
    assert_int_equal(place_of(3, 4), 0x0F);
    assert_int_equal(place_of(4, 5), 0);
}

static qm_status check_cpu(qm_worker *worker, const void *arguments) {
    (void)worker;
    return qm_system_runs_on(state_of(arguments)) ? QM_OK : qm_fail(QM_ERR_DATA, "another CPU");
}

static void a_mask_binds_the_team_and_leaves_the_caller_free(void **state) {
    (void)state;
    qm_cpu_set own;
    if (!qm_system_affinity(&own) || (own.words[0] & 3) != 3) {
        skip();
    }
    for (uint64_t bit = 1; bit <= 2; bit++) {
        const qm_cpu_set other = {{3 - bit}};
        const qm_device_options options = {sizeof options, .threads = 3,
                                           .cpu_mask = bit == 1 ? "0x1" : "02"};
        qm_device *device = NULL;
        assert_ok(qm_device_open("cpu", &options, &device));
        assert_true(qm_system_bind(&other));
        assert_ok(run_task(device, check_cpu, &(qm_cpu_set){{bit}}));
        assert_true(qm_system_runs_on(&other));
        assert_true(qm_system_bind(&own));
        qm_device_close(device);
    }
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
        machine_test(threads_on_one_node_of_like_cores_are_not_bound),
        machine_test(neighbouring_threads_share_a_node),
        machine_test(threads_keep_to_performance_cores_unless_they_are_more),
        cmocka_unit_test(a_mask_binds_the_team_and_leaves_the_caller_free),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

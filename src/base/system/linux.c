#include "base/system.h"

#include "base/cpu_features.h"
#include "base/platform.h"

#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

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

bool qm_system_allow_amx(void) {
#if defined(__x86_64__)
    enum { ARCH_REQ_XCOMP_PERM = 0x1023, XFEATURE_XTILEDATA = 18 };
    return syscall(SYS_arch_prctl, ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA) == 0;
#else
    return false;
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

bool qm_system_affinity(qm_cpu_set *cpus) {
    *cpus = (qm_cpu_set){0};
    return syscall(SYS_sched_getaffinity, 0, sizeof *cpus, cpus) > 0;
}

bool qm_system_bind(const qm_cpu_set *cpus) {
    return syscall(SYS_sched_setaffinity, 0, sizeof *cpus, cpus) == 0;
}

bool qm_system_runs_on(const qm_cpu_set *cpus) {
    return qm_cpu_set_has(cpus, (size_t)sched_getcpu());
}

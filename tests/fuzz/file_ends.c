/* The address sanitizer does not know where a mapped file ends within its last page. These tell it,
 * through the linker's --wrap. */
#include "base/common.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

/* NOLINTBEGIN(bugprone-reserved-identifier) */
__typeof__(mmap) __real_mmap, __wrap_mmap;
__typeof__(munmap) __real_munmap, __wrap_munmap;

static size_t slack_after(size_t bytes) {
    return qm_round_up(bytes, (size_t)sysconf(_SC_PAGESIZE)) - bytes;
}

void *__wrap_mmap(void *address, size_t bytes, int protection, int flags, int file, off_t offset) {
    char *mapping = __real_mmap(address, bytes, protection, flags, file, offset);
    if (mapping != MAP_FAILED && file >= 0) {
        __asan_poison_memory_region(mapping + bytes, slack_after(bytes));
    }
    return mapping;
}

int __wrap_munmap(void *mapping, size_t bytes) {
    __asan_unpoison_memory_region(mapping, bytes + slack_after(bytes));
    return __real_munmap(mapping, bytes);
}
/* NOLINTEND(bugprone-reserved-identifier) */

#include "base/pages.h"

#include "base/common.h"
#include "base/system.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static void *allocate_small(size_t bytes) {
    void *memory = aligned_alloc(QM_CACHE_LINE, qm_round_up(qm_max(bytes, 1), QM_CACHE_LINE));
    return memory ? memset(memory, 0, bytes) : NULL;
}

void *qm_pages_allocate(size_t bytes) {
    if (bytes < QM_HUGE_PAGE) {
        return allocate_small(bytes);
    }
    if (bytes > SIZE_MAX / 2) {
        return NULL;
    }
    /* Map one huge page too many, and trim both ends to align. */
    const size_t kept = qm_round_up(bytes, QM_HUGE_PAGE);
    uint8_t *mapped =
        mmap(NULL, kept + QM_HUGE_PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) { /* NOLINT(performance-no-int-to-ptr) */
        return NULL;
    }
    const size_t before = qm_round_up((uintptr_t)mapped, QM_HUGE_PAGE) - (uintptr_t)mapped;
    if (before > 0) {
        munmap(mapped, before);
    }
    munmap(mapped + before + kept, QM_HUGE_PAGE - before);
    qm_system_prefer_huge_pages(mapped + before, kept);
    return mapped + before;
}

void qm_pages_free(void *memory, size_t bytes) {
    if (bytes < QM_HUGE_PAGE) {
        free(memory);
    } else if (memory != NULL) {
        munmap(memory, qm_round_up(bytes, QM_HUGE_PAGE));
    }
}

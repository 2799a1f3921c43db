/* The heap, mappings of the host's memory, and the cache. */
#include "backend/hexagon/sim/dsp/shell.h"

enum { SHARED = 0x01, PRIVATE = 0x02, FIXED = 0x10, ANONYMOUS = 0x20 };

/* What a device is known to allow. */
enum { MOST_MAPPINGS = 16, MOST_MAPPED_MIB = 3000 };

static uint8_t *map_pages(uint8_t *at, size_t bytes, int access, int flags, int file) {
    const intptr_t result = LINUX(LINUX_MMAP2, (uintptr_t)at, bytes, access, flags, file);
    return (uintptr_t)result > (uintptr_t)-4096
               ? NULL
               : (uint8_t *)result; /* NOLINT(performance-no-int-to-ptr) */
}

static size_t with_guards(size_t bytes) {
    return qm_round_up(bytes, QM_SHELL_PAGE) + 2 * QM_SHELL_PAGE;
}

void qm_shell_free_pages(uint8_t *pages, size_t bytes) {
    LINUX(LINUX_MUNMAP, (uintptr_t)(pages - QM_SHELL_PAGE), with_guards(bytes));
}

static uint8_t *map_guarded(size_t bytes, int access, int flags, int file) {
    uint8_t *all = map_pages(NULL, with_guards(bytes), LINUX_NO_ACCESS, PRIVATE | ANONYMOUS, -1);
    uint8_t *pages =
        all ? map_pages(all + QM_SHELL_PAGE, bytes, access, flags | FIXED, file) : NULL;
    if (all != NULL && pages == NULL) {
        qm_shell_free_pages(all + QM_SHELL_PAGE, bytes);
    }
    return pages;
}

uint8_t *qm_shell_pages(size_t bytes, int access) {
    return map_guarded(bytes, access, PRIVATE | ANONYMOUS, -1);
}

uint8_t *qm_shell_map_file(int file, size_t bytes, bool is_shared) {
    uint8_t *pages = map_guarded(bytes, LINUX_READ_WRITE, is_shared ? SHARED : PRIVATE, file);
    LINUX(LINUX_CLOSE, file);
    return pages;
}

/* As on a device, the result is aligned to only eight bytes. Its size lies before it. */
void *malloc(size_t bytes) {
    uint64_t *pages = (uint64_t *)qm_shell_pages(sizeof *pages + bytes, LINUX_READ_WRITE);
    if (pages == NULL) {
        return NULL;
    }
    *pages = sizeof *pages + bytes;
    return pages + 1;
}

void free(void *memory) {
    if (memory != NULL) {
        uint64_t *pages = (uint64_t *)memory - 1;
        qm_shell_free_pages((uint8_t *)pages, (size_t)*pages);
    }
}

static size_t mappings;
static size_t mapped_bytes;

void *HAP_mmap2(void *at, size_t bytes, int access, int flags, int file, long offset) {
    uint8_t *pages = NULL;
    if (at == NULL && access == HAP_READ_WRITE && flags == 0 && offset == 0 &&
        mappings < MOST_MAPPINGS && bytes <= ((size_t)MOST_MAPPED_MIB << 20) - mapped_bytes) {
        const int view = qm_shell_ask((qm_sim_question){QM_SIM_ASK_FOR_MEMORY, file, bytes});
        pages = qm_shell_map_file(view, bytes, true);
    }
    mappings += pages != NULL;
    mapped_bytes += pages ? bytes : 0;
    return pages ? pages : (void *)-1; /* NOLINT(performance-no-int-to-ptr) */
}

int HAP_munmap2(void *pages, size_t bytes) {
    qm_shell_free_pages(pages, bytes);
    mappings--;
    mapped_bytes -= bytes;
    return 0;
}

void *HAP_mmap(void *at, size_t bytes, int access, int flags, int file, long offset) {
    return HAP_mmap2(at, bytes <= INT32_MAX ? bytes : SIZE_MAX, access, flags, file, offset);
}

int HAP_munmap(void *pages, size_t bytes) {
    return HAP_munmap2(pages, bytes);
}

int qurt_mem_cache_clean(uintptr_t address, size_t bytes, unsigned op, unsigned cache) {
    if (address != 0 || bytes != 0 || op != QURT_FLUSH_AND_INVALIDATE_ALL ||
        cache != QURT_DATA_CACHE) {
        qm_shell_fault("the emulator cleans only the whole data cache");
    }
    qm_shell_ask((qm_sim_question){QM_SIM_CLEAN_CACHE});
    return 0;
}

/* The platform's memory under QEMU: mappings, VTCM, DMA and the caches. */
#include "backend/hexagon/dsp/port.h"
#include "backend/hexagon/dsp/sim/linux.h"
#include "backend/hexagon/sim.h"

enum { SHARED = 0x01, PRIVATE = 0x02, FIXED = 0x10, ANONYMOUS = 0x20 };

/* All ones are NaN as floats. */
enum { POISON = 0xFF, MOST_PENDING = 16 };

static uint8_t *map_pages(uint8_t *at, size_t bytes, int access, int flags, int file) {
    const intptr_t result = LINUX(LINUX_MMAP2, (uintptr_t)at, bytes, access, flags, file);
    return (uintptr_t)result > (uintptr_t)-4096
               ? NULL
               : (uint8_t *)result; /* NOLINT(performance-no-int-to-ptr) */
}

static void unmap_pages(uint8_t *pages, size_t bytes) {
    LINUX(LINUX_MUNMAP, (uintptr_t)pages, bytes + QM_SIM_PAGE);
}

/* Whole pages, and a guard page after them. */
static uint8_t *map_guarded(size_t bytes, int access, int flags, int file) {
    uint8_t *pages = map_pages(NULL, bytes + QM_SIM_PAGE, LINUX_NO_ACCESS, PRIVATE | ANONYMOUS, -1);
    if (pages != NULL && map_pages(pages, bytes, access, flags | FIXED, file) == NULL) {
        unmap_pages(pages, bytes);
        return NULL;
    }
    return pages;
}

uint8_t *qm_sim_pages(size_t bytes, int access) {
    return map_guarded(qm_sim_file_bytes(bytes), access, PRIVATE | ANONYMOUS, -1);
}

uint8_t *qm_port_map(int memory, size_t bytes) {
    uint8_t *pages = map_guarded(qm_sim_file_bytes(bytes), LINUX_READ_WRITE, SHARED, memory);
    return pages ? pages + qm_sim_buffer_at(bytes) : NULL;
}

void qm_port_unmap(uint8_t *address, size_t bytes) {
    unmap_pages(address - qm_sim_buffer_at(bytes), qm_sim_file_bytes(bytes));
}

void *qm_port_allocate(size_t bytes) {
    return qm_sim_pages(bytes, LINUX_READ_WRITE);
}

void qm_port_free(void *memory, size_t bytes) {
    if (memory != NULL) {
        unmap_pages(memory, qm_sim_file_bytes(bytes));
    }
}

static uint8_t *vtcm;
static size_t vtcm_bytes;

uint8_t *qm_port_acquire_vtcm(size_t bytes) {
    vtcm = qm_port_allocate(bytes);
    vtcm_bytes = qm_sim_file_bytes(bytes);
    return vtcm ? vtcm + qm_sim_buffer_at(bytes) : NULL;
}

void qm_port_release_vtcm(void) {
    qm_port_free(vtcm, vtcm_bytes);
    vtcm = NULL;
}

/* A page of VTCM is resident once it has been used. The host's pages are 4 KiB or larger. */
static uint64_t touched_vtcm(void) {
    enum { HOST_PAGE = 4096, BATCH = 512 };
    uint64_t pages = 0;
    for (size_t at = 0; vtcm != NULL && at < vtcm_bytes; at += BATCH * HOST_PAGE) {
        uint64_t resident[BATCH / 8] = {0};
        LINUX(LINUX_MINCORE, (uintptr_t)vtcm + at, qm_min(BATCH * HOST_PAGE, vtcm_bytes - at),
              (uintptr_t)resident);
        for (size_t i = 0; i < QM_COUNT(resident); i++) {
            pages += __builtin_popcountll(resident[i] & 0x0101010101010101U);
        }
    }
    return pages * HOST_PAGE;
}

/* QEMU has no caches. */
static uint64_t cache_bytes;

void qm_port_invalidate(const void *memory, size_t bytes) {
    (void)memory;
    cache_bytes += bytes;
}

void qm_port_flush(const void *memory, size_t bytes) {
    (void)memory;
    cache_bytes += bytes;
}

/* A copy poisons its destination when it starts, and happens only when it is waited for. So code
 * that forgets to wait, or that still uses the destination, gets wrong results. */
typedef struct engine {
    qm_copy_2d pending[MOST_PENDING]; /* by ticket */
    uint32_t started;
    uint32_t done;
    uint64_t copies;
    uint64_t copies_ahead;
    uint64_t bytes;
} engine;

static engine engines[QM_DSP_MOST_WORKERS];

/* QEMU stores a vector byte by byte, so emulation is several times faster by scalar words. These
 * return how many bytes they could do so. */
static size_t copy_words(volatile uint64_t *to, const uint64_t *from, size_t bytes) {
    const size_t words = ((uintptr_t)to | (uintptr_t)from) % sizeof *to ? 0 : bytes / sizeof *to;
#pragma clang loop unroll_count(8)
    for (size_t i = 0; i < words; i++) {
        to[i] = from[i];
    }
    return words * sizeof *to;
}

static size_t poison_words(volatile uint64_t *to, size_t bytes) {
    const size_t words = (uintptr_t)to % sizeof *to ? 0 : bytes / sizeof *to;
#pragma clang loop unroll_count(8)
    for (size_t i = 0; i < words; i++) {
        to[i] = POISON * (UINT64_MAX / 0xFF);
    }
    return words * sizeof *to;
}

/* Not inlined, so that their packets can be told apart. */
__attribute__((noinline)) static void finish_up_to(engine *e, uint32_t ticket) {
    while (e->done != e->started && (int32_t)(ticket - e->done) > 0) {
        const qm_copy_2d *copy = &e->pending[++e->done % MOST_PENDING];
        for (size_t row = 0; row < copy->rows; row++) {
            uint8_t *to = (uint8_t *)copy->to + row * copy->to_stride;
            const uint8_t *from = (const uint8_t *)copy->from + row * copy->from_stride;
            const size_t done = copy_words((void *)to, (const void *)from, copy->row_bytes);
            __builtin_memcpy(to + done, from + done, copy->row_bytes - done);
        }
    }
}

__attribute__((noinline)) static void start(engine *e, uint32_t ticket, const qm_copy_2d *copy) {
    if (ticket != e->started + 1 || ticket == 1) { /* a new task: forget what the last one left */
        e->started = e->done = ticket - 1;
    }
    finish_up_to(e, ticket - MOST_PENDING);
    e->copies++;
    e->copies_ahead += e->done != e->started;
    e->bytes += (uint64_t)copy->rows * copy->row_bytes;
    e->pending[++e->started % MOST_PENDING] = *copy;
    for (size_t row = 0; row < copy->rows; row++) {
        uint8_t *to = (uint8_t *)copy->to + row * copy->to_stride;
        const size_t done = poison_words((void *)to, copy->row_bytes);
        __builtin_memset(to + done, POISON, copy->row_bytes - done);
    }
}

void qm_platform_copy_start(uint32_t worker, uint32_t ticket, const qm_copy_2d *copy) {
    const uint32_t before = qm_sim_packet_counter();
    start(&engines[worker], ticket, copy);
    qm_sim_packets_passed += qm_sim_packet_counter() - before;
}

void qm_platform_copy_wait(uint32_t worker, uint32_t ticket) {
    const uint32_t before = qm_sim_packet_counter();
    finish_up_to(&engines[worker], ticket);
    qm_sim_packets_passed += qm_sim_packet_counter() - before;
}

void qm_port_count(uint64_t counters[QM_DSP_COUNTERS]) {
    for (const engine *e = engines; e < engines + QM_DSP_MOST_WORKERS; e++) {
        counters[QM_DSP_DMA_COPIES] += e->copies;
        counters[QM_DSP_DMA_COPIES_AHEAD] += e->copies_ahead;
        counters[QM_DSP_DMA_BYTES] += e->bytes;
    }
    counters[QM_DSP_VTCM_TOUCHED] = touched_vtcm();
    counters[QM_DSP_CACHE_BYTES] = cache_bytes;
}

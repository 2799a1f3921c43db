/* The stand-in's shared memory. Each buffer has three copies: what the host sees through its cache,
 * what is in RAM, and what the DSP sees through its own. Only upkeep of a cache moves bytes between
 * them, so wherever that is missing, one side reads stale data. */
#include "backend/hexagon/sim/sim.h"
#include "base/system.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HOST, RAM, DSP, COPIES };
enum { MOST_RANGES = 64 };

typedef struct range {
    size_t first;
    size_t end;
} range;

typedef struct buffer {
    struct buffer *next;
    uint8_t *copies[COPIES];
    size_t bytes;
    int file;   /* holds the DSP's copy */
    int domain; /* 0 until it is registered */

    /* What the host has flushed since the DSP last cleaned its cache. */
    range *flushed;
    size_t flushed_count;
} buffer;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static buffer *buffers;

/* With the lock. */
static buffer **find(const void *address) {
    buffer **b = &buffers;
    while (*b != NULL && (uintptr_t)address - (uintptr_t)(*b)->copies[HOST] >= (*b)->bytes) {
        b = &(*b)->next;
    }
    return b;
}

static void destroy(buffer *b) {
    for (size_t i = 0; i < COPIES && b->copies[i] != NULL; i++) {
        munmap(b->copies[i], b->bytes);
    }
    if (b->file >= 0) {
        close(b->file);
    }
    free(b->flushed);
    free(b);
}

static bool make_copies(buffer *b) {
    if (b->file < 0 || ftruncate(b->file, (off_t)b->bytes) != 0) {
        return false;
    }
    for (size_t i = 0; i < COPIES; i++) {
        void *pages =
            mmap(NULL, b->bytes, PROT_READ | PROT_WRITE,
                 i == DSP ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS, i == DSP ? b->file : -1, 0);
        if (pages == MAP_FAILED) {
            return false;
        }
        b->copies[i] = pages;
    }
    return true;
}

static void *allocate(int heap, uint32_t flags, size_t bytes) {
    buffer *b = heap == QM_RPC_SYSTEM_HEAP && flags == QM_RPC_CACHED ? malloc(sizeof *b) : NULL;
    if (b == NULL) {
        return NULL;
    }
    *b = (buffer){.bytes = bytes, .file = qm_system_memory_file()};
    if (!make_copies(b)) {
        destroy(b);
        return NULL;
    }
    pthread_mutex_lock(&lock);
    b->next = buffers;
    buffers = b;
    pthread_mutex_unlock(&lock);
    return b->copies[HOST];
}

static void free_memory(void *memory) {
    pthread_mutex_lock(&lock);
    buffer **place = find(memory);
    buffer *b = *place;
    if (b != NULL) {
        *place = b->next;
        destroy(b);
    }
    pthread_mutex_unlock(&lock);
}

static int descriptor_of(void *memory) {
    pthread_mutex_lock(&lock);
    const buffer *b = *find(memory);
    const int file = b ? b->file : -1;
    pthread_mutex_unlock(&lock);
    return file;
}

static int set_domain(int descriptor, const void *memory, size_t bytes, int domain) {
    pthread_mutex_lock(&lock);
    buffer *b = *find(memory);
    const bool matches = b != NULL && b->file == descriptor && b->bytes == bytes;
    if (matches) {
        b->domain = domain;
    }
    pthread_mutex_unlock(&lock);
    return matches ? 0 : QM_RPC_BAD_ARGUMENT;
}

static int map(int domain, int descriptor, void *memory, int offset, size_t bytes, int flags) {
    return offset == 0 && flags == QM_RPC_MAP_DELAYED
               ? set_domain(descriptor, memory, bytes, domain)
               : QM_RPC_BAD_ARGUMENT;
}

static int unmap(int domain, int descriptor, void *memory, size_t bytes) {
    (void)domain;
    return set_domain(descriptor, memory, bytes, 0);
}

static void move(buffer *b, int to, int from, range part) {
    memcpy(b->copies[to] + part.first, b->copies[from] + part.first, part.end - part.first);
}

static range range_in(const buffer *b, const void *memory, size_t bytes) {
    const size_t first = (size_t)((const uint8_t *)memory - b->copies[HOST]);
    return (range){first, first + bytes};
}

/* Without room to note the range, the DSP sees it at once, as if it had not cached those lines. */
static void note_flushed(buffer *b, range part) {
    if (b->flushed == NULL) {
        b->flushed = malloc(MOST_RANGES * sizeof *b->flushed);
    }
    if (b->flushed == NULL || b->flushed_count == MOST_RANGES) {
        move(b, DSP, RAM, part);
    } else {
        b->flushed[b->flushed_count++] = part;
    }
}

static void flush(const void *memory, size_t bytes) {
    pthread_mutex_lock(&lock);
    buffer *b = bytes > 0 ? *find(memory) : NULL;
    if (b != NULL) {
        move(b, RAM, HOST, range_in(b, memory, bytes));
        note_flushed(b, range_in(b, memory, bytes));
    }
    pthread_mutex_unlock(&lock);
}

static void invalidate(const void *memory, size_t bytes) {
    pthread_mutex_lock(&lock);
    buffer *b = *find(memory);
    if (b != NULL) {
        move(b, HOST, RAM, range_in(b, memory, bytes));
    }
    pthread_mutex_unlock(&lock);
}

int qm_sim_dsp_view(int domain, int descriptor, size_t bytes) {
    pthread_mutex_lock(&lock);
    int file = -1;
    for (const buffer *b = buffers; b != NULL; b = b->next) {
        file = b->domain == domain && b->file == descriptor && bytes <= b->bytes ? b->file : file;
    }
    pthread_mutex_unlock(&lock);
    return file;
}

/* The file has holes where nothing was ever written. */
static void clean(buffer *b) {
    for (size_t i = 0; i < b->flushed_count; i++) {
        move(b, DSP, RAM, b->flushed[i]);
    }
    b->flushed_count = 0;
    for (off_t first = 0, end = 0; (first = lseek(b->file, end, SEEK_DATA)) >= 0;) {
        end = lseek(b->file, first, SEEK_HOLE);
        move(b, RAM, DSP, (range){(size_t)first, (size_t)end});
    }
}

void qm_sim_clean_dsp_cache(int domain) {
    pthread_mutex_lock(&lock);
    for (buffer *b = buffers; b != NULL; b = b->next) {
        if (b->domain == domain) {
            clean(b);
        }
    }
    pthread_mutex_unlock(&lock);
}

void qm_sim_add_memory(qm_driver *driver) {
    driver->allocate = allocate;
    driver->free = free_memory;
    driver->descriptor_of = descriptor_of;
    driver->map = map;
    driver->unmap = unmap;
    driver->flush = flush;
    driver->invalidate = invalidate;
}

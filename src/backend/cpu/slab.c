#include "backend/cpu/cpu.h"
#include "base/pages.h"

#include <stdlib.h>

/* Pages that no tensor reaches are never touched, and cost no memory. */
enum { SLAB_BYTES = 256 << 20 };

struct qm_slab {
    uint8_t *memory;
    size_t bytes;
    size_t used;
    size_t tensors;
};

static qm_slab *new_slab(size_t bytes) {
    qm_slab *slab = calloc(1, sizeof *slab);
    uint8_t *memory = qm_pages_allocate(bytes);
    if (slab == NULL || memory == NULL) {
        qm_pages_free(memory, bytes);
        free(slab);
        return NULL;
    }
    *slab = (qm_slab){.memory = memory, .bytes = bytes};
    return slab;
}

/* Unmaps a slab's unused end, which would still count against a limit on the address space. */
static void trim(qm_slab *slab) {
    const size_t kept = qm_round_up(qm_max(slab->used, 1), QM_HUGE_PAGE);
    if (kept < slab->bytes) {
        qm_pages_free(slab->memory + kept, qm_round_up(slab->bytes - kept, QM_HUGE_PAGE));
        slab->bytes = kept;
    }
}

/* Returns the open slab, after opening another if it has no room, or NULL. It needs the lock. */
static qm_slab *slab_with_room(qm_cpu *cpu, size_t bytes) {
    qm_slab *open = cpu->open_slab;
    if (open != NULL && open->bytes - open->used >= bytes) {
        return open;
    }
    if (open != NULL) {
        trim(open);
    }
    qm_slab *fresh = new_slab(qm_round_up(qm_max(bytes, SLAB_BYTES), QM_CACHE_LINE));
    if (fresh != NULL) {
        cpu->open_slab = fresh;
    }
    return fresh;
}

uint8_t *qm_slab_take(qm_device *device, size_t bytes, qm_slab **slab) {
    qm_cpu *cpu = device->state;
    uint8_t *memory = NULL;
    pthread_mutex_lock(&cpu->slab_lock);
    const bool is_in_budget = cpu->packed_bytes + bytes <= device->info.packing_bytes;
    qm_slab *open = is_in_budget ? slab_with_room(cpu, bytes) : NULL;
    if (open != NULL) {
        memory = open->memory + open->used;
        open->used += qm_round_up(bytes, QM_CACHE_LINE);
        open->tensors++;
        cpu->packed_bytes += bytes;
        *slab = open;
    }
    pthread_mutex_unlock(&cpu->slab_lock);
    return memory;
}

void qm_slab_give_back(qm_device *device, qm_slab *slab, size_t bytes) {
    qm_cpu *cpu = device->state;
    pthread_mutex_lock(&cpu->slab_lock);
    cpu->packed_bytes -= bytes;
    if (--slab->tensors == 0) {
        if (cpu->open_slab == slab) {
            cpu->open_slab = NULL;
        }
        qm_pages_free(slab->memory, slab->bytes);
        free(slab);
    }
    pthread_mutex_unlock(&cpu->slab_lock);
}

#include "plan.h"

#include <stdlib.h>
#include <string.h>

/* Memory is wrapped once, since the planner fuses only operands that are in one buffer. */
typedef struct plan_region {
    uint8_t *base;
    size_t bytes;
    qm_buffer *wrapped; /* at its first use */
    struct plan_region *next;
    _Alignas(max_align_t) uint8_t own[];
} plan_region;

static plan_region *add_region(plan *p, size_t own_bytes) {
    plan_region *region = calloc(1, sizeof *region + own_bytes);
    if (region != NULL) {
        *region = (plan_region){region->own, own_bytes, .next = p->regions};
        p->regions = region;
        p->own_bytes += own_bytes;
    }
    return region;
}

qm_status plan_allocate(plan *p, size_t bytes, void *address_of_pointer) {
    const plan_region *region = add_region(p, bytes);
    QM_TRY(region ? QM_OK : qm_out_of_memory());
    memcpy(address_of_pointer, &region->base, sizeof region->base);
    return QM_OK;
}

qm_status plan_locate(plan *p, const void *address, host_buffer *buffer, qm_tensor *view) {
    plan_region *region = p->regions;
    while (region != NULL && (uintptr_t)address - (uintptr_t)region->base >= region->bytes) {
        region = region->next;
    }
    if (region == NULL) {
        QM_TRY(buffer ? QM_OK : QM_FAIL(QM_ERR_UNSUPPORTED, "one of its tensors has no buffer"));
        region = add_region(p, 0);
        QM_TRY(region ? QM_OK : qm_out_of_memory());
        region->base = ggml.backend_buffer_get_base(buffer);
        region->bytes = host_state_of(buffer)->size;
    }
    if (region->wrapped == NULL) {
        QM_TRY(qm_buffer_wrap(plugin_cpu, region->base, region->bytes, &region->wrapped));
    }
    view->buffer = region->wrapped;
    view->offset = (uintptr_t)address - (uintptr_t)region->base;
    return QM_OK;
}

void plan_release(plan *p) {
    for (const stage *s = p->stages; s != NULL; s = s->next) {
        qm_program_release(s->program);
    }
    while (p->regions != NULL) {
        plan_region *region = p->regions;
        p->regions = region->next;
        qm_buffer_release(region->wrapped);
        free(region);
    }
    *p = (plan){0};
}

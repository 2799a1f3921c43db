/* What the files of the CPU back end share. */
#ifndef QM_BACKEND_CPU_CPU_H
#define QM_BACKEND_CPU_CPU_H

#include "backend/cpu/placement.h"
#include "base/cpu_features.h"
#include "runtime/device.h"

typedef struct qm_slab qm_slab;

typedef struct qm_cpu {
    qm_topology topology;
    bool masked; /* by the device's options */
    char description[QM_CPU_NAME_BYTES];
    char features[64];

    pthread_mutex_t slab_lock;
    qm_slab *open_slab;
    size_t packed_bytes;
} qm_cpu;

extern const qm_backend qm_cpu_backend;

/* Fails unless this is a usable CPU device. */
qm_status qm_cpu_check(const qm_device *device);

qm_tuning qm_tuning_default(const qm_topology *topology);

/* table.c: the device's kernels, and its info on instruction sets. */
qm_status qm_cpu_make_table(qm_device *device);

/* reference_schedule.c */
extern const qm_schedule qm_reference_schedule;

/* memory.c */
qm_status qm_cpu_allocate(qm_buffer *buffer, size_t bytes);
qm_status qm_cpu_wrap(qm_buffer *buffer, void *memory, size_t bytes);
void qm_cpu_release(qm_buffer *buffer);
qm_status qm_cpu_write(qm_buffer *buffer, size_t offset, const void *data, size_t bytes);
qm_status qm_cpu_read(qm_buffer *buffer, size_t offset, void *data, size_t bytes);

/* weights.c */
qm_status qm_cpu_load_weights(qm_buffer *buffer, const qm_operand *shape, const void *data,
                              uint32_t flags);

/* slab.c: packed weights lie end to end in slabs of huge pages, since most tensors would waste much
 * of a last page of their own. Returns NULL once weights would take too much of the memory. */
uint8_t *qm_slab_take(qm_device *device, size_t bytes, qm_slab **slab);
void qm_slab_give_back(qm_device *device, qm_slab *slab, size_t bytes);

/* list.c */
qm_status qm_cpu_list_create(qm_queue *queue, void **list);
void qm_cpu_list_destroy(void *list);

/* module.c */
qm_status qm_cpu_load_module(qm_module *module, const char *path, const char *entry);
void qm_cpu_unload_module(qm_module *module);

#endif

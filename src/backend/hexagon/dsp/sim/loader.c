/* The platform's loader under QEMU, and all that a module may call. */
#include "backend/hexagon/dsp/port.h"
#include "backend/hexagon/dsp/sim/elf.h"
#include "backend/hexagon/dsp/sim/linux.h"
#include "backend/hexagon/dsp/sim/runtime.h"

typedef void (*function)(void);

#define EXPORT(name)                                                                               \
    { #name, (function)(name) }

static const struct {
    const char *name;
    function address;
} exports[] = {
    EXPORT(qm_fail),
    EXPORT(qm_last_error),
    EXPORT(qm_worker_index),
    EXPORT(qm_worker_count),
    EXPORT(qm_worker_input),
    EXPORT(qm_worker_output),
    EXPORT(qm_worker_barrier),
    EXPORT(qm_worker_count_up),
    EXPORT(qm_worker_shared_scratch),
    EXPORT(qm_worker_private_scratch),
    EXPORT(qm_worker_copy_start),
    EXPORT(qm_worker_copy_wait),
    EXPORT(memcpy),
    EXPORT(memmove),
    EXPORT(memset),
    EXPORT(__hexagon_memcpy_likely_aligned_min32bytes_mult8bytes),
    EXPORT(__hexagon_udivsi3),
    EXPORT(__hexagon_umodsi3),
    EXPORT(__hexagon_divsi3),
    EXPORT(__hexagon_modsi3),
    EXPORT(__hexagon_udivdi3),
    EXPORT(__hexagon_umoddi3),
    EXPORT(__hexagon_divdi3),
    EXPORT(__hexagon_moddi3),
    EXPORT(__hexagon_divsf3),
    EXPORT(__hexagon_sqrtf),
};

static uint32_t find_export(const char *name) {
    for (size_t i = 0; i < QM_COUNT(exports); i++) {
        if (qm_elf_same_name(name, exports[i].name)) {
            return (uint32_t)(uintptr_t)exports[i].address;
        }
    }
    return 0;
}

qm_status qm_port_load(const uint8_t *object, size_t bytes, const char *entry, qm_task_fn *task) {
    qm_elf elf = {object, bytes, find_export};
    QM_TRY(qm_elf_measure(&elf));
    elf.image = qm_sim_pages(elf.image_bytes, LINUX_READ_WRITE_RUN);
    size_t offset = 0;
    const qm_status status = elf.image ? qm_elf_link(&elf, entry, &offset) : qm_out_of_memory();
    if (status != QM_OK) {
        qm_port_free(elf.image, elf.image_bytes);
        return status;
    }
    const uint8_t *code = elf.image + offset;
    memcpy(task, &code, sizeof code);
    return QM_OK;
}

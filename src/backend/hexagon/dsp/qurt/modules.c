/* Users' modules. Only the firmware's loader can make memory executable, and nothing says that it
 * would look for a module's imports in the skel. So they are hidden from it, and bound here. */
#include "backend/hexagon/dsp/dsp.h"
#include "backend/hexagon/dsp/elf.h"
#include "backend/hexagon/dsp/libc/runtime.h"
#include "backend/hexagon/dsp/qurt/qurt.h"

enum { BIND_NOW = 2 };

/* All that a module may call. */
static const qm_elf_export exports[] = {
    QM_ELF_EXPORT(qm_fail),
    QM_ELF_EXPORT(qm_last_error),
    QM_ELF_EXPORT(qm_worker_index),
    QM_ELF_EXPORT(qm_worker_count),
    QM_ELF_EXPORT(qm_worker_input),
    QM_ELF_EXPORT(qm_worker_output),
    QM_ELF_EXPORT(qm_worker_barrier),
    QM_ELF_EXPORT(qm_worker_count_up),
    QM_ELF_EXPORT(qm_worker_shared_scratch),
    QM_ELF_EXPORT(qm_worker_private_scratch),
    QM_ELF_EXPORT(qm_worker_copy_start),
    QM_ELF_EXPORT(qm_worker_copy_wait),
    QM_ELF_EXPORT(qm_hmx_dot),
    QM_ELF_EXPORT(memcpy),
    QM_ELF_EXPORT(memmove),
    QM_ELF_EXPORT(memset),
    QM_ELF_EXPORT(__hexagon_memcpy_likely_aligned_min32bytes_mult8bytes),
    QM_ELF_EXPORT(__hexagon_udivsi3),
    QM_ELF_EXPORT(__hexagon_umodsi3),
    QM_ELF_EXPORT(__hexagon_divsi3),
    QM_ELF_EXPORT(__hexagon_modsi3),
    QM_ELF_EXPORT(__hexagon_udivdi3),
    QM_ELF_EXPORT(__hexagon_umoddi3),
    QM_ELF_EXPORT(__hexagon_divdi3),
    QM_ELF_EXPORT(__hexagon_moddi3),
    QM_ELF_EXPORT(__hexagon_divsf3),
    QM_ELF_EXPORT(__hexagon_sqrtf),
};

typedef struct module {
    struct module *next;
    void *library;
    _Alignas(8) uint8_t file[]; /* the loader may go on reading it */
} module;

static module *modules;

static uint32_t find_export(const char *name) {
    return qm_elf_look_up(exports, QM_COUNT(exports), name);
}

static qm_status refused(const qm_elf *elf) {
    const char *reason = dlerror();
    return QM_FAIL(QM_ERR_DATA, "the DSP's loader refuses it: %s%s", reason ? reason : "no reason",
                   elf->suits_devices ? "" : "; link it into two segments, as the manual shows");
}

static qm_status link_module(module *m, size_t bytes, const char *entry, qm_task_fn *task) {
    qm_elf elf = {m->file, bytes, find_export};
    size_t offset = 0;
    QM_TRY(qm_elf_measure(&elf));
    QM_TRY(qm_elf_find(&elf, entry, &offset));
    QM_TRY(qm_elf_weaken_imports(&elf));
    char name[32];
    snprintf(name, sizeof name, "qmill_%zx.so", (size_t)m);
    m->library = dlopenbuf(name, m->file, (int)bytes, BIND_NOW);
    uint8_t *code = m->library ? dlsym(m->library, entry) : NULL;
    QM_TRY(code ? QM_OK : refused(&elf));
    elf.image = code - offset;
    memcpy(task, &code, sizeof code);
    return qm_elf_bind_imports(&elf);
}

static void unload_latest(void) {
    module *m = modules;
    modules = m->next;
    if (m->library != NULL) {
        dlclose(m->library);
    }
    qm_port_free(m);
}

qm_status qm_port_load(const uint8_t *object, size_t bytes, const char *entry, qm_task_fn *task) {
    if (!dlopenbuf || !dlsym || !dlclose || !dlerror) {
        return QM_FAIL(QM_ERR_DEVICE, "the DSP's firmware lacks 'dlopenbuf' or its kin, so it "
                                      "loads no modules: update the firmware");
    }
    module *m = qm_port_allocate(sizeof *m + bytes);
    QM_TRY(m ? QM_OK : qm_out_of_memory());
    *m = (module){modules};
    modules = m;
    memcpy(m->file, object, bytes);
    const qm_status status = link_module(m, bytes, entry, task);
    if (status != QM_OK) {
        unload_latest();
    }
    return status;
}

void qm_modules_unload(void) {
    while (modules != NULL) {
        unload_latest();
    }
}

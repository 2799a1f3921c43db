#include "runtime/module.h"

#include <stdlib.h>

qm_status qm_module_load(qm_device *device, const char *path, const char *entry,
                         const qm_module **module) {
    QM_TRY(qm_device_check(device));
    QM_TRY(qm_check_pointer(path, "path"));
    QM_TRY(qm_check_pointer(entry, "entry"));
    QM_TRY(qm_check_pointer(module, "module"));
    if (device->backend->load_module == NULL) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "%s runs no user tasks", device->info.name);
    }
    qm_module *made = calloc(1, sizeof *made);
    if (made == NULL) {
        return qm_out_of_memory();
    }
    made->device = device;
    const qm_status status = device->backend->load_module(made, path, entry);
    if (status != QM_OK) {
        free(made);
        return qm_fail(status, "cannot load '%s' from %s: %s", entry, path, qm_last_error());
    }
    pthread_mutex_lock(&device->lock);
    made->next = device->modules;
    device->modules = made;
    pthread_mutex_unlock(&device->lock);
    *module = made;
    return QM_OK;
}

void qm_modules_free(qm_device *device) {
    while (device->modules != NULL) {
        qm_module *module = device->modules;
        device->modules = module->next;
        if (device->backend->unload_module != NULL) {
            device->backend->unload_module(module);
        }
        free(module);
    }
}

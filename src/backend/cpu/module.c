/* Tasks in the host's own shared objects. */
#include "runtime/module.h"
#include "backend/cpu/cpu.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

qm_status qm_cpu_load_module(qm_module *module, const char *path, const char *entry) {
    char *whole_path = realpath(path, NULL); /* dlopen() would search for a bare name */
    if (whole_path == NULL) {
        return QM_FAIL(QM_ERR_IO, "%s", strerror(errno));
    }
    module->owner = dlopen(whole_path, RTLD_NOW | RTLD_LOCAL);
    free(whole_path);
    if (module->owner == NULL) {
        return QM_FAIL(QM_ERR_DATA, "%s", dlerror());
    }
    void *symbol = dlsym(module->owner, entry);
    if (symbol == NULL) {
        dlclose(module->owner);
        return QM_FAIL(QM_ERR_DATA, "it exports no such function");
    }
    memcpy(&module->task, &symbol, sizeof symbol);
    return QM_OK;
}

void qm_cpu_unload_module(qm_module *module) {
    dlclose(module->owner);
}

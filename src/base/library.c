#include "base/library.h"

#include "base/common.h"

#include <dlfcn.h>
#include <string.h>

static qm_status bind_symbols(void *library, const char *file, const char *const *symbols,
                              void *functions) {
    for (size_t i = 0; symbols[i] != NULL; i++) {
        void *address = dlsym(library, symbols[i]);
        if (address == NULL) {
            return QM_FAIL(QM_ERR_DEVICE, "%s is too old: it lacks %s", file, symbols[i]);
        }
        memcpy((void **)functions + i, &address, sizeof address);
    }
    return QM_OK;
}

qm_status qm_library_bind(const char *const *files, const char *const *symbols, void *functions) {
    for (size_t i = 0; files[i] != NULL; i++) {
        void *library = dlopen(files[i], RTLD_NOW | RTLD_LOCAL);
        if (library != NULL) {
            return bind_symbols(library, files[i], symbols, functions);
        }
    }
    return QM_FAIL(QM_ERR_DEVICE, "%s is not installed, or cannot be loaded", files[0]);
}

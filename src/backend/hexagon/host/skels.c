#include "backend/hexagon/host/skels.h"

#include "base/environment.h"
#include "base/system.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Older releases of the library know only the second variable. */
static const char *search_path(void) {
    return qm_variable_or("DSP_LIBRARY_PATH", qm_variable_or("ADSP_LIBRARY_PATH", ""));
}

int qm_open_skel(const char *file) {
    int descriptor = -1;
    for (const char *rest = search_path(); descriptor < 0 && *rest != '\0';) {
        const int length = (int)strcspn(rest, ";");
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s/%s", length, rest, file);
        descriptor = open(path, O_RDONLY | O_CLOEXEC);
        rest += length + (rest[length] == ';');
    }
    return descriptor;
}

bool qm_skel_is_on_path(const char *file) {
    const int descriptor = qm_open_skel(file);
    if (descriptor >= 0) {
        close(descriptor);
    }
    return descriptor >= 0;
}

static qm_status add_to_search_path(const char *folder) {
    char *path = NULL;
    if (asprintf(&path, "%s;%s", folder, search_path()) < 0) {
        return qm_out_of_memory();
    }
    setenv("DSP_LIBRARY_PATH", path, true);
    setenv("ADSP_LIBRARY_PATH", path, true);
    free(path);
    return QM_OK;
}

/* The skels are in dsp/ beside a library, or beside the command or its lib folder. */
static bool find_installed(const char *anchor, const char *file, char folder[PATH_MAX]) {
    static const char *const places[] = {"", "/" QM_BIN_TO_LIB};
    char *end = anchor != NULL && realpath(anchor, folder) ? strrchr(folder, '/') : NULL;
    for (size_t i = 0; end != NULL && i < QM_COUNT(places); i++) {
        snprintf(end, PATH_MAX - (size_t)(end - folder), "%s/dsp/%s", places[i], file);
        if (access(folder, R_OK) == 0) {
            *strrchr(folder, '/') = '\0';
            return true;
        }
    }
    return false;
}

qm_status qm_offer_installed_skel(const char *file) {
    if (qm_skel_is_on_path(file)) {
        return QM_OK;
    }
    static const char in_this_library = 0;
    Dl_info library = {0};
    dladdr(&in_this_library, &library);
    char folder[PATH_MAX];
    if (find_installed(library.dli_fname, file, folder) ||
        find_installed(qm_system_own_program(), file, folder)) {
        return add_to_search_path(folder);
    }
    return QM_FAIL(
        QM_ERR_DEVICE,
        "cannot find %s: 'make hexagon' builds it, and DSP_LIBRARY_PATH names its folder", file);
}

/* FastRPC on a device. */
#include "backend/hexagon/host/driver.h"

#include "base/library.h"
#include "base/system.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Not every Snapdragon keeps the DSP coherent with the CPU. Linux lets a process clean and
 * invalidate its own lines, and no Arm core has lines of under 32 bytes. */
static void clean_lines(const void *memory, size_t bytes) {
#if defined(__aarch64__)
    enum { LINE = 32 };
    const uintptr_t end = (uintptr_t)memory + bytes;
    for (uintptr_t line = qm_round_down((uintptr_t)memory, LINE); line < end; line += LINE) {
        __asm__ volatile("dc civac, %0" : : "r"(line) : "memory");
    }
    __asm__ volatile("dsb sy" : : : "memory");
#else
    (void)memory;
    (void)bytes;
#endif
}

/* Older releases of the library know only the second variable. */
static const char *search_path(void) {
    const char *path = getenv("DSP_LIBRARY_PATH");
    path = path ? path : getenv("ADSP_LIBRARY_PATH");
    return path ? path : "";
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

static qm_status offer_skel(const char *file) {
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

qm_status qm_driver_of_device(qm_driver *driver) {
    static const char *const files[] = {"libcdsprpc.so", "libcdsprpc.so.1", NULL};
    static const char *const symbols[] = {"remote_session_control",
                                          "remote_handle_control",
                                          "remote_handle64_open",
                                          "remote_handle64_invoke",
                                          "remote_handle64_close",
                                          "rpcmem_alloc2",
                                          "rpcmem_free",
                                          "rpcmem_to_fd",
                                          "fastrpc_mmap",
                                          "fastrpc_munmap",
                                          NULL};
    static atomic_flag taken = ATOMIC_FLAG_INIT;
    *driver = (qm_driver){.flush = clean_lines,
                          .invalidate = clean_lines,
                          .offer_skel = offer_skel,
                          .first_session_is_taken = &taken};
    if (qm_library_bind(files, symbols, driver) != QM_OK) {
        return QM_FAIL(QM_ERR_DEVICE,
                       "%s: on a Snapdragon, install FastRPC, or on Android put /vendor/lib64 in "
                       "LD_LIBRARY_PATH",
                       qm_last_error());
    }
    return QM_OK;
}

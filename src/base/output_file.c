#include "base/output_file.h"

#include "base/common.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct qm_output_file {
    FILE *stream;             /* NULL once finished */
    int error;                /* the errno of the first failure */
    char temporary[PATH_MAX]; /* empty while the file has no name to rename or remove */
    char target[PATH_MAX];    /* `path` with its links followed; empty if it is written directly */
    char path[];
};

static qm_status fail(qm_output_file *file, int error) {
    file->error = error != 0 ? error : EIO;
    const qm_status status = file->error == ENOMEM ? QM_ERR_MEMORY : QM_ERR_IO;
    return QM_FAIL(status, "cannot write %s: %s", file->path, strerror(file->error));
}

/* Such a path may lead to a regular file, but the process that opened it expects the bytes there.
 */
static bool names_a_descriptor(const char *path) {
    static const char *const prefixes[] = {"/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/"};
    for (size_t i = 0; i < QM_COUNT(prefixes); i++) {
        if (strncmp(path, prefixes[i], strlen(prefixes[i])) == 0) {
            return true;
        }
    }
    return false;
}

static int folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash != NULL ? (int)(slash + 1 - path) : 0;
}

/* No way of dying leaves such a file behind. Returns -1 where the file system has none. */
static int create_nameless(const qm_output_file *file) {
#ifdef O_TMPFILE
    char folder[PATH_MAX + 1];
    snprintf(folder, sizeof folder, "%.*s.", folder_length(file->target), file->target);
    if (access("/proc/self/fd", X_OK) == 0) {
        return open(folder, O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    }
#endif
    return -1;
}

static int link_nameless(int descriptor, const char *name) {
    char source[32];
    snprintf(source, sizeof source, "/proc/self/fd/%d", descriptor);
    return linkat(AT_FDCWD, source, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0 ? descriptor : -1;
}

/* Gives a free name beside the target to a nameless file, or to a new one if `nameless` is -1.
 * Returns its descriptor, or -1 with errno set. Unlike mkstemp(), it lets the umask set the mode.
 */
static int name_temporary(qm_output_file *file, int nameless) {
    for (unsigned attempt = 0;; attempt++) {
        char name[PATH_MAX];
        if (snprintf(name, sizeof name, "%.*sqmill-%ld-%u.partial", folder_length(file->target),
                     file->target, (long)getpid(), attempt) >= (int)sizeof name) {
            errno = ENAMETOOLONG;
            return -1;
        }
        const int descriptor = nameless >= 0
                                   ? link_nameless(nameless, name)
                                   : open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if (descriptor >= 0) {
            memcpy(file->temporary, name, sizeof name);
        }
        if (descriptor >= 0 || errno != EEXIST) {
            return descriptor;
        }
    }
}

static int create_temporary(qm_output_file *file) {
    const int nameless = create_nameless(file);
    return nameless >= 0 ? nameless : name_temporary(file, -1);
}

/* Returns a descriptor, or -1 with errno set. */
static int open_descriptor(qm_output_file *file) {
    struct stat existing;
    if (stat(file->path, &existing) != 0) {
        if (errno != ENOENT || file->path[0] == '\0' || names_a_descriptor(file->path)) {
            return -1;
        }
        snprintf(file->target, sizeof file->target, "%s", file->path);
        return create_temporary(file);
    }
    if (!S_ISREG(existing.st_mode) || names_a_descriptor(file->path)) {
        return open(file->path, O_WRONLY | O_APPEND | O_CLOEXEC);
    }
    if (realpath(file->path, file->target) == NULL) {
        return -1;
    }
    const int descriptor = create_temporary(file);
    if (descriptor >= 0) {
        (void)fchmod(descriptor, existing.st_mode & 0777); /* some file systems have no modes */
    }
    return descriptor;
}

qm_status qm_output_file_open(const char *path, qm_output_file **file) {
    *file = NULL;
    const size_t path_bytes = strlen(path) + 1;
    qm_output_file *opened = calloc(1, sizeof *opened + path_bytes);
    if (opened == NULL) {
        return qm_out_of_memory();
    }
    memcpy(opened->path, path, path_bytes);
    const int descriptor = open_descriptor(opened);
    opened->stream = descriptor >= 0 ? fdopen(descriptor, "wb") : NULL;
    if (opened->stream == NULL) {
        const qm_status status = fail(opened, errno);
        if (descriptor >= 0) {
            close(descriptor);
        }
        qm_output_file_close(opened);
        return status;
    }
    *file = opened;
    return QM_OK;
}

static qm_status check_writable(qm_output_file *file) {
    if (file->error != 0) {
        return fail(file, file->error);
    }
    if (file->stream == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s is already finished", file->path);
    }
    return QM_OK;
}

qm_status qm_output_file_write(qm_output_file *file, const void *data, size_t bytes) {
    QM_TRY(check_writable(file));
    if (bytes > 0 && fwrite(data, 1, bytes, file->stream) != bytes) {
        return fail(file, errno);
    }
    return QM_OK;
}

qm_status qm_output_file_finish(qm_output_file *file) {
    QM_TRY(check_writable(file));
    const bool replaces = file->target[0] != '\0';
    const int descriptor = fileno(file->stream);
    if (fflush(file->stream) != 0 || (replaces && fsync(descriptor) != 0)) {
        return fail(file, errno);
    }
    if (replaces && file->temporary[0] == '\0' && name_temporary(file, descriptor) < 0) {
        return fail(file, errno);
    }
    const bool closed = fclose(file->stream) == 0;
    file->stream = NULL;
    if (!closed || (replaces && rename(file->temporary, file->target) != 0)) {
        return fail(file, errno);
    }
    file->temporary[0] = '\0';
    return QM_OK;
}

void qm_output_file_close(qm_output_file *file) {
    if (file == NULL) {
        return;
    }
    if (file->stream != NULL) {
        fclose(file->stream);
    }
    if (file->temporary[0] != '\0') {
        unlink(file->temporary);
    }
    free(file);
}

qm_status qm_output_file_save(const char *path, const void *data, size_t bytes) {
    qm_output_file *file = NULL;
    QM_TRY(qm_output_file_open(path, &file));
    qm_output_file_write(file, data, bytes);
    const qm_status status = qm_output_file_finish(file);
    qm_output_file_close(file);
    return status;
}

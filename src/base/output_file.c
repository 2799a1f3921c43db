#include "base/output_file.h"

#include "base/common.h"
#include "base/same_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct qm_output_file {
    FILE *handle;
    bool finished;
    bool held;
    bool claimed; /* a held file has been given to its writer */
    qm_output_file *held_before;
    int error;                /* the errno of the first failure */
    char temporary[PATH_MAX]; /* empty while the file has no name to rename or remove */
    char target[PATH_MAX];    /* `path` with its links followed; empty if it is written directly */
    char path[];
};

static qm_status (*output_guard)(const char *path);
static qm_output_file *last_held;

static qm_status fail(qm_output_file *file, int error) {
    file->error = error != 0 ? error : EIO;
    const qm_status status = file->error == ENOMEM ? QM_ERR_MEMORY : QM_ERR_IO;
    return QM_FAIL(status, "cannot write %s: %s", file->path, strerror(file->error));
}

/* A path such as /dev/stdout may lead to a regular file, but that file must not be replaced: the
 * process that opened the descriptor expects the bytes there. */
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

typedef struct folder_name {
    char text[PATH_MAX + 1];
} folder_name;

static folder_name target_folder(const qm_output_file *file) {
    folder_name folder;
    snprintf(folder.text, sizeof folder.text, "%.*s.", folder_length(file->target), file->target);
    return folder;
}

/* Creates a file with no name, which vanishes however the process ends. Returns -1 if the file
 * system cannot. */
static int create_nameless(const qm_output_file *file) {
#ifdef O_TMPFILE
    if (access("/proc/self/fd", X_OK) == 0) {
        return open(target_folder(file).text, O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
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

bool qm_output_path_is_direct(const char *path) {
    struct stat existing;
    return names_a_descriptor(path) || (stat(path, &existing) == 0 && !S_ISREG(existing.st_mode));
}

/* As realpath(), for a path that leads to no file. It may be a link to one that is yet to be. */
static bool follow_links_to_nothing(const char *path, char target[PATH_MAX]) {
    snprintf(target, PATH_MAX, "%s", path);
    char link[PATH_MAX];
    for (ssize_t length = 0; (length = readlink(target, link, sizeof link)) > 0;) {
        const int kept = link[0] == '/' ? 0 : folder_length(target);
        if (kept + length >= PATH_MAX) {
            errno = ENAMETOOLONG;
            return false;
        }
        snprintf(target + kept, (size_t)(PATH_MAX - kept), "%.*s", (int)length, link);
    }
    return true;
}

/* Returns a descriptor, or -1 with errno set. */
static int open_descriptor(qm_output_file *file) {
    if (qm_output_path_is_direct(file->path)) {
        return open(file->path, O_WRONLY | O_APPEND | O_CLOEXEC);
    }
    struct stat existing;
    if (stat(file->path, &existing) != 0) {
        if (errno != ENOENT || file->path[0] == '\0') {
            return -1;
        }
        return follow_links_to_nothing(file->path, file->target) ? create_temporary(file) : -1;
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

/* In a process that has closed a standard descriptor, a new file takes its number, and would
 * receive whatever the process prints. Passes on -1. */
static int avoid_standard_descriptors(int descriptor) {
    if (descriptor < 0 || descriptor > STDERR_FILENO) {
        return descriptor;
    }
    const int moved = fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    const int error = errno;
    close(descriptor);
    errno = error;
    return moved;
}

static qm_status create(const char *path, qm_output_file **file) {
    QM_TRY(output_guard != NULL ? output_guard(path) : QM_OK);
    const size_t path_bytes = strlen(path) + 1;
    qm_output_file *opened = calloc(1, sizeof *opened + path_bytes);
    if (opened == NULL) {
        return qm_out_of_memory();
    }
    memcpy(opened->path, path, path_bytes);
    const int descriptor = avoid_standard_descriptors(open_descriptor(opened));
    opened->handle = descriptor >= 0 ? fdopen(descriptor, "wb") : NULL;
    if (opened->handle == NULL) {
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

static qm_output_file *find_unclaimed(const char *path) {
    qm_output_file *file = last_held;
    while (file != NULL && (file->claimed || strcmp(file->path, path) != 0)) {
        file = file->held_before;
    }
    return file;
}

qm_status qm_output_file_open(const char *path, qm_output_file **file) {
    *file = find_unclaimed(path);
    if (*file == NULL) {
        return create(path, file);
    }
    (*file)->claimed = true;
    return QM_OK;
}

static qm_status check_writable(qm_output_file *file) {
    if (file->error != 0) {
        return fail(file, file->error);
    }
    if (file->finished) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s is already finished", file->path);
    }
    return QM_OK;
}

qm_status qm_output_file_write(qm_output_file *file, const void *data, size_t bytes) {
    QM_TRY(check_writable(file));
    if (bytes > 0 && fwrite(data, 1, bytes, file->handle) != bytes) {
        return fail(file, errno);
    }
    return QM_OK;
}

static bool is_direct(const qm_output_file *file) {
    return file->target[0] == '\0';
}

static qm_status ensure_named(qm_output_file *file) {
    if (is_direct(file) || file->temporary[0] != '\0') {
        return QM_OK;
    }
    return name_temporary(file, fileno(file->handle)) >= 0 ? QM_OK : fail(file, errno);
}

/* The last steps that can fail before the target changes. */
static qm_status close_handle(qm_output_file *file) {
    QM_TRY(ensure_named(file));
    const bool closed = fclose(file->handle) == 0;
    file->handle = NULL;
    return closed ? QM_OK : fail(file, errno);
}

static qm_status replace_target(qm_output_file *file) {
    if (!is_direct(file) && rename(file->temporary, file->target) != 0) {
        return fail(file, errno);
    }
    file->temporary[0] = '\0';
    return QM_OK;
}

qm_status qm_output_file_finish(qm_output_file *file) {
    QM_TRY(check_writable(file));
    if (fflush(file->handle) != 0 || (!is_direct(file) && fsync(fileno(file->handle)) != 0)) {
        return fail(file, errno);
    }
    file->finished = true;
    if (file->held) {
        return QM_OK;
    }
    QM_TRY(close_handle(file));
    return replace_target(file);
}

void qm_output_file_close(qm_output_file *file) {
    if (file == NULL || file->held) {
        return;
    }
    if (file->handle != NULL) {
        fclose(file->handle);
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

void qm_output_set_guard(qm_status (*guard)(const char *path)) {
    output_guard = guard;
}

qm_status qm_output_hold(const char *path, qm_output_file **file) {
    QM_TRY(create(path, file));
    (*file)->held = true;
    (*file)->held_before = last_held;
    last_held = *file;
    return QM_OK;
}

bool qm_output_files_share_target(const qm_output_file *a, const qm_output_file *b) {
    const char *a_name = a->target + folder_length(a->target);
    const char *b_name = b->target + folder_length(b->target);
    struct stat folder;
    return !is_direct(a) && strcmp(a_name, b_name) == 0 &&
           stat(target_folder(a).text, &folder) == 0 &&
           qm_path_leads_to(target_folder(b).text, &folder);
}

qm_status qm_output_held_name(const char *path, const char **name) {
    qm_output_file *file = find_unclaimed(path);
    if (file == NULL || is_direct(file)) {
        *name = path;
        return QM_OK;
    }
    *name = file->temporary;
    return ensure_named(file);
}

qm_status qm_output_commit_held(void) {
    for (qm_output_file *file = last_held; file != NULL; file = file->held_before) {
        QM_TRY(file->finished ? close_handle(file) : QM_OK);
    }
    for (qm_output_file *file = last_held; file != NULL; file = file->held_before) {
        QM_TRY(file->finished ? replace_target(file) : QM_OK);
    }
    return QM_OK;
}

void qm_output_release_held(void) {
    while (last_held != NULL) {
        qm_output_file *file = last_held;
        last_held = file->held_before;
        file->held = false;
        qm_output_file_close(file);
    }
}

/* Maps a model's file, and recognises what a failed download often leaves in its place.
 * Header-only, for libqmill-model. */
#ifndef QM_BASE_MAPPED_FILE_H
#define QM_BASE_MAPPED_FILE_H

#include "base/common.h"

#include <qmill/gguf.h>

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Does nothing for a zeroed string. */
static inline void qm_unmap_file(qm_string contents) {
    if (contents.data != NULL) {
        munmap((void *)contents.data, contents.length);
    }
}

/* Lets go of the pages that hold part of a mapped file. They are read again if they are used. */
static inline void qm_drop_mapped_pages(const void *first, size_t bytes) {
    const size_t into_page = (uintptr_t)first % (size_t)sysconf(_SC_PAGESIZE);
    madvise((uint8_t *)first - into_page, into_page + bytes, MADV_DONTNEED);
}

static inline qm_status qm_map_descriptor(int descriptor, qm_string *contents) {
    struct stat facts;
    if (fstat(descriptor, &facts) != 0) {
        return QM_FAIL(QM_ERR_IO, "%s", strerror(errno));
    }
    if (!S_ISREG(facts.st_mode)) {
        return QM_FAIL(QM_ERR_IO, "this is %s, not a regular file",
                       S_ISDIR(facts.st_mode) ? "a directory" : "a pipe or a device");
    }
    if (facts.st_size == 0) {
        return QM_FAIL(QM_ERR_DATA, "the file is empty");
    }
    if ((uint64_t)facts.st_size > PTRDIFF_MAX) {
        return QM_FAIL(QM_ERR_MEMORY, "the file is too large for this machine's address space");
    }
    const char *data = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED) {
        const int error = errno;
        return QM_FAIL(error == ENOMEM ? QM_ERR_MEMORY : QM_ERR_IO, "cannot map the file: %s",
                       strerror(error));
    }
    *contents = (qm_string){data, (size_t)facts.st_size};
    return QM_OK;
}

static inline qm_status qm_refuse_impostor(qm_string contents) {
    static const char lfs[] = "this is a Git LFS pointer; fetch the file with 'git lfs pull'";
    static const char html[] = "this is an HTML page; download the file, not the page about it";
    static const struct {
        const char *start;
        const char *advice;
    } impostors[] = {
        {"version https://git-lfs", lfs}, {"<!doctype", html}, {"<html", html}, {"<head", html}};

    char head[128] = "";
    memcpy(head, contents.data, qm_min(contents.length, sizeof head - 1));
    const char *text =
        head + strspn(head, " \t\r\n\xEF\xBB\xBF"); /* spaces, or a byte-order mark */
    for (size_t i = 0; i < QM_COUNT(impostors); i++) {
        if (strncasecmp(text, impostors[i].start, strlen(impostors[i].start)) == 0) {
            return QM_FAIL(QM_ERR_DATA, "%s", impostors[i].advice);
        }
    }
    return QM_OK;
}

/* Maps all of a regular file that is not empty, read-only. Messages leave out the path. */
static inline qm_status qm_map_file(const char *path, qm_string *contents) {
    /* Without O_NONBLOCK, opening a named pipe would wait for a writer. */
    const int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        return QM_FAIL(QM_ERR_IO, "%s", strerror(errno));
    }
    qm_string mapped = {0};
    qm_status status = qm_map_descriptor(descriptor, &mapped);
    close(descriptor);
    QM_TRY(status);
    status = qm_refuse_impostor(mapped);
    if (status != QM_OK) {
        qm_unmap_file(mapped);
        return status;
    }
    *contents = mapped;
    return QM_OK;
}

#endif

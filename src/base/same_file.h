/* Tells files apart whatever their names and links. Header-only, for libqmill-model. */
#ifndef QM_BASE_SAME_FILE_H
#define QM_BASE_SAME_FILE_H

#include <stdbool.h>
#include <sys/stat.h>

static inline bool qm_same_file(const struct stat *a, const struct stat *b) {
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static inline bool qm_path_leads_to(const char *path, const struct stat *file) {
    struct stat found;
    return stat(path, &found) == 0 && qm_same_file(&found, file);
}

#endif

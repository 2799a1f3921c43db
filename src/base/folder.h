#ifndef QM_BASE_FOLDER_H
#define QM_BASE_FOLDER_H

#include <string.h>
#include <sys/stat.h>

/* Makes the missing folders that lead to `path`, for their owner alone. A failure shows when the
 * path is used. */
static inline void qm_make_folders_above(char *path) {
    for (char *slash = strchr(path + 1, '/'); slash != NULL; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, 0700);
        *slash = '/';
    }
}

#endif

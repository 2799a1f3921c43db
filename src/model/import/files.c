#include "model/import/files.h"

#include <limits.h>
#include <stdio.h>

static bool join(char path[PATH_MAX], const char *folder, const char *name) {
    return snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX;
}

/* A dangling link counts as a file, so that reading it fails with a message instead of being
 * skipped. */
bool qm_file_exists(const char *folder, const char *name) {
    char path[PATH_MAX];
    struct stat info;
    return join(path, folder, name) && lstat(path, &info) == 0;
}

qm_status qm_file_map(const char *folder, const char *name, qm_string *contents) {
    char path[PATH_MAX];
    if (!join(path, folder, name)) {
        return QM_FAIL(QM_ERR_IO, "the path of '%s' is too long", name);
    }
    const qm_status status = qm_map_file(path, contents);
    return status == QM_OK ? QM_OK : QM_FAIL(status, "%s: %s", path, qm_last_error());
}

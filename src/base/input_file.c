#include "base/input_file.h"

#include "base/common.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

qm_status qm_read_file(const char *path, void **data, size_t *bytes) {
    FILE *file = fopen(path, "rbe");
    if (file == NULL) {
        return QM_FAIL(QM_ERR_IO, "cannot read %s: %s", path, strerror(errno));
    }
    struct stat found;
    const size_t size = fstat(fileno(file), &found) == 0 ? (size_t)found.st_size : 0;
    char *contents = calloc(size + 1, 1);
    const bool whole = contents != NULL && fread(contents, 1, size, file) == size;
    fclose(file);
    if (contents == NULL) {
        return qm_out_of_memory();
    }
    if (!whole) {
        free(contents);
        return QM_FAIL(QM_ERR_IO, "cannot read all of %s", path);
    }
    *data = contents;
    *bytes = size;
    return QM_OK;
}

#include "support/sandbox.h"

#include <glob.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char folder[PATH_MAX];
static char previous[PATH_MAX];

int sandbox_enter(void **state) {
    (void)state;
    const char *parent = getenv("TMPDIR");
    snprintf(folder, sizeof folder, "%s/qmill-test-XXXXXX", parent != NULL ? parent : "/tmp");
    return getcwd(previous, sizeof previous) != NULL && mkdtemp(folder) != NULL ? chdir(folder)
                                                                                : -1;
}

int sandbox_leave(void **state) {
    (void)state;
    glob_t files = {0};
    glob("*", 0, NULL, &files);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        remove(files.gl_pathv[i]);
    }
    globfree(&files);
    return chdir(previous) == 0 ? rmdir(folder) : -1;
}

size_t sandbox_file_count(void) {
    glob_t files = {0};
    glob("*", 0, NULL, &files);
    const size_t count = files.gl_pathc;
    globfree(&files);
    return count;
}

void sandbox_write(const char *name, const void *data, size_t bytes) {
    remove(name); /* some file systems flush a file that is overwritten, which is slow */
    FILE *file = fopen(name, "wb");
    assert_non_null(file);
    assert_int_equal(fwrite(data, 1, bytes, file), bytes);
    assert_int_equal(fclose(file), 0);
}

size_t sandbox_read(const char *name, void *data, size_t capacity) {
    FILE *file = fopen(name, "rb");
    assert_non_null(file);
    const size_t bytes = fread(data, 1, capacity, file);
    fclose(file);
    assert_true(bytes < capacity);
    return bytes;
}

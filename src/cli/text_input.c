#include "cli/text_input.h"

#include "base/common.h"
#include "base/same_file.h"
#include "base/text.h"
#include "cli/console.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

static qm_status read_all(FILE *file, const char *name, char **text, size_t *length) {
    for (size_t capacity = 1 << 16; !feof(file); capacity *= 2) {
        char *grown = realloc(*text, capacity);
        if (grown == NULL) {
            return qm_out_of_memory();
        }
        *text = grown;
        *length += fread(grown + *length, 1, capacity - *length, file);
        if (ferror(file)) {
            return QM_FAIL(QM_ERR_IO, "cannot read %s: %s", name, strerror(errno));
        }
    }
    return QM_OK;
}

qm_status cli_read_text(const char *path, char **text, size_t *length) {
    *text = NULL;
    *length = 0;
    if (strcmp(path, "-") == 0) {
        return read_all(stdin, "standard input", text, length);
    }
    FILE *file = fopen(path, "rb");
    if (file == NULL) {
        return QM_FAIL(QM_ERR_IO, "cannot open %s: %s", path, strerror(errno));
    }
    const qm_status status = read_all(file, path, text, length);
    fclose(file);
    return status;
}

static bool contains(const char *text, size_t length, char character) {
    return length > 0 && memchr(text, character, length) != NULL;
}

static void replace_cr_with_lf(char *text, size_t length) {
    for (size_t i = 0; i < length; i++) {
        if (text[i] == '\r') {
            text[i] = '\n';
        }
    }
}

qm_status cli_read_prose(const char *path, char **text, size_t *length) {
    const char *name = strcmp(path, "-") == 0 ? "standard input" : path;
    QM_TRY(cli_read_text(path, text, length));
    QM_TRY(qm_refuse_utf16(*text, *length, name));
    if (!contains(*text, *length, '\n')) {
        replace_cr_with_lf(*text, *length);
    }
    *length = cli_tidy_prose(*text, *length);
    const bool is_binary = contains(*text, *length, '\0');
    if (contains(*text, *length, '\r') && !is_binary) {
        cli_error("warning: %s has both LF and lone CR; each CR is read as text, not as a line end",
                  name);
    }
    return QM_OK;
}

bool cli_input_waits(const char *path) {
    struct stat input;
    int bytes = 0;
    if (isatty(STDIN_FILENO) || fstat(STDIN_FILENO, &input) != 0 ||
        (path != NULL && (strcmp(path, "-") == 0 || qm_path_leads_to(path, &input)))) {
        return false;
    }
    return ioctl(STDIN_FILENO, FIONREAD, &bytes) == 0 && bytes > 0;
}

size_t cli_tidy_prose(char *text, size_t length) {
    length = qm_plain_text(text, length, text);
    return length > 0 && text[length - 1] == '\n' ? length - 1 : length;
}

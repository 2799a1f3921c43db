/* The file is a heading, then lines of a name and a number, then "end". */
#include "runtime/tuning.h"

#include "base/cache.h"
#include "base/environment.h"
#include "base/input_file.h"
#include "base/output_file.h"
#include "runtime/device.h"
#include "runtime/kept_error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define GEMM_PREFIX "gemm_from_"
#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

enum { MOST_FILE_BYTES = 8192, MOST_GEMM_TOKENS = 1024 };

static const struct {
    const char *name;
    size_t offset;
    uint32_t least;
    uint32_t most;
} settings[] = {
    {"threads", offsetof(qm_tuning, threads), 1, QM_MAX_WORKERS},
    {"l1_bytes", offsetof(qm_tuning, l1_bytes), 1 << 10, 1 << 30},
    {"l2_bytes", offsetof(qm_tuning, l2_bytes), 1 << 10, 1 << 30},
    {"gemv_tile_bytes", offsetof(qm_tuning, gemv_tile_bytes), 1 << 10, 1 << 30},
};

void qm_tuning_find(const char *machine, const char *suffix, qm_tuning_file *file) {
    snprintf(file->heading, sizeof file->heading, QM_TUNING_MARK " for %.16s on %s", qm_version(),
             machine);
    qm_cache_key key = {0};
    qm_cache_key_add_text(&key, machine);

    const char *named = qm_variable_or("QMILL_TUNING", NULL);
    const char *configuration = qm_variable_or("XDG_CONFIG_HOME", NULL);
    const char *folder = configuration ? configuration : qm_variable_or("HOME", NULL);
    size_t length = sizeof file->path;
    if (named != NULL) {
        length = snprintf(file->path, sizeof file->path, "%s%s%s", named, suffix ? "." : "",
                          suffix ? suffix : "");
    } else if (folder != NULL) {
        length = snprintf(file->path, sizeof file->path, "%s%s/qmill/tuning-%08x.txt", folder,
                          configuration ? "" : "/.config", (uint32_t)(key.high ^ key.low));
    }
    if (length >= sizeof file->path || (named != NULL && strcmp(named, "none") == 0)) {
        file->path[0] = '\0';
    }
}

/* Returns NULL unless there is such a setting, and it may have that value. */
static uint32_t *setting_for(qm_tuning *tuning, const char *name, unsigned long value) {
    for (size_t i = 0; i < QM_COUNT(settings); i++) {
        if (strcmp(name, settings[i].name) == 0 && value >= settings[i].least &&
            value <= settings[i].most) {
            return (uint32_t *)((uint8_t *)tuning + settings[i].offset);
        }
    }
    for (qm_type type = 0; type < QM_TUNED_TYPES; type++) {
        const char *type_name = qm_type_name(type);
        if (type_name != NULL && strncmp(name, GEMM_PREFIX, strlen(GEMM_PREFIX)) == 0 &&
            strcmp(name + strlen(GEMM_PREFIX), type_name) == 0 && value >= 2 &&
            value <= MOST_GEMM_TOKENS) {
            return &tuning->gemm_least_tokens[type];
        }
    }
    return NULL;
}

static bool parse_setting(char *line, qm_tuning *tuning) {
    char *rest = NULL;
    const char *name = strtok_r(line, " \t", &rest);
    char *number = strtok_r(NULL, " \t", &rest);
    if (number == NULL || strtok_r(NULL, " \t", &rest) != NULL) {
        return false;
    }
    const unsigned long value = strtoul(number, &number, 10);
    uint32_t *setting = *number == '\0' ? setting_for(tuning, name, value) : NULL;
    if (setting != NULL) {
        *setting = (uint32_t)value;
    }
    return setting != NULL;
}

/* Returns the next line that is not blank, without the space at its end, or NULL. */
static char *next_line(char **text) {
    char *line = *text + strspn(*text, " \t\r\n");
    char *end = line + strcspn(line, "\r\n");
    *text = end + (*end != '\0');
    while (end > line && (end[-1] == ' ' || end[-1] == '\t')) {
        end--;
    }
    *end = '\0';
    return end > line ? line : NULL;
}

/* Returns what is wrong, or NULL. */
static const char *parse(char *text, const char *heading, qm_tuning *tuning) {
    text += strncmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
    char *line = next_line(&text);
    if (line == NULL || strncmp(line, QM_TUNING_MARK, strlen(QM_TUNING_MARK)) != 0) {
        return "is damaged: it has no heading";
    }
    if (strcmp(line, heading) != 0) {
        return "is stale: it is for another release or machine";
    }
    while ((line = next_line(&text)) != NULL && strcmp(line, "end") != 0) {
        if (!parse_setting(line, tuning)) {
            return "is damaged: it has an unknown setting, or a number out of range";
        }
    }
    return line != NULL && next_line(&text) == NULL ? NULL
                                                    : "is damaged: its last line is not 'end'";
}

static qm_status read_file(qm_tuning_file *file, qm_tuning *tuning) {
    struct stat facts;
    if (stat(file->path, &facts) != 0) {
        return QM_OK;
    }
    if (!S_ISREG(facts.st_mode) || facts.st_size > MOST_FILE_BYTES) {
        return QM_FAIL(QM_ERR_DATA, "%s is not a tuning file", file->path);
    }
    void *text = NULL;
    size_t bytes = 0;
    QM_TRY(qm_read_file(file->path, &text, &bytes));
    qm_tuning parsed = *tuning;
    const char *fault = strlen(text) == bytes ? parse(text, file->heading, &parsed)
                                              : "is damaged: it is not plain text";
    free(text);
    if (fault != NULL) {
        return QM_FAIL(QM_ERR_DATA, "the tuning file %s %s", file->path, fault);
    }
    *tuning = parsed;
    file->is_in_use = true;
    return QM_OK;
}

void qm_tuning_load(qm_device *device, qm_tuning *tuning) {
    qm_kept_error callers_error;
    qm_error_keep(&callers_error);
    if (read_file(&device->tuning_file, tuning) != QM_OK && device->options.log != NULL) {
        qm_fail(QM_ERR_DATA, "%s; it is ignored, and 'qmill tune' replaces it", qm_last_error());
        device->options.log(qm_last_error(), device->options.log_user);
    }
    qm_error_restore(&callers_error);
    qm_tuning_apply(tuning, &device->table);
}

qm_status qm_tuning_write(const qm_tuning_file *file, const qm_tuning *tuning) {
    char text[MOST_FILE_BYTES];
    size_t length = snprintf(text, sizeof text, "%s\n", file->heading);
    for (size_t i = 0; i < QM_COUNT(settings); i++) {
        const uint32_t value = *(const uint32_t *)((const uint8_t *)tuning + settings[i].offset);
        if (value != 0) {
            length +=
                snprintf(text + length, sizeof text - length, "%s %u\n", settings[i].name, value);
        }
    }
    for (qm_type type = 0; type < QM_TUNED_TYPES; type++) {
        if (tuning->gemm_least_tokens[type] != 0) {
            length += snprintf(text + length, sizeof text - length, GEMM_PREFIX "%s %u\n",
                               qm_type_name(type), tuning->gemm_least_tokens[type]);
        }
    }
    length += snprintf(text + length, sizeof text - length, "end\n");
    return qm_output_file_save(file->path, text, length);
}

void qm_tuning_apply(const qm_tuning *tuning, qm_table *table) {
    for (qm_kernel *entry = table->entries; entry < table->entries + table->count; entry++) {
        if (entry->is_tuned && entry->type < QM_TUNED_TYPES &&
            tuning->gemm_least_tokens[entry->type] != 0) {
            entry->least_tokens = tuning->gemm_least_tokens[entry->type];
        }
    }
}

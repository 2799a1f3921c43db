#include "model/import/files.h"

#include "base/common.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_JSON_BYTES = 100 << 20 }; /* safetensors' own limit, and 3 times the largest tokenizer */

static bool join(char path[PATH_MAX], const char *folder, const char *name) {
    return snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX;
}

/* A dangling link exists, so that it is reported and not passed over. */
bool qm_file_exists(const char *folder, const char *name) {
    char path[PATH_MAX];
    struct stat info;
    return join(path, folder, name) && lstat(path, &info) == 0;
}

static bool starts_with(qm_string text, const char *start) {
    return text.length >= strlen(start) && strncasecmp(text.data, start, strlen(start)) == 0;
}

qm_status qm_file_map(const char *folder, const char *name, qm_string *contents) {
    char path[PATH_MAX];
    if (!join(path, folder, name)) {
        return QM_FAIL(QM_ERR_IO, "the path of '%s' is too long", name);
    }
    const qm_status status = qm_map_file(path, contents);
    return status == QM_OK ? QM_OK : QM_FAIL(status, "%s: %s", path, qm_last_error());
}

qm_string qm_without_bom(qm_string text) {
    return starts_with(text, "\xEF\xBB\xBF") ? (qm_string){text.data + 3, text.length - 3} : text;
}

static void disguise_nuls(char *text, size_t length) {
    static const char nul[] = {'\\', 'u', '0', '0', '0', '0'};
    static const char disguise[] = {'\\', 'u', 'F', 'D', 'D', '0'};
    for (size_t i = 0; i + sizeof nul <= length; i += text[i] == '\\' ? 2 : 1) {
        if (memcmp(text + i, nul, sizeof nul) == 0) {
            memcpy(text + i, disguise, sizeof disguise);
        }
    }
}

qm_status qm_json_parse(qm_string text, const char *name, json_t **object) {
    if (text.length > MAX_JSON_BYTES) {
        return QM_FAIL(QM_ERR_LIMIT, "%s holds over %d MiB of JSON", name, MAX_JSON_BYTES >> 20);
    }
    if (starts_with(text, "\xFF\xFE") || starts_with(text, "\xFE\xFF")) {
        return QM_FAIL(QM_ERR_DATA, "%s is in UTF-16: save it as UTF-8", name);
    }
    text = qm_without_bom(text);
    char *copy = malloc(text.length + 1);
    if (copy == NULL) {
        return qm_out_of_memory();
    }
    memcpy(copy, text.data, text.length);
    disguise_nuls(copy, text.length);
    json_error_t error;
    json_t *parsed = json_loadb(copy, text.length, JSON_DECODE_INT_AS_REAL, &error);
    free(copy);
    if (parsed == NULL && error.text[0] == '\0') {
        return qm_out_of_memory();
    }
    if (parsed == NULL) {
        return QM_FAIL(QM_ERR_DATA, "%s is not valid JSON: line %d: %s", name, error.line,
                       error.text);
    }
    if (!json_is_object(parsed)) {
        json_decref(parsed);
        return QM_FAIL(QM_ERR_DATA, "%s does not hold a JSON object", name);
    }
    *object = parsed;
    return QM_OK;
}

qm_status qm_json_load(const char *folder, const char *name, qm_presence presence,
                       json_t **object) {
    *object = NULL;
    if (presence == QM_OPTIONAL && !qm_file_exists(folder, name)) {
        return QM_OK;
    }
    qm_string text = {0};
    QM_TRY(qm_file_map(folder, name, &text));
    const qm_status status = qm_json_parse(text, name, object);
    qm_unmap_file(text);
    return status;
}

bool qm_json_whole(const json_t *value, uint64_t most, uint64_t *number) {
    const double real = json_number_value(value);
    if (!json_is_number(value) || real < 0 || real > (double)most || real != floor(real)) {
        return false;
    }
    *number = (uint64_t)real;
    return true;
}

const char *qm_json_text(const json_t *object, const char *key) {
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

bool qm_json_says(const json_t *object, const char *key, const char *text) {
    return strcmp(qm_json_text(object, key), text) == 0;
}

json_t *qm_json_given(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

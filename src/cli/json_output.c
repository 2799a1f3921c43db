#include "cli/json_output.h"

#include "base/common.h"
#include "base/text.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

json_t *cli_json_text(const char *text) {
    return text != NULL ? cli_json_bytes(text, strlen(text)) : json_null();
}

json_t *cli_json_bytes(const char *text, size_t length) {
    static const char replacement[] = {'\xEF', '\xBF', '\xBD'};
    char *valid = calloc(length + 1, sizeof replacement);
    if (valid == NULL) {
        return NULL;
    }
    size_t used = 0;
    for (size_t at = 0; at < length;) {
        uint32_t code = 0;
        const size_t bytes = qm_utf8_decode(text + at, length - at, &code);
        const size_t copied = bytes > 0 ? bytes : sizeof replacement;
        memcpy(valid + used, bytes > 0 ? text + at : replacement, copied);
        used += copied;
        at += qm_max(bytes, 1);
    }
    json_t *string = json_stringn(valid, used);
    free(valid);
    return string;
}

json_t *cli_json_count(uint64_t count) {
    return count <= INT64_MAX ? json_integer((json_int_t)count) : json_real((double)count);
}

json_t *cli_json_real(double value) {
    return isfinite(value) ? json_real(value) : json_null();
}

void cli_json_append(json_t **array, json_t *value) {
    if (json_array_append_new(*array, value) != 0) {
        json_decref(*array);
        *array = NULL;
    }
}

void cli_json_set(json_t **object, const char *key, json_t *value) {
    if (json_object_set_new(*object, key, value) != 0) {
        json_decref(*object);
        *object = NULL;
    }
}

/* Jansson leaves DEL and the C1 controls in strings as they are, and a terminal may obey them. It
 * hands over whole characters. */
static int write_for_terminal(const char *text, size_t length, void *unused) {
    (void)unused;
    size_t written = 0;
    for (size_t at = 0; at < length;) {
        uint32_t code = 0;
        const size_t bytes = qm_max(qm_utf8_decode(text + at, length - at, &code), 1);
        if (code > ' ' && qm_is_control(code)) {
            fwrite(text + written, 1, at - written, stdout);
            printf("\\u%04" PRIx32, code);
            written = at + bytes;
        }
        at += bytes;
    }
    fwrite(text + written, 1, length - written, stdout);
    return 0; /* cli_flush_results() reports a failure to write */
}

static qm_status print(json_t *value, size_t flags) {
    const bool printed =
        value != NULL && json_dump_callback(value, write_for_terminal, NULL, flags) == 0;
    json_decref(value);
    return printed ? QM_OK : qm_out_of_memory();
}

qm_status cli_json_print(json_t *document) {
    QM_TRY(print(document, JSON_INDENT(2)));
    putchar('\n');
    return QM_OK;
}

qm_status cli_json_print_part(const char *before, json_t *value) {
    fputs(before, stdout);
    return print(value, JSON_ENCODE_ANY);
}

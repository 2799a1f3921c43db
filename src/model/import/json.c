#include "model/import/json.h"

#include "base/common.h"
#include "base/text.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEPTH = 64, MAX_VALUE_BYTES = 8 << 20 };

typedef struct survey {
    size_t items; /* one for each key and value, and one more for each empty array or object */
    size_t depth;
    size_t longest; /* no string, number or word is longer */
} survey;

/* Where the string that opens at `at` closes, or the end of the text. */
static size_t find_closing_quote(qm_string text, size_t at) {
    for (at++; at < text.length && text.data[at] != '"'; at++) {
        at += text.data[at] == '\\';
    }
    return qm_min(at, text.length);
}

/* Measures a text without parsing it. Any bytes are accepted: Jansson decides later whether they
 * are JSON. */
static survey survey_text(qm_string text) {
    survey found = {.items = 1};
    size_t depth = 0;
    size_t start = 0; /* the offset of the latest separator */
    for (size_t at = 0; at < text.length; at++) {
        const char character = text.data[at];
        const bool opens = character == '[' || character == '{';
        if (character == '"') {
            at = find_closing_quote(text, at);
        } else if (opens || character == ',' || character == ':') {
            depth += opens;
            found.items++;
            found.depth = qm_max(found.depth, depth);
            found.longest = qm_max(found.longest, at - start);
            start = at;
        } else if ((character == ']' || character == '}') && depth > 0) {
            depth--;
        }
    }
    found.longest = qm_max(found.longest, text.length - start);
    return found;
}

qm_status qm_json_measure(qm_string text, const char *name, qm_json_size limit,
                          qm_json_size *total) {
    const char *scope = total->bytes > 0 ? ", with the files before it," : "";
    if (text.length > limit.bytes - total->bytes) {
        return QM_FAIL(QM_ERR_DATA, "%s%s holds too much JSON; the limit is %zu MiB", name, scope,
                       limit.bytes >> 20);
    }
    QM_TRY(qm_refuse_utf16(text.data, text.length, name));
    const survey found = survey_text(text);
    if (found.depth > MAX_DEPTH) {
        return QM_FAIL(QM_ERR_DATA, "%s nests %zu deep; the limit is %d", name, found.depth,
                       MAX_DEPTH);
    }
    if (found.longest > MAX_VALUE_BYTES) {
        return QM_FAIL(QM_ERR_DATA, "%s has a value that is too long; the limit is %d MiB", name,
                       MAX_VALUE_BYTES >> 20);
    }
    total->bytes += text.length;
    total->items += found.items;
    if (total->items > limit.items) {
        return QM_FAIL(QM_ERR_DATA, "%s%s holds %zu keys and values; the limit is %zu", name, scope,
                       total->items, limit.items);
    }
    return QM_OK;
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

size_t qm_json_restore_nuls(qm_string text, char *restored) {
    const size_t nul_bytes = strlen(QM_JSON_NUL);
    size_t length = 0;
    for (size_t at = 0; at < text.length;) {
        if (text.length - at >= nul_bytes && memcmp(text.data + at, QM_JSON_NUL, nul_bytes) == 0) {
            restored[length++] = '\0';
            at += nul_bytes;
        } else {
            restored[length++] = text.data[at++];
        }
    }
    return length;
}

/* Works around a fault in Jansson. It collects each token in one growing buffer, and if growing
 * fails it drops a byte and carries on, so a name comes out wrong or a string has no end. We wrap
 * the text as ["   ",TEXT], where the blank string is as long as any token in TEXT. The buffer then
 * does all its growing within that string, where a lost blank does no harm. The buffer doubles, and
 * the string's length is a power of two, so that the byte that makes it grow is never the closing
 * quote. */
static char *frame_text(qm_string text, size_t *length) {
    const size_t longest = survey_text(text).longest;
    size_t blanks = 16;
    while (blanks < longest) {
        blanks *= 2;
    }
    const size_t start = blanks + strlen("[\"\",");
    *length = start + text.length + 1;
    char *framed = malloc(*length);
    if (framed != NULL) {
        memset(framed, ' ', start);
        framed[0] = '[';
        framed[1] = framed[start - 2] = '"';
        framed[start - 1] = ',';
        memcpy(framed + start, text.data, text.length);
        disguise_nuls(framed + start, text.length);
        framed[*length - 1] = ']';
    }
    return framed;
}

qm_status qm_json_parse(qm_string text, const char *name, json_t **object) {
    const size_t mark = qm_bom_length(text.data, text.length);
    size_t length = 0;
    char *framed = frame_text((qm_string){text.data + mark, text.length - mark}, &length);
    if (framed == NULL) {
        return qm_out_of_memory();
    }
    json_error_t error;
    errno = 0;
    json_t *pair = json_loadb(framed, length, JSON_DECODE_INT_AS_REAL, &error);
    const bool lacks_memory = errno == ENOMEM; /* Jansson may report this as a syntax error */
    free(framed);
    if (pair == NULL && (lacks_memory || error.text[0] == '\0')) {
        return qm_out_of_memory();
    }
    if (pair == NULL) {
        const bool is_cut_short = (size_t)error.position >= length;
        return QM_FAIL(QM_ERR_DATA, "%s is not valid JSON: line %d: %s", name, error.line,
                       is_cut_short ? "it ends too early" : error.text);
    }
    json_t *parsed = json_array_get(pair, 1);
    *object = json_is_object(parsed) && json_array_size(pair) == 2 ? json_incref(parsed) : NULL;
    json_decref(pair);
    return *object ? QM_OK : QM_FAIL(QM_ERR_DATA, "%s does not hold one JSON object", name);
}

qm_status qm_json_load(const char *folder, const char *name, qm_presence presence,
                       qm_json_size limit, json_t **object) {
    *object = NULL;
    if (presence == QM_OPTIONAL && !qm_file_exists(folder, name)) {
        return QM_OK;
    }
    qm_string text = {0};
    QM_TRY(qm_file_map(folder, name, &text));
    qm_status status = qm_json_measure(text, name, limit, &(qm_json_size){0});
    if (status == QM_OK) {
        status = qm_json_parse(text, name, object);
    }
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

bool qm_json_is_on(const json_t *object, const char *key) {
    return json_is_true(json_object_get(object, key));
}

bool qm_json_is_off(const json_t *object, const char *key) {
    return json_is_false(json_object_get(object, key));
}

json_t *qm_json_given(const json_t *object, const char *key) {
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

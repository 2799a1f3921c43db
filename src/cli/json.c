#include "cli/json.h"

#include "base/text.h"

#include <assert.h>
#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_string(const char *text, size_t length) {
    putchar('"');
    for (size_t at = 0; at < length;) {
        uint32_t code = 0xFFFD;
        const size_t bytes = qm_utf8_decode(text + at, length - at, &code);
        if (code == '"' || code == '\\') {
            printf("\\%c", (char)code);
        } else if (code == '\n') {
            fputs("\\n", stdout);
        } else if (bytes == 0 || qm_is_control(code)) {
            printf("\\u%04" PRIx32, code); /* JSON allows C1, but terminals obey it */
        } else {
            fwrite(text + at, 1, bytes, stdout);
        }
        at += bytes > 0 ? bytes : 1;
    }
    putchar('"');
}

static void break_line(const cli_json *json) {
    printf("\n%*s", (int)(2 * json->depth), "");
}

static void begin_value(cli_json *json, const char *key) {
    if (json->depth > 0) {
        const bool one_line = json->one_line[json->depth - 1];
        if (!json->empty) {
            fputs(one_line ? ", " : ",", stdout);
        }
        if (!one_line) {
            break_line(json);
        }
    }
    if (key != NULL) {
        print_string(key, strlen(key));
        fputs(": ", stdout);
    }
    json->empty = false;
}

static void open_container(cli_json *json, const char *key, char opener, char closer) {
    assert(json->depth < CLI_JSON_MAX_DEPTH);
    if (json->depth > 0) {
        json->one_line[json->depth - 1] = false;
    }
    begin_value(json, key);
    putchar(opener);
    json->closers[json->depth] = closer;
    json->one_line[json->depth] = closer == ']';
    json->depth++;
    json->empty = true;
}

void cli_json_object(cli_json *json, const char *key) {
    open_container(json, key, '{', '}');
}

void cli_json_array(cli_json *json, const char *key) {
    open_container(json, key, '[', ']');
}

void cli_json_end(cli_json *json) {
    assert(json->depth > 0);
    json->depth--;
    if (!json->empty && !json->one_line[json->depth]) {
        break_line(json);
    }
    putchar(json->closers[json->depth]);
    json->empty = false;
    if (json->depth == 0) {
        putchar('\n');
    }
}

static void print_word(cli_json *json, const char *key, const char *word) {
    begin_value(json, key);
    fputs(word, stdout);
}

void cli_json_string(cli_json *json, const char *key, const char *text) {
    if (text == NULL) {
        print_word(json, key, "null");
    } else {
        cli_json_bytes(json, key, text, strlen(text));
    }
}

void cli_json_bytes(cli_json *json, const char *key, const char *text, size_t length) {
    begin_value(json, key);
    print_string(text, length);
}

void cli_json_int(cli_json *json, const char *key, int64_t value) {
    begin_value(json, key);
    printf("%" PRId64, value);
}

void cli_json_uint(cli_json *json, const char *key, uint64_t value) {
    begin_value(json, key);
    printf("%" PRIu64, value);
}

void cli_json_bool(cli_json *json, const char *key, bool value) {
    print_word(json, key, value ? "true" : "false");
}

void cli_json_real(cli_json *json, const char *key, double value) {
    char text[32] = "null";
    for (int digits = DBL_DIG; isfinite(value) && digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value) {
            break;
        }
    }
    print_word(json, key, text);
}

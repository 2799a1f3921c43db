#include "model/text/outline.h"

#include "base/text.h"

#include <stdlib.h>
#include <string.h>

typedef struct outliner {
    const char *next;
    const char *end;
    char *outline;
    size_t length;
} outliner;

static void put(outliner *o, char character) {
    o->outline[o->length++] = character;
}

static bool is_at(const outliner *o, const char *text) {
    const size_t length = strlen(text);
    return (size_t)(o->end - o->next) >= length && memcmp(o->next, text, length) == 0;
}

static bool skip(outliner *o, const char *text) {
    const bool found = is_at(o, text);
    o->next += found ? strlen(text) : 0;
    return found;
}

/* Copies a string whose opening quote has been read. An unknown escape keeps its backslash, and a
 * backtick is replaced by a backslash. So a backslash in the outline marks a string that was not
 * copied exactly. */
static void copy_string(outliner *o, const char *quote) {
    if (o->length >= 2 && memcmp(o->outline + o->length - 2, "`+", 2) == 0) {
        o->length -= 2;
    } else {
        put(o, '`');
    }
    while (o->next < o->end && !skip(o, quote)) {
        if (skip(o, "\\n")) {
            put(o, '\n');
        } else if (skip(o, "\\\\") || skip(o, "`")) {
            put(o, '\\');
        } else {
            o->next += is_at(o, "\\'") || is_at(o, "\\\"") ? 1 : 0;
            put(o, *o->next++);
        }
    }
    put(o, '`');
}

/* Copies a tag that starts with {{ or {%. */
static void copy_tag(outliner *o, const char *closer) {
    put(o, *o->next++);
    put(o, *o->next++);
    skip(o, "-");
    while (o->next < o->end && !skip(o, closer)) {
        const char character = *o->next++;
        const bool trims_space = character == '-' && is_at(o, closer);
        if (character == '\'' || character == '"') {
            copy_string(o, character == '"' ? "\"" : "'");
        } else if (!qm_is_space(character) && !trims_space) {
            put(o, character);
        }
    }
    put(o, closer[0]);
    put(o, closer[1]);
}

/* Copies the text up to the next tag, unless it is only white space that lays the template out. */
static void copy_text(outliner *o) {
    const size_t start = o->length;
    bool all_blank = true;
    put(o, '`');
    while (o->next < o->end && !is_at(o, "{{") && !is_at(o, "{%") && !is_at(o, "{#")) {
        all_blank = all_blank && qm_is_space(*o->next);
        put(o, *o->next++);
    }
    put(o, '`');
    if (all_blank) {
        o->length = start;
    }
}

char *qm_outline_template(qm_string source) {
    /* Twice the source's length is enough: the outline adds only the backticks around text, and the
     * closing marks that a truncated template lacks. */
    outliner o = {source.data, source.data + source.length, calloc(source.length + 4, 2), 0};
    if (o.outline == NULL) {
        return NULL;
    }
    while (o.next < o.end) {
        if (skip(&o, "{#")) {
            const char *closer = memmem(o.next, (size_t)(o.end - o.next), "#}", 2);
            o.next = closer ? closer + 2 : o.end;
        } else if (is_at(&o, "{{")) {
            copy_tag(&o, "}}");
        } else if (is_at(&o, "{%")) {
            copy_tag(&o, "%}");
        } else {
            copy_text(&o);
        }
    }
    o.length = qm_plain_text(o.outline, o.length, o.outline); /* Jinja reads CRLF as LF */
    put(&o, '\0');
    return o.outline;
}

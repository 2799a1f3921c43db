/* Strings as Python has them: sequences of code points that never change. A byte that is not UTF-8
 * becomes a lone surrogate, and that byte again at the end. */
#ifndef QM_MODEL_JINJA_TEXT_H
#define QM_MODEL_JINJA_TEXT_H

#include "model/jinja/engine.h"

#include <qmill/gguf.h>

/* A code point, with JINJA_DATA if it came from the caller's data. Comparisons ignore that bit. */
typedef uint32_t jinja_char;
enum { JINJA_DATA = 1 << 30 };

static inline uint32_t jinja_code(jinja_char character) {
    return character & ~(uint32_t)JINJA_DATA;
}

typedef struct jinja_text {
    const jinja_char *chars;
    size_t length;
} jinja_text;

static inline jinja_text jinja_slice(jinja_text text, size_t first, size_t end) {
    return first < end ? (jinja_text){text.chars + first, end - first} : (jinja_text){0};
}

/* Text that is being put together. */
typedef struct jinja_builder {
    jinja *j;
    jinja_char *chars;
    size_t length;
    size_t room;
} jinja_builder;

void qm_jinja_reserve(jinja_builder *b, size_t more);
void qm_jinja_add_char(jinja_builder *b, jinja_char character);
void qm_jinja_add_text(jinja_builder *b, jinja_text text);
void qm_jinja_add_ascii(jinja_builder *b, const char *ascii, jinja_char mark);

static inline jinja_text jinja_built(const jinja_builder *b) {
    return (jinja_text){b->chars, b->length};
}

jinja_text qm_jinja_decode(jinja *j, qm_string utf8, jinja_char mark);
jinja_text qm_jinja_ascii(jinja *j, const char *ascii);

/* Writes up to four bytes, and returns their number. */
size_t qm_jinja_encode_char(jinja_char character, char *bytes);

/* The start of a text in UTF-8, for a message. */
const char *qm_jinja_shown(jinja *j, jinja_text text);

bool qm_jinja_text_is(jinja_text text, const char *ascii);
int qm_jinja_compare_texts(jinja *j, jinja_text a, jinja_text b);
bool qm_jinja_has_at(jinja *j, jinja_text text, size_t at, jinja_text part);

/* The first place of `part` from `from` on, or SIZE_MAX. */
size_t qm_jinja_find(jinja *j, jinja_text text, jinja_text part, size_t from);

bool qm_jinja_is_space(jinja_char character);

enum { JINJA_LEFT = 1, JINJA_RIGHT = 2 };

/* Without `chars`, it strips white space. */
jinja_text qm_jinja_strip(jinja *j, jinja_text text, const jinja_text *chars, int sides);

jinja_char qm_jinja_upper(jinja *j, jinja_char character);
jinja_text qm_jinja_lowered(jinja *j, jinja_text text);

#endif

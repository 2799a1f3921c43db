/* qmill does not run Jinja templates. It searches their outlines, from which the choices that do
 * not change a template's meaning are gone:
 *
 *     {{- "[INST]" + ' ' + message["content"] }}   becomes   {{`[INST] `+message[`content`]}}
 *
 * Strings and text outside tags stand between backticks, unescaped, and joined where `+` joins
 * them. Code has no spaces, and comments are left out. */
#ifndef QM_MODEL_TEXT_OUTLINE_H
#define QM_MODEL_TEXT_OUTLINE_H

#include <qmill/gguf.h>

/* A new NUL-terminated string, or NULL when memory runs out. */
char *qm_outline_template(qm_string source);

#endif

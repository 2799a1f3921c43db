/* The part of Jinja that chat templates use, with the settings, filters and functions that
 * transformers gives it. What it lacks is an error with its line.
 *
 *     lexer.c: text -> tokens;  parse_*.c: tokens -> a tree;  execute.c, evaluate.c: tree -> text
 *
 * A template is a stranger's program, so its steps, depth and memory are bounded. Each character
 * remembers whether it came from the caller's data, so that data cannot pass for markup. */
#ifndef QM_MODEL_JINJA_TEMPLATE_H
#define QM_MODEL_JINJA_TEMPLATE_H

#include <qmill/gguf.h>

#include <jansson.h>

/* Read-only once parsed. */
typedef struct qm_template qm_template;

qm_status qm_check_template_length(size_t length);
qm_status qm_template_parse(qm_string source, qm_template **parsed);
void qm_template_release(qm_template *parsed);

typedef struct qm_rendering {
    char *text;
    bool *is_data; /* for each byte */
    size_t length;
} qm_rendering;

/* The variables are the fields of two objects, and `data` overrides `markup`. Every string in
 * `data` counts as data, except for the usual names of roles. Release the rendering after a failure
 * too. */
qm_status qm_template_render(const qm_template *parsed, json_t *markup, json_t *data,
                             qm_rendering *rendering);
void qm_rendering_release(qm_rendering *rendering);

/* Such a role, though it comes from the caller, does not count as data. */
bool qm_is_usual_role(const json_t *value);

#endif

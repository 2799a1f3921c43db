#include "model/jinja/template.h"

#include "model/jinja/runtime.h"
#include "model/limits.h"

#include <stdlib.h>

/* A rendering's limits grow with the memory that its variables take. Its text may be a few times as
 * long as they are. */
enum {
    PARSE_BYTES = 256 << 20,
    PARSE_DEPTH = 200,
    RENDER_BYTES = 128 << 20,
    RENDER_STEPS = 1 << 26,
    RENDER_DEPTH = 500,
    RENDER_CHARS = 1 << 20,
    BYTES_PER_INPUT_BYTE = 64,
    STEPS_PER_INPUT_BYTE = 256,
};

struct qm_template {
    jinja engine; /* holds the tree */
    qm_string source;
    const jinja_node *body;
};

qm_status qm_check_template_length(size_t length) {
    if (length > QM_MAX_TEMPLATE_BYTES) {
        return QM_FAIL(QM_ERR_DATA, "the chat template has %zu bytes; the limit is %d", length,
                       QM_MAX_TEMPLATE_BYTES);
    }
    return QM_OK;
}

static void parse(jinja *j, void *user) {
    qm_template *parsed = user;
    parsed->body = qm_jinja_parse(j, qm_jinja_lex(j, parsed->source));
}

qm_status qm_template_parse(qm_string source, qm_template **parsed) {
    QM_TRY(qm_check_template_length(source.length));
    qm_template *made = malloc(sizeof *made);
    QM_TRY(made ? QM_OK : qm_out_of_memory());
    *made = (qm_template){
        {.bytes_left = PARSE_BYTES, .steps_left = UINT64_MAX, .depth_left = PARSE_DEPTH}, source};
    const qm_status status = qm_jinja_run(&made->engine, parse, made);
    if (status != QM_OK) {
        qm_template_release(made);
        return status;
    }
    *parsed = made;
    return QM_OK;
}

void qm_template_release(qm_template *parsed) {
    if (parsed != NULL) {
        qm_jinja_release(&parsed->engine);
        free(parsed);
    }
}

typedef struct job {
    const qm_template *parsed;
    json_t *markup;
    json_t *data;
    jinja_text text;
} job;

static jinja_scope *scope_of(jinja *j, json_t *variables, jinja_char mark,
                             const jinja_scope *outer) {
    jinja_scope *scope = qm_jinja_new_scope(j, outer);
    scope->variables = *qm_jinja_from_json(j, variables, mark).list;
    return scope;
}

static void render(jinja *j, void *user) {
    job *work = user;
    const jinja_scope *given =
        scope_of(j, work->data, JINJA_DATA, scope_of(j, work->markup, 0, NULL));
    const uint64_t input_bytes = UINT64_MAX - j->bytes_left;
    j->bytes_left = RENDER_BYTES + BYTES_PER_INPUT_BYTE * input_bytes;
    j->steps_left = RENDER_STEPS + STEPS_PER_INPUT_BYTE * input_bytes;
    j->line = 1;
    work->text = qm_jinja_execute(j, work->parsed->body, qm_jinja_new_scope(j, given));
    if (work->text.length > RENDER_CHARS + 2 * input_bytes) {
        JINJA_ERROR(j, "it writes more text than its limit");
    }
}

static qm_status encode(jinja_text text, qm_rendering *rendering) {
    size_t bytes = 1;
    for (size_t i = 0; i < text.length; i++) {
        bytes += qm_jinja_encode_char(text.chars[i], (char[4]){0});
    }
    rendering->text = calloc(bytes, 1);
    rendering->is_data = calloc(bytes, sizeof(bool));
    QM_TRY(rendering->text && rendering->is_data ? QM_OK : qm_out_of_memory());
    for (size_t i = 0; i < text.length; i++) {
        size_t count = qm_jinja_encode_char(text.chars[i], rendering->text + rendering->length);
        for (; count > 0; count--) {
            rendering->is_data[rendering->length++] = text.chars[i] & JINJA_DATA;
        }
    }
    return QM_OK;
}

qm_status qm_template_render(const qm_template *parsed, json_t *markup, json_t *data,
                             qm_rendering *rendering) {
    jinja j = {.bytes_left = UINT64_MAX, .steps_left = UINT64_MAX, .depth_left = RENDER_DEPTH};
    job work = {parsed, markup, data};
    *rendering = (qm_rendering){0};
    qm_status status = qm_jinja_run(&j, render, &work);
    if (status == QM_OK) {
        status = encode(work.text, rendering);
    }
    qm_jinja_release(&j);
    return status;
}

void qm_rendering_release(qm_rendering *rendering) {
    free(rendering->text);
    free(rendering->is_data);
}

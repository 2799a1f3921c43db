/* A conversation as a template's variables, prepared as transformers prepares it. */
#ifndef QM_MODEL_TEXT_CONVERSATION_H
#define QM_MODEL_TEXT_CONVERSATION_H

#include "model/jinja/template.h"

#include <qmill/text.h>

/* These make a new object, which the caller releases even after a failure. */
qm_status qm_conversation_of_messages(const qm_message *messages, size_t count, json_t **variables);
qm_status qm_conversation_of_json(qm_string text, json_t **variables);

/* Checks the variables, and may change them. Release the rendering after a failure too. */
qm_status qm_conversation_render(const qm_template *parsed, json_t *markup, json_t *variables,
                                 qm_rendering *rendering);

#endif

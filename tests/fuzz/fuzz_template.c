/* A chat template, then perhaps a zero byte and a conversation in JSON: through to the text. */
#include "fuzz.h"
#include "model/text/conversation.h"

#include <stdlib.h>
#include <string.h>

static void render(const qm_template *parsed, qm_string conversation) {
    json_t *markup = json_pack("{ss}", "bos_token", "<s>");
    json_t *variables = NULL;
    qm_rendering rendering = {0};
    if (qm_conversation_of_json(conversation, &variables) == QM_OK &&
        qm_conversation_render(parsed, markup, variables, &rendering) == QM_OK &&
        rendering.length > 0 && (rendering.text == NULL || rendering.is_data == NULL)) {
        abort();
    }
    qm_rendering_release(&rendering);
    json_decref(variables);
    json_decref(markup);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const char hello[] = "[{\"role\": \"user\", \"content\": \"Hi\"}]";
    const char *text = (const char *)data;
    const size_t length = size > 0 ? strnlen(text, size) : 0;
    qm_template *parsed = NULL;
    if (qm_template_parse((qm_string){text, length}, &parsed) == QM_OK) {
        render(parsed, length < size ? (qm_string){text + length + 1, size - length - 1}
                                     : (qm_string){hello, strlen(hello)});
    }
    qm_template_release(parsed);
    return 0;
}

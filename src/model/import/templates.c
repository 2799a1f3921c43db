/* A folder's chat templates: the usual one, and any for conversations with tools. */
#include "base/text.h"
#include "model/entries.h"
#include "model/import/tokenizer_files.h"
#include "model/jinja/template.h"

#include <stdlib.h>
#include <string.h>

typedef struct template_kind {
    const char *name; /* in a list of templates */
    const char *file;
    const char *key;
} template_kind;

static const template_kind kinds[] = {
    {"default", "chat_template.jinja", "chat_template"},
    {"tool_use", "additional_chat_templates/tool_use.jinja", "chat_template.tool_use"},
};

/* Line ends become LF, as they do when transformers reads the file. */
static qm_status write_text(const qm_tokenizer_import *im, const template_kind *kind,
                            qm_string text) {
    QM_TRY(qm_check_template_length(text.length));
    QM_TRY(qm_refuse_utf16(text.data, text.length, kind->file));
    char *plain = malloc(text.length + 1);
    QM_TRY(plain ? QM_OK : qm_out_of_memory());
    qm_entries entries = {.writer = im->writer, .prefix = "tokenizer"};
    qm_put_string(&entries, kind->key,
                  (qm_string){plain, qm_plain_text(text.data, text.length, plain)});
    free(plain);
    return entries.status;
}

static qm_status write_file(const qm_tokenizer_import *im, const template_kind *kind) {
    qm_string contents = {0};
    QM_TRY(qm_file_map(im->folder, kind->file, &contents));
    const qm_status status = write_text(im, kind, contents);
    qm_unmap_file(contents);
    return status;
}

/* In JSON, the templates are one string, or a list of {"name", "template"}. */
static qm_status write_kind(const qm_tokenizer_import *im, const template_kind *kind,
                            const json_t *given) {
    if (qm_file_exists(im->folder, kind->file)) {
        return write_file(im, kind);
    }
    const bool is_usual = kind == &kinds[0];
    const char *text = is_usual ? json_string_value(given) : NULL;
    for (size_t i = 0; i < json_array_size(given); i++) {
        if (qm_json_says(json_array_get(given, i), "name", kind->name)) {
            text = qm_json_text(json_array_get(given, i), "template");
        }
    }
    if (text == NULL && is_usual && given != NULL) {
        qm_warn(im->warnings,
                "chat_template is neither a text nor a list with a default, and is left out");
    }
    return text != NULL && text[0] != '\0' ? write_text(im, kind, (qm_string){text, strlen(text)})
                                           : QM_OK;
}

qm_status qm_import_templates(const qm_tokenizer_import *im) {
    const json_t *given = qm_json_given(im->files[QM_FILE_SETTINGS], "chat_template");
    given = given ? given : qm_json_given(im->files[QM_FILE_TEMPLATE], "chat_template");
    for (size_t i = 0; i < QM_COUNT(kinds); i++) {
        QM_TRY(write_kind(im, &kinds[i], given));
    }
    return QM_OK;
}

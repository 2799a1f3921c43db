/* A model card starts with YAML between two lines of dashes. Only its plain "key: value" lines are
 * read, which is how the hub writes a licence. */
#include "model/import/card.h"

#include "base/text.h"
#include "model/entries.h"
#include "model/import/files.h"
#include "model/metadata.h"

#include <string.h>

#define CARD_FILE "README.md"

static const struct {
    const char *start;
    const char *key;
} fields[] = {
    {"license:", "license"}, {"license_name:", "license.name"}, {"license_link:", "license.link"}};

static bool is_padding(char character) {
    return qm_is_space(character) || character == '"' || character == '\'';
}

static qm_string trimmed(qm_string text) {
    while (text.length > 0 && is_padding(text.data[0])) {
        text = (qm_string){text.data + 1, text.length - 1};
    }
    while (text.length > 0 && is_padding(text.data[text.length - 1])) {
        text.length--;
    }
    return text;
}

static qm_string take_line(qm_string *text) {
    const char *end = text->length > 0 ? memchr(text->data, '\n', text->length) : NULL;
    const qm_string line = {text->data, end ? (size_t)(end + 1 - text->data) : text->length};
    *text = (qm_string){text->data + line.length, text->length - line.length};
    return line;
}

static void read_line(qm_string line, qm_entries *entries) {
    for (size_t i = 0; i < QM_COUNT(fields); i++) {
        const size_t length = strlen(fields[i].start);
        if (line.length > length && memcmp(line.data, fields[i].start, length) == 0) {
            const qm_string value = trimmed((qm_string){line.data + length, line.length - length});
            if (value.length > 0) {
                qm_put_string(entries, fields[i].key, value);
            }
        }
    }
}

qm_status qm_import_card(const char *folder, qm_gguf_writer *writer) {
    qm_string contents = {0};
    QM_TRY(qm_file_exists(folder, CARD_FILE) ? qm_file_map(folder, CARD_FILE, &contents) : QM_OK);
    if (contents.length == 0) {
        return QM_OK;
    }
    qm_entries entries = {.writer = writer, .prefix = "general"};
    const size_t bom = qm_bom_length(contents.data, contents.length);
    qm_string rest = {contents.data + bom, contents.length - bom};
    for (bool is_inside = qm_string_is(trimmed(take_line(&rest)), "---");
         is_inside && rest.length > 0;) {
        const qm_string line = take_line(&rest);
        is_inside = !qm_string_is(trimmed(line), "---");
        read_line(line, &entries);
    }
    qm_unmap_file(contents);
    return entries.status;
}

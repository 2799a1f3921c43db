/* Looking up a description by name. */
#include "base/common.h"
#include "model/arch/arch.h"

#include <stdio.h>
#include <string.h>

typedef struct name_list {
    char text[QM_ERROR_BYTES];
} name_list;

static void add_name(name_list *list, const char *name) {
    const size_t length = strlen(list->text);
    snprintf(list->text + length, sizeof list->text - length, "%s%s", length ? ", " : "", name);
}

qm_status qm_find_architecture(qm_string name, const qm_architecture **architecture) {
    name_list known = {""};
    for (const qm_architecture *const *each = qm_architectures; *each != NULL; each++) {
        if (qm_string_is(name, (*each)->name)) {
            *architecture = *each;
            return QM_OK;
        }
        add_name(&known, (*each)->name);
    }
    return QM_FAIL(QM_ERR_UNSUPPORTED,
                   "the architecture '%.*s' is not supported. llama.cpp can run it on qmill's "
                   "kernels: qmill exec -- llama-cli -m MODEL. qmill itself runs %s",
                   qm_string_shown(name), name.data, known.text);
}

qm_status qm_find_model_type(const char *name, const qm_architecture **architecture,
                             const qm_model_type **type) {
    name_list known = {""};
    for (const qm_architecture *const *each = qm_architectures; *each != NULL; each++) {
        const qm_model_type *const *types = (*each)->model_types;
        for (size_t i = 0; i < QM_MAX_MODEL_TYPES && types[i] != NULL; i++) {
            const char *multimodal = types[i]->multimodal_name;
            if (strcmp(name, types[i]->name) == 0 ||
                (multimodal && strcmp(name, multimodal) == 0)) {
                *architecture = *each;
                *type = types[i];
                return QM_OK;
            }
            add_name(&known, types[i]->name);
        }
    }
    return QM_FAIL(QM_ERR_UNSUPPORTED,
                   "config.json: qmill cannot import model_type '%.80s', only %s", name,
                   known.text);
}

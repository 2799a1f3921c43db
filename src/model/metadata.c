#include "model/metadata.h"

#include "base/common.h"

#include <string.h>

static qm_status find_scalar(const qm_gguf *file, const char *key, qm_presence presence,
                             const qm_gguf_entry **entry) {
    *entry = qm_gguf_find_entry(file, key);
    if (*entry == NULL && presence == QM_REQUIRED) {
        return QM_FAIL(QM_ERR_DATA, "the model has no metadata '%s'", key);
    }
    if (*entry != NULL && (*entry)->is_array) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "metadata '%s' is an array; qmill needs one value", key);
    }
    return QM_OK;
}

qm_status qm_metadata_int(const qm_gguf *file, const char *key, qm_presence presence,
                          int64_t *value) {
    const qm_gguf_entry *entry = NULL;
    QM_TRY(find_scalar(file, key, presence, &entry));
    return entry ? qm_gguf_entry_int(entry, 0, value) : QM_OK;
}

qm_status qm_metadata_float(const qm_gguf *file, const char *key, qm_presence presence,
                            double *value) {
    const qm_gguf_entry *entry = NULL;
    QM_TRY(find_scalar(file, key, presence, &entry));
    return entry ? qm_gguf_entry_float(entry, 0, value) : QM_OK;
}

qm_status qm_metadata_string(const qm_gguf *file, const char *key, qm_presence presence,
                             qm_string *value) {
    const qm_gguf_entry *entry = NULL;
    QM_TRY(find_scalar(file, key, presence, &entry));
    return entry ? qm_gguf_entry_string(entry, 0, value) : QM_OK;
}

bool qm_strings_equal(qm_string a, qm_string b) {
    return a.length == b.length && (a.length == 0 || memcmp(a.data, b.data, a.length) == 0);
}

bool qm_string_is(qm_string string, const char *text) {
    return qm_strings_equal(string, (qm_string){text, strlen(text)});
}

int qm_string_shown(qm_string string) {
    return (int)qm_min(string.length, 80);
}

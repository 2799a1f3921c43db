#include "model/entries.h"

#include <stdio.h>
#include <string.h>

static void put(qm_entries *entries, const char *key, qm_gguf_entry entry) {
    if (entries->status == QM_OK) {
        char full_key[128];
        snprintf(full_key, sizeof full_key, "%s.%s", entries->prefix ? entries->prefix : "", key);
        entry.key = entries->prefix ? full_key : key;
        entries->status = qm_gguf_writer_set(entries->writer, &entry);
    }
}

void qm_put_value(qm_entries *entries, const char *key, qm_gguf_type type, const void *value) {
    put(entries, key, (qm_gguf_entry){.type = type, .count = 1, .values = value});
}

void qm_put_u32(qm_entries *entries, const char *key, uint32_t value) {
    qm_put_value(entries, key, QM_GGUF_U32, &value);
}

void qm_put_f32(qm_entries *entries, const char *key, double value) {
    const float narrow = (float)value;
    qm_put_value(entries, key, QM_GGUF_F32, &narrow);
}

void qm_put_bool(qm_entries *entries, const char *key, bool value) {
    const uint8_t byte = value;
    qm_put_value(entries, key, QM_GGUF_BOOL, &byte);
}

void qm_put_string(qm_entries *entries, const char *key, qm_string value) {
    qm_put_value(entries, key, QM_GGUF_STRING, &value);
}

void qm_put_text(qm_entries *entries, const char *key, const char *value) {
    qm_put_string(entries, key, (qm_string){value, strlen(value)});
}

void qm_put_array(qm_entries *entries, const char *key, qm_gguf_type type, const void *values,
                  size_t count) {
    put(entries, key,
        (qm_gguf_entry){.type = type, .is_array = true, .count = count, .values = values});
}

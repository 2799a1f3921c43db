/* Collects the header in memory, writes it when the first data comes, then appends the tensors. */
#include "base/common.h"
#include "base/output_file.h"
#include "gguf/container.h"
#include "gguf/name_index.h"

#include <stdlib.h>
#include <string.h>

enum { VERSION = 3, GGML_MAX_NAME_BYTES = 63 };

/* An entry's key, and all of the entry as the file will hold it. */
typedef struct stored_entry {
    char *key;
    uint8_t *encoding;
    size_t bytes;
} stored_entry;

struct qm_gguf_writer {
    qm_output_file *output;
    uint64_t position;
    size_t alignment;
    stored_entry *entries;
    size_t entry_count;
    uint16_t by_key[QM_GGUF_MAX_ENTRIES]; /* the entries' indices, in the order of their keys */
    qm_gguf_tensor *tensors;              /* owns the names */
    size_t tensor_count;
    bool header_written;
    size_t current; /* the tensor that is being written */
    size_t filled;  /* how much of it has come */
};

qm_status qm_gguf_writer_open(const char *path, qm_gguf_writer **writer) {
    if (path == NULL || writer == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "qm_gguf_writer_open: an argument is null");
    }
    *writer = calloc(1, sizeof **writer);
    if (*writer == NULL) {
        return qm_out_of_memory();
    }
    (*writer)->alignment = QM_GGUF_DEFAULT_ALIGNMENT;
    const qm_status status = qm_output_file_open(path, &(*writer)->output);
    if (status != QM_OK) {
        free(*writer);
        *writer = NULL;
    }
    return status;
}

void qm_gguf_writer_close(qm_gguf_writer *writer) {
    if (writer == NULL) {
        return;
    }
    qm_output_file_close(writer->output);
    for (size_t i = 0; i < writer->entry_count; i++) {
        free(writer->entries[i].key);
        free(writer->entries[i].encoding);
    }
    for (size_t i = 0; i < writer->tensor_count; i++) {
        free((void *)writer->tensors[i].name);
    }
    free(writer->entries);
    free(writer->tensors);
    free(writer);
}

/* Checks what entries and tensors have in common. */
static qm_status check_name(const qm_gguf_writer *writer, const char *name, size_t limit) {
    if (writer == NULL || name == NULL || name[0] == '\0') {
        return QM_FAIL(QM_ERR_ARGUMENT, "an entry or a tensor needs a writer and a name");
    }
    if (writer->header_written) {
        return QM_FAIL(QM_ERR_ARGUMENT, "'%s' comes too late: tensor data has begun", name);
    }
    if (strlen(name) > limit) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the name '%.64s...' is over %zu bytes long", name, limit);
    }
    return QM_OK;
}

/* While `encoding` is NULL, this only counts the bytes. */
static void append(stored_entry *stored, const void *data, size_t bytes) {
    if (stored->encoding != NULL && bytes > 0) {
        memcpy(stored->encoding + stored->bytes, data, bytes);
    }
    stored->bytes += bytes;
}

static void append_string(stored_entry *stored, qm_string string) {
    append(stored, &(uint64_t){string.length}, sizeof(uint64_t));
    append(stored, string.data, string.length);
}

static void encode_entry(const qm_gguf_entry *entry, stored_entry *stored) {
    stored->bytes = 0;
    append_string(stored, (qm_string){entry->key, strlen(entry->key)});
    append(stored, &(uint32_t){entry->is_array ? QM_GGUF_ARRAY : entry->type}, sizeof(uint32_t));
    if (entry->is_array) {
        append(stored, &(uint32_t){entry->type}, sizeof(uint32_t));
        append(stored, &(uint64_t){entry->count}, sizeof(uint64_t));
    }
    if (entry->type != QM_GGUF_STRING) {
        append(stored, entry->values, entry->count * qm_gguf_number_bytes(entry->type));
        return;
    }
    for (size_t i = 0; i < entry->count; i++) {
        append_string(stored, ((const qm_string *)entry->values)[i]);
    }
}

/* The first place in `by_key` whose key is not before this one. */
static size_t find_place(const qm_gguf_writer *writer, const char *key) {
    size_t first = 0;
    for (size_t end = writer->entry_count; first < end;) {
        const size_t middle = first + (end - first) / 2;
        if (strcmp(writer->entries[writer->by_key[middle]].key, key) < 0) {
            first = middle + 1;
        } else {
            end = middle;
        }
    }
    return first;
}

static qm_status store_entry(qm_gguf_writer *writer, const qm_gguf_entry *entry) {
    const size_t place = find_place(writer, entry->key);
    const size_t later = writer->entry_count - place;
    uint16_t *sorted = &writer->by_key[place];
    const bool replaces = later > 0 && strcmp(writer->entries[*sorted].key, entry->key) == 0;
    const size_t slot = replaces ? *sorted : writer->entry_count;
    if (slot == QM_GGUF_MAX_ENTRIES) {
        return QM_FAIL(QM_ERR_LIMIT, "a file holds at most %d entries", QM_GGUF_MAX_ENTRIES);
    }
    stored_entry *entries = realloc(writer->entries, (writer->entry_count + 1) * sizeof *entries);
    if (entries == NULL) {
        return qm_out_of_memory();
    }
    writer->entries = entries;

    stored_entry stored = {.key = strdup(entry->key)};
    encode_entry(entry, &stored);
    stored.encoding = malloc(stored.bytes);
    if (stored.key == NULL || stored.encoding == NULL) {
        free(stored.key);
        free(stored.encoding);
        return qm_out_of_memory();
    }
    encode_entry(entry, &stored);
    if (replaces) {
        free(entries[slot].key);
        free(entries[slot].encoding);
    } else {
        memmove(sorted + 1, sorted, later * sizeof *sorted);
        *sorted = (uint16_t)slot;
        writer->entry_count++;
    }
    entries[slot] = stored;
    return QM_OK;
}

qm_status qm_gguf_writer_set(qm_gguf_writer *writer, const qm_gguf_entry *entry) {
    QM_TRY(check_name(writer, entry != NULL ? entry->key : NULL, QM_GGUF_MAX_KEY_BYTES));
    if (entry->type != QM_GGUF_STRING && qm_gguf_number_bytes(entry->type) == 0) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s has the unknown value type %d", entry->key,
                       (int)entry->type);
    }
    if ((!entry->is_array && entry->count != 1) || (entry->count > 0 && entry->values == NULL) ||
        entry->count > PTRDIFF_MAX / sizeof(qm_string)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s needs one value, or an array of them", entry->key);
    }
    if (strcmp(entry->key, QM_GGUF_ALIGNMENT_KEY) != 0) {
        return store_entry(writer, entry);
    }
    /* ggml reads the alignment only as a u32. */
    size_t alignment = 0;
    QM_TRY(qm_gguf_alignment(entry, &alignment));
    const uint32_t narrow = (uint32_t)alignment;
    QM_TRY(store_entry(writer, &(qm_gguf_entry){entry->key, QM_GGUF_U32, false, 1, &narrow}));
    writer->alignment = alignment;
    return QM_OK;
}

qm_status qm_gguf_writer_add_tensor(qm_gguf_writer *writer, const qm_gguf_tensor *tensor) {
    QM_TRY(check_name(writer, tensor != NULL ? tensor->name : NULL, GGML_MAX_NAME_BYTES));
    if (tensor->dims > QM_MAX_DIMS) {
        return QM_FAIL(QM_ERR_ARGUMENT, "tensor '%s' has over %d dimensions", tensor->name,
                       QM_MAX_DIMS);
    }
    if (writer->tensor_count == QM_GGUF_MAX_TENSORS) {
        return QM_FAIL(QM_ERR_LIMIT, "a file holds at most %d tensors", QM_GGUF_MAX_TENSORS);
    }
    qm_gguf_tensor copy = *tensor;
    for (size_t i = copy.dims; i < QM_MAX_DIMS; i++) {
        copy.shape[i] = 1;
    }
    QM_TRY(qm_gguf_tensor_bytes(&copy, copy.type, &copy.bytes));

    qm_gguf_tensor *tensors =
        realloc(writer->tensors, (writer->tensor_count + 1) * sizeof *tensors);
    if (tensors == NULL) {
        return qm_out_of_memory();
    }
    writer->tensors = tensors;
    copy.name = strdup(tensor->name);
    if (copy.name == NULL) {
        return qm_out_of_memory();
    }
    tensors[writer->tensor_count++] = copy;
    return QM_OK;
}

static qm_status put(qm_gguf_writer *writer, const void *data, size_t bytes) {
    writer->position += bytes;
    return qm_output_file_write(writer->output, data, bytes);
}

static qm_status put_u32(qm_gguf_writer *writer, uint32_t value) {
    return put(writer, &value, sizeof value);
}

static qm_status put_u64(qm_gguf_writer *writer, uint64_t value) {
    return put(writer, &value, sizeof value);
}

static qm_status put_padding(qm_gguf_writer *writer) {
    static const uint8_t zeros[256];
    while (writer->position % writer->alignment != 0) {
        const size_t missing = writer->alignment - (size_t)(writer->position % writer->alignment);
        QM_TRY(put(writer, zeros, qm_min(missing, sizeof zeros)));
    }
    return QM_OK;
}

static qm_status put_tensor_entry(qm_gguf_writer *writer, const qm_gguf_tensor *tensor,
                                  uint64_t offset) {
    QM_TRY(put_u64(writer, strlen(tensor->name)));
    QM_TRY(put(writer, tensor->name, strlen(tensor->name)));
    QM_TRY(put_u32(writer, tensor->dims));
    QM_TRY(put(writer, tensor->shape, tensor->dims * sizeof *tensor->shape));
    QM_TRY(put_u32(writer, tensor->type));
    return put_u64(writer, offset);
}

static qm_status put_header(qm_gguf_writer *writer) {
    qm_name_index names = {0};
    const qm_status unique = qm_name_index_build(&names, writer->tensors, writer->tensor_count,
                                                 sizeof *writer->tensors, "tensor");
    qm_name_index_free(&names);
    QM_TRY(unique);

    QM_TRY(put(writer, QM_GGUF_MAGIC, strlen(QM_GGUF_MAGIC)));
    QM_TRY(put_u32(writer, VERSION));
    QM_TRY(put_u64(writer, writer->tensor_count));
    QM_TRY(put_u64(writer, writer->entry_count));
    for (size_t i = 0; i < writer->entry_count; i++) {
        QM_TRY(put(writer, writer->entries[i].encoding, writer->entries[i].bytes));
    }
    uint64_t offset = 0;
    for (size_t i = 0; i < writer->tensor_count; i++) {
        QM_TRY(put_tensor_entry(writer, &writer->tensors[i], offset));
        offset += qm_round_up(writer->tensors[i].bytes, writer->alignment);
    }
    return put_padding(writer);
}

qm_status qm_gguf_writer_write(qm_gguf_writer *writer, const void *data, size_t bytes) {
    if (writer == NULL || (data == NULL && bytes > 0)) {
        return QM_FAIL(QM_ERR_ARGUMENT, "the writer or its data is null");
    }
    if (!writer->header_written) {
        QM_TRY(put_header(writer));
        writer->header_written = true;
    }
    size_t done = 0;
    for (; writer->current < writer->tensor_count; writer->current++) {
        const size_t missing = writer->tensors[writer->current].bytes - writer->filled;
        const size_t piece = qm_min(bytes - done, missing);
        if (piece > 0) {
            QM_TRY(put(writer, (const uint8_t *)data + done, piece));
        }
        done += piece;
        if (piece < missing) {
            writer->filled += piece;
            return QM_OK;
        }
        QM_TRY(put_padding(writer));
        writer->filled = 0;
    }
    if (done < bytes) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%zu more bytes came than the tensors hold", bytes - done);
    }
    return QM_OK;
}

qm_status qm_gguf_writer_finish(qm_gguf_writer *writer) {
    QM_TRY(qm_gguf_writer_write(writer, NULL, 0));
    QM_TRY(put(writer, NULL, 0)); /* an earlier failure to write is the better explanation */
    if (writer->current < writer->tensor_count) {
        const qm_gguf_tensor *tensor = &writer->tensors[writer->current];
        return QM_FAIL(QM_ERR_ARGUMENT, "tensor '%s' got only %zu of its %zu bytes", tensor->name,
                       writer->filled, tensor->bytes);
    }
    return qm_output_file_finish(writer->output);
}

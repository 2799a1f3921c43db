/* Reads the header of one file. Every count is checked against a limit and against the bytes that
 * remain before anything is allocated for it. */
#include "base/common.h"
#include "gguf/reader.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The fewest bytes that a string, an entry and a tensor can take in a file. */
enum { STRING_BYTES = 8, ENTRY_BYTES = STRING_BYTES + 5, TENSOR_BYTES = STRING_BYTES + 16 };

/* About what an entry or a tensor takes in memory beside its name: its struct, and its index. */
enum { NAME_OVERHEAD = 128 };

typedef struct cursor {
    const char *next;
    size_t left;
    size_t strings;       /* string values so far */
    size_t *header_bytes; /* the file's */
} cursor;

static qm_status expect(const cursor *in, uint64_t count, size_t item_bytes) {
    if (count > in->left / item_bytes) {
        return QM_FAIL(QM_ERR_DATA, "the file is truncated or corrupt: it ends inside its header");
    }
    return QM_OK;
}

/* Counts bytes that will be resident: of the mapping, or allocated. */
static qm_status spend(const cursor *in, uint64_t bytes) {
    if (bytes > QM_GGUF_MAX_HEADER_BYTES - *in->header_bytes) {
        return QM_FAIL(QM_ERR_DATA, "the header is too large: the limit is %d MiB of memory",
                       QM_GGUF_MAX_HEADER_BYTES >> 20);
    }
    *in->header_bytes += (size_t)bytes;
    return QM_OK;
}

static qm_status take(cursor *in, uint64_t count, size_t item_bytes, const void **items) {
    QM_TRY(expect(in, count, item_bytes));
    QM_TRY(spend(in, count * item_bytes));
    *items = in->next;
    in->next += count * item_bytes;
    in->left -= (size_t)count * item_bytes;
    return QM_OK;
}

static qm_status read_number(cursor *in, void *number, size_t bytes) {
    const void *stored = NULL;
    QM_TRY(take(in, 1, bytes, &stored));
    memcpy(number, stored, bytes);
    return QM_OK;
}

/* Adds `count` to the `earlier` things of its kind. */
static qm_status check_limit(uint64_t count, size_t earlier, size_t limit, const char *things) {
    if (count > limit - earlier) {
        return QM_FAIL(QM_ERR_DATA, "the file claims %" PRIu64 " %s%s; the limit is %zu", count,
                       earlier > 0 ? "more " : "", things, limit);
    }
    return QM_OK;
}

/* string = u64 length, bytes */
static qm_status read_string(cursor *in, qm_string *string) {
    uint64_t length = 0;
    const void *data = NULL;
    QM_TRY(read_number(in, &length, sizeof length));
    QM_TRY(take(in, length, 1, &data));
    *string = (qm_string){data, (size_t)length};
    return QM_OK;
}

/* Reads a string into a terminated copy. */
static qm_status read_name(cursor *in, const char *noun, size_t limit, const char **name) {
    qm_string string;
    QM_TRY(read_string(in, &string));
    if (string.length > limit) {
        return QM_FAIL(QM_ERR_DATA, "a %s has %zu bytes; the limit is %zu", noun, string.length,
                       limit);
    }
    if (memchr(string.data, '\0', string.length) != NULL) {
        return QM_FAIL(QM_ERR_DATA, "a %s holds a zero byte", noun);
    }
    QM_TRY(spend(in, string.length + NAME_OVERHEAD));
    *name = strndup(string.data, string.length);
    return *name != NULL ? QM_OK : qm_out_of_memory();
}

static qm_status read_strings(cursor *in, uint64_t count, qm_gguf_entry *entry) {
    QM_TRY(check_limit(count, in->strings, QM_GGUF_MAX_STRINGS, "strings"));
    QM_TRY(expect(in, count, STRING_BYTES));
    QM_TRY(spend(in, count * sizeof(qm_string)));
    in->strings += (size_t)count;
    qm_string *strings = calloc(qm_max((size_t)count, 1), sizeof *strings);
    if (strings == NULL) {
        return qm_out_of_memory();
    }
    entry->values = strings;
    for (size_t i = 0; i < count; i++) {
        QM_TRY(read_string(in, &strings[i]));
    }
    return QM_OK;
}

/* entry = string key, (u32 type, value | u32 ARRAY, u32 type, u64 count, value...) */
static qm_status read_entry(cursor *in, qm_gguf_entry *entry) {
    uint32_t type = 0;
    uint64_t count = 1;
    QM_TRY(read_name(in, "key", QM_GGUF_MAX_KEY_BYTES, &entry->key));
    QM_TRY(read_number(in, &type, sizeof type));
    if (type == QM_GGUF_ARRAY) {
        entry->is_array = true;
        QM_TRY(read_number(in, &type, sizeof type));
        QM_TRY(read_number(in, &count, sizeof count));
    }
    if (type == QM_GGUF_ARRAY) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "%s is an array of arrays", entry->key);
    }
    if (type != QM_GGUF_STRING && qm_gguf_number_bytes(type) == 0) {
        return QM_FAIL(QM_ERR_DATA, "%s has the unknown value type %" PRIu32, entry->key, type);
    }
    entry->type = (qm_gguf_type)type;
    entry->count = (size_t)count;
    if (type == QM_GGUF_STRING) {
        return read_strings(in, count, entry);
    }
    return take(in, count, qm_gguf_number_bytes(type), &entry->values);
}

static qm_status read_metadata(cursor *in, uint64_t count, qm_gguf_metadata *metadata) {
    QM_TRY(check_limit(count, 0, QM_GGUF_MAX_ENTRIES, "metadata entries"));
    QM_TRY(expect(in, count, ENTRY_BYTES));
    metadata->entries = calloc(qm_max((size_t)count, 1), sizeof *metadata->entries);
    if (metadata->entries == NULL) {
        return qm_out_of_memory();
    }
    while (metadata->count < count) {
        QM_TRY(read_entry(in, &metadata->entries[metadata->count++]));
    }
    return qm_name_index_build(&metadata->index, metadata->entries, metadata->count,
                               sizeof *metadata->entries, "key");
}

void qm_gguf_metadata_free(qm_gguf_metadata *metadata) {
    for (size_t i = 0; i < metadata->count; i++) {
        free((void *)metadata->entries[i].key);
        if (metadata->entries[i].type == QM_GGUF_STRING) {
            free((void *)metadata->entries[i].values);
        }
    }
    free(metadata->entries);
    qm_name_index_free(&metadata->index);
}

/* tensor = string name, u32 dims, u64 extent..., u32 type, u64 offset */
static qm_status read_tensor(cursor *in, qm_gguf_tensor *tensor, uint64_t *offset) {
    *tensor = (qm_gguf_tensor){.shape = {1, 1, 1, 1}};
    QM_TRY(read_name(in, "tensor name", QM_GGUF_MAX_NAME_BYTES, &tensor->name));
    QM_TRY(read_number(in, &tensor->dims, sizeof tensor->dims));
    if (tensor->dims > QM_MAX_DIMS) {
        return QM_FAIL(QM_ERR_DATA, "tensor '%s' has %" PRIu32 " dimensions; the limit is %d",
                       tensor->name, tensor->dims, QM_MAX_DIMS);
    }
    for (size_t i = 0; i < tensor->dims; i++) {
        QM_TRY(read_number(in, &tensor->shape[i], sizeof tensor->shape[i]));
    }
    QM_TRY(read_number(in, &tensor->type, sizeof tensor->type));
    QM_TRY(read_number(in, offset, sizeof *offset));

    /* Whatever the type, the size of the dequantized values must not overflow. */
    size_t f32_bytes = 0;
    return qm_gguf_tensor_bytes(tensor, QM_TYPE_F32, &f32_bytes) == QM_OK ? QM_OK : QM_ERR_DATA;
}

/* Points the shard's tensors into its data section, which begins after `header_bytes` and padding.
 */
static qm_status place_tensors(const qm_gguf_shard *shard, size_t header_bytes,
                               const uint64_t *offsets, qm_gguf_tensor *tensors) {
    const size_t data_start =
        qm_min(qm_round_up(header_bytes, shard->alignment), shard->contents.length);
    const size_t data_bytes = shard->contents.length - data_start;
    for (size_t i = 0; i < shard->tensor_count; i++) {
        const bool in_order = i == 0 ? offsets[i] == 0 : offsets[i] >= offsets[i - 1];
        if (!in_order || offsets[i] % shard->alignment != 0) {
            return QM_FAIL(QM_ERR_DATA, "tensor '%s' is at offset %" PRIu64 ", which is %s",
                           tensors[i].name, offsets[i], in_order ? "misaligned" : "out of order");
        }
        if (offsets[i] > data_bytes) {
            return QM_FAIL(QM_ERR_DATA, "the file is truncated: it ends before tensor '%s'",
                           tensors[i].name);
        }
        const uint64_t end = i + 1 < shard->tensor_count ? offsets[i + 1] : data_bytes;
        tensors[i].data = shard->contents.data + data_start + offsets[i];
        tensors[i].bytes = (size_t)(end - offsets[i]);
    }
    return QM_OK;
}

static qm_status read_tensors(cursor *in, qm_gguf *file, const qm_gguf_shard *shard) {
    const size_t total = file->tensor_count + shard->tensor_count;
    qm_gguf_tensor *tensors = realloc(file->tensors, qm_max(total, 1) * sizeof *tensors);
    if (tensors == NULL) {
        return qm_out_of_memory();
    }
    file->tensors = tensors;
    uint64_t *offsets = calloc(qm_max(shard->tensor_count, 1), sizeof *offsets);
    qm_status status = offsets != NULL ? QM_OK : qm_out_of_memory();
    for (size_t i = 0; status == QM_OK && i < shard->tensor_count; i++) {
        status = read_tensor(in, &tensors[file->tensor_count++], &offsets[i]);
    }
    if (status == QM_OK) {
        status = place_tensors(shard, shard->contents.length - in->left, offsets,
                               tensors + shard->first_tensor);
    }
    free(offsets);
    return status;
}

/* A file that ends within the magic passes, and is then found to be truncated. */
static qm_status check_magic(qm_string contents) {
    if (memcmp(contents.data, QM_GGUF_MAGIC, qm_min(contents.length, strlen(QM_GGUF_MAGIC))) == 0) {
        return QM_OK;
    }
    /* A safetensors file begins with a 64-bit length, then JSON. */
    if (contents.length > 8 && memcmp(contents.data + 4, "\0\0\0\0{", 5) == 0) {
        return QM_FAIL(
            QM_ERR_DATA,
            "this is a safetensors file, not a GGUF; convert its folder with 'qmill quantize'");
    }
    return QM_FAIL(QM_ERR_DATA, "this is not a GGUF file");
}

static qm_status check_version(uint32_t version) {
    if (version == 2 || version == 3) {
        return QM_OK;
    }
    if (version == 1) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "GGUF version 1 is obsolete; convert the model again");
    }
    if (version != 0 && __builtin_bswap32(version) <= 3) {
        return QM_FAIL(QM_ERR_UNSUPPORTED,
                       "this GGUF is big-endian; qmill reads little-endian files");
    }
    return QM_FAIL(QM_ERR_UNSUPPORTED, "GGUF version %" PRIu32 " is unknown; qmill reads 2 and 3",
                   version);
}

/* header = magic, u32 version, u64 tensor count, u64 entry count, entry..., tensor... */
qm_status qm_gguf_parse(qm_gguf *file, qm_gguf_shard *shard, qm_gguf_metadata *metadata) {
    cursor in = {.next = shard->contents.data,
                 .left = shard->contents.length,
                 .header_bytes = &file->header_bytes};
    const void *magic = NULL;
    uint64_t tensor_count = 0;
    uint64_t entry_count = 0;
    QM_TRY(check_magic(shard->contents));
    QM_TRY(take(&in, strlen(QM_GGUF_MAGIC), 1, &magic));
    QM_TRY(read_number(&in, &shard->version, sizeof shard->version));
    QM_TRY(check_version(shard->version));
    QM_TRY(read_number(&in, &tensor_count, sizeof tensor_count));
    QM_TRY(read_number(&in, &entry_count, sizeof entry_count));
    QM_TRY(check_limit(tensor_count, file->tensor_count, QM_GGUF_MAX_TENSORS, "tensors"));

    QM_TRY(read_metadata(&in, entry_count, metadata));
    QM_TRY(qm_gguf_alignment(qm_name_index_find(&metadata->index, QM_GGUF_ALIGNMENT_KEY),
                             &shard->alignment));

    QM_TRY(expect(&in, tensor_count, TENSOR_BYTES));
    shard->first_tensor = file->tensor_count;
    shard->tensor_count = (size_t)tensor_count;
    return read_tensors(&in, file, shard);
}

/* A safetensors file is a u64 length, that many bytes of JSON, and the data. The JSON maps each
 * name to {"dtype", "shape", "data_offsets": [begin, end]}, with offsets from the start of the
 * data. */
#include "model/import/safetensors.h"

#include "base/common.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SINGLE_FILE "model.safetensors"
#define INDEX_FILE "model.safetensors.index.json"
#define MAX_EXACT ((uint64_t)1 << 53) /* up to here, a JSON real holds every whole number */

enum { MAX_SHARDS = 4096 };

/* The types of other tensors than weights need only their sizes. */
static const struct {
    const char *name;
    size_t bytes;
    bool is_float;
    qm_type type;
} dtypes[] = {
    {"F32", 4, true, QM_TYPE_F32},
    {"F16", 2, true, QM_TYPE_F16},
    {"BF16", 2, true, QM_TYPE_BF16},
    {"U8", 1},
    {"BOOL", 1},
    {"I32", 4},
    {"I64", 8},
};

/* Sets the tensor's type, and sets its bytes to the size of one element. */
static qm_status read_type(const json_t *entry, qm_checkpoint_tensor *stored) {
    for (size_t i = 0; i < QM_COUNT(dtypes); i++) {
        if (strcasecmp(qm_json_text(entry, "dtype"), dtypes[i].name) == 0) {
            stored->dtype = dtypes[i].name;
            stored->is_float = dtypes[i].is_float;
            stored->tensor.type = dtypes[i].type;
            stored->tensor.bytes = dtypes[i].bytes;
            return QM_OK;
        }
    }
    return QM_FAIL(QM_ERR_UNSUPPORTED,
                   "tensor '%s' has type '%s'; qmill imports unquantized F32, F16 and BF16 weights",
                   stored->tensor.name, qm_json_text(entry, "dtype"));
}

/* Sides past the fourth, as a vision tower has, are folded into it. */
static bool read_shape(const json_t *shape, qm_gguf_tensor *tensor) {
    const size_t sides = json_array_size(shape);
    tensor->dims = (uint32_t)qm_min(sides, QM_MAX_DIMS);
    for (size_t i = 0; i < sides; i++) {
        uint64_t *side = &tensor->shape[qm_min(i, QM_MAX_DIMS - 1)];
        uint64_t extent = 0;
        if (!qm_json_whole(json_array_get(shape, sides - 1 - i), MAX_EXACT, &extent) ||
            __builtin_mul_overflow(*side, extent, side) ||
            __builtin_mul_overflow(tensor->bytes, extent, &tensor->bytes)) {
            return false;
        }
    }
    return json_is_array(shape);
}

static qm_status read_tensor(const json_t *entry, qm_string data, const char *file,
                             qm_checkpoint_tensor *stored) {
    qm_gguf_tensor *tensor = &stored->tensor;
    QM_TRY(read_type(entry, stored));
    const json_t *offsets = json_object_get(entry, "data_offsets");
    uint64_t begin = 0;
    uint64_t end = 0;
    if (!read_shape(json_object_get(entry, "shape"), tensor) ||
        !qm_json_whole(json_array_get(offsets, 0), MAX_EXACT, &begin) ||
        !qm_json_whole(json_array_get(offsets, 1), MAX_EXACT, &end) || end < begin ||
        end - begin != tensor->bytes) {
        return QM_FAIL(QM_ERR_DATA, "%s is corrupt: the shape and offsets of '%s' do not agree",
                       file, tensor->name);
    }
    if (end > data.length) {
        return QM_FAIL(QM_ERR_DATA, "%s is truncated: it ends before tensor '%s' does", file,
                       tensor->name);
    }
    tensor->data = data.data + begin;
    return QM_OK;
}

static qm_status map_shard(qm_shard *shard, const char *folder, const char *file) {
    QM_TRY(qm_file_map(folder, file, &shard->contents));
    const qm_string contents = shard->contents;
    uint64_t length = 0;
    if (contents.length <= sizeof length || contents.data[sizeof length] != '{') {
        return QM_FAIL(QM_ERR_DATA, "%s is truncated, or is not a safetensors file", file);
    }
    memcpy(&length, contents.data, sizeof length);
    if (length > contents.length - sizeof length) {
        return QM_FAIL(QM_ERR_DATA, "%s is truncated: it ends within its header", file);
    }
    const size_t data_start = sizeof length + length;
    shard->header_text = (qm_string){contents.data + sizeof length, length};
    shard->data = (qm_string){contents.data + data_start, contents.length - data_start};
    return QM_OK;
}

static qm_status add_tensors(qm_checkpoint *checkpoint, qm_shard *shard, const char *file) {
    QM_TRY(qm_json_parse(shard->header_text, file, &shard->header));
    json_object_del(shard->header, "__metadata__");
    const size_t room = checkpoint->count + json_object_size(shard->header) + 1;
    qm_checkpoint_tensor *tensors = reallocarray(checkpoint->tensors, room, sizeof *tensors);
    if (tensors == NULL) {
        return qm_out_of_memory();
    }
    checkpoint->tensors = tensors;
    size_t unclaimed = shard->data.length;
    const char *name = NULL;
    json_t *entry = NULL;
    json_object_foreach(shard->header, name, entry) {
        qm_checkpoint_tensor stored = {{.name = name, .shape = {1, 1, 1, 1}}};
        QM_TRY(read_tensor(entry, shard->data, file, &stored));
        /* If tensors could share their data, a small file could import to a huge one. */
        if (__builtin_sub_overflow(unclaimed, stored.tensor.bytes, &unclaimed)) {
            return QM_FAIL(QM_ERR_DATA, "%s is corrupt: its tensors overlap", file);
        }
        tensors[checkpoint->count++] = stored;
    }
    return QM_OK;
}

/* One size limit covers all the shards' headers together, so all are measured before any is
 * parsed. */
static qm_status add_shards(qm_checkpoint *checkpoint, const char *folder, json_t *files) {
    checkpoint->shards = calloc(json_object_size(files), sizeof *checkpoint->shards);
    if (checkpoint->shards == NULL) {
        return qm_out_of_memory();
    }
    qm_json_size total = {0};
    const char *file = NULL;
    json_t *value = NULL;
    json_object_foreach(files, file, value) {
        qm_shard *shard = &checkpoint->shards[checkpoint->shard_count++];
        QM_TRY(map_shard(shard, folder, file));
        QM_TRY(qm_json_measure(shard->header_text, file, qm_json_lists, &total));
    }
    qm_shard *shard = checkpoint->shards;
    json_object_foreach(files, file, value) {
        QM_TRY(add_tensors(checkpoint, shard++, file));
    }
    return QM_OK;
}

static qm_status add_file(json_t *files, const char *file) {
    if (json_object_set_new(files, file, json_true()) != 0) {
        return qm_out_of_memory();
    }
    if (json_object_size(files) > MAX_SHARDS) {
        return QM_FAIL(QM_ERR_DATA, INDEX_FILE " names too many shards; the limit is %d",
                       MAX_SHARDS);
    }
    return QM_OK;
}

static qm_status add_indexed_files(json_t *files, const json_t *index) {
    json_t *homes = json_object_get(index, "weight_map");
    if (json_object_size(homes) == 0) {
        return QM_FAIL(QM_ERR_DATA, INDEX_FILE " has no weight_map");
    }
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(homes, name, value) {
        const char *file = json_is_string(value) ? json_string_value(value) : "";
        if (file[0] == '\0' || strchr(file, '/') != NULL || strcmp(file, "..") == 0) {
            return QM_FAIL(QM_ERR_DATA,
                           INDEX_FILE " puts '%s' in '%s', which is outside its folder", name,
                           file);
        }
        QM_TRY(add_file(files, file));
    }
    return QM_OK;
}

/* Makes each shard's name a key of `files`, an object that serves as a set. */
static qm_status list_files(const char *folder, json_t *files) {
    if (qm_file_exists(folder, SINGLE_FILE)) {
        return add_file(files, SINGLE_FILE);
    }
    if (!qm_file_exists(folder, INDEX_FILE)) {
        return QM_FAIL(QM_ERR_IO,
                       "'%s' has neither " SINGLE_FILE " nor " INDEX_FILE
                       " (qmill does not read PyTorch .bin files)",
                       folder);
    }
    json_t *index = NULL;
    QM_TRY(qm_json_load(folder, INDEX_FILE, QM_REQUIRED, qm_json_lists, &index));
    const qm_status status = add_indexed_files(files, index);
    json_decref(index);
    return status;
}

static int compare_names(const void *a, const void *b) {
    return strcmp(((const qm_checkpoint_tensor *)a)->tensor.name,
                  ((const qm_checkpoint_tensor *)b)->tensor.name);
}

qm_status qm_checkpoint_open(qm_checkpoint *checkpoint, const char *folder) {
    json_t *files = json_object();
    qm_status status = files ? list_files(folder, files) : qm_out_of_memory();
    if (status == QM_OK) {
        status = add_shards(checkpoint, folder, files);
    }
    json_decref(files);
    QM_TRY(status);
    if (checkpoint->count == 0) {
        return QM_FAIL(QM_ERR_DATA, "the safetensors in '%s' hold no tensors", folder);
    }
    qm_checkpoint_tensor *tensors = checkpoint->tensors;
    qsort(tensors, checkpoint->count, sizeof *tensors, compare_names);
    for (size_t i = 1; i < checkpoint->count; i++) {
        if (compare_names(&tensors[i - 1], &tensors[i]) == 0) {
            return QM_FAIL(QM_ERR_DATA, "tensor '%s' is in two shards", tensors[i].tensor.name);
        }
    }
    return QM_OK;
}

void qm_checkpoint_close(qm_checkpoint *checkpoint) {
    for (size_t i = 0; i < checkpoint->shard_count; i++) {
        json_decref(checkpoint->shards[i].header);
        qm_unmap_file(checkpoint->shards[i].contents);
    }
    free(checkpoint->shards);
    free(checkpoint->tensors);
}

qm_checkpoint_tensor *qm_checkpoint_find(const qm_checkpoint *checkpoint, const char *name) {
    const qm_checkpoint_tensor key = {.tensor.name = name};
    return bsearch(&key, checkpoint->tensors, checkpoint->count, sizeof key, compare_names);
}

/* Opens a file and the other shards of its set, and answers questions about them. */
#include "gguf/reader.h"

#include "base/common.h"
#include "base/mapped_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* What a shard says of its place in a set. */
typedef struct split {
    int64_t index;
    int64_t count;
    int64_t tensor_count; /* over the set; -1 if not stated */
} split;

typedef struct shard_suffix {
    char text[sizeof "-00001-of-00002.gguf"];
} shard_suffix;

static shard_suffix suffix_of(int64_t index, int64_t count) {
    shard_suffix suffix;
    snprintf(suffix.text, sizeof suffix.text, "-%05u-of-%05u.gguf", (uint16_t)(index + 1),
             (uint16_t)count);
    return suffix;
}

static qm_status in_file(const char *path, qm_status status) {
    return status == QM_OK ? QM_OK : QM_FAIL(status, "%s: %s", path, qm_last_error());
}

static qm_status read_optional(const qm_gguf_metadata *metadata, const char *key, int64_t *value) {
    const qm_gguf_entry *entry = qm_name_index_find(&metadata->index, key);
    return entry != NULL ? qm_gguf_entry_int(entry, 0, value) : QM_OK;
}

static qm_status read_split(const qm_gguf_metadata *metadata, split *place) {
    *place = (split){.count = 1, .tensor_count = -1};
    QM_TRY(read_optional(metadata, "split.count", &place->count));
    if (place->count == 0) { /* what llama.cpp leaves in a merged file */
        place->count = 1;
        return QM_OK;
    }
    QM_TRY(read_optional(metadata, "split.no", &place->index));
    QM_TRY(read_optional(metadata, "split.tensors.count", &place->tensor_count));
    if (place->index < 0 || place->index >= place->count || place->count > QM_GGUF_MAX_SHARDS) {
        return QM_FAIL(QM_ERR_DATA,
                       "split.no is %lld and split.count is %lld; the limit is %d shards",
                       (long long)place->index, (long long)place->count, QM_GGUF_MAX_SHARDS);
    }
    return QM_OK;
}

static qm_status add_shard(qm_gguf *file, const char *path, qm_gguf_metadata *metadata,
                           split *place) {
    qm_gguf_shard *shards = realloc(file->shards, (file->shard_count + 1) * sizeof *shards);
    if (shards == NULL) {
        return qm_out_of_memory();
    }
    file->shards = shards;
    qm_gguf_shard *shard = &shards[file->shard_count++];
    *shard = (qm_gguf_shard){.path = strdup(path)};
    if (shard->path == NULL) {
        return qm_out_of_memory();
    }
    QM_TRY(qm_map_file(path, &shard->contents));
    QM_TRY(qm_gguf_parse(file, shard, metadata));
    return read_split(metadata, place);
}

static qm_status add_later_shard(qm_gguf *file, const char *path, split wanted) {
    qm_gguf_metadata metadata = {0};
    split place = {0};
    const qm_status status = add_shard(file, path, &metadata, &place);
    qm_gguf_metadata_free(&metadata);
    if (status == QM_ERR_IO) {
        return QM_FAIL(status, "shard %d of %d is missing or unreadable: %s", (int)wanted.index + 1,
                       (int)wanted.count, qm_last_error());
    }
    QM_TRY(status);
    if (place.index != wanted.index || place.count != wanted.count) {
        return QM_FAIL(QM_ERR_DATA, "this should be shard %d of %d, but is shard %d of %d",
                       (int)wanted.index + 1, (int)wanted.count, (int)place.index + 1,
                       (int)place.count);
    }
    if (place.tensor_count != wanted.tensor_count) {
        return QM_FAIL(QM_ERR_DATA,
                       "this shard belongs to another model, of %lld tensors and not %lld",
                       (long long)place.tensor_count, (long long)wanted.tensor_count);
    }
    return QM_OK;
}

static qm_status add_later_shards(qm_gguf *file, const char *first_path, split place) {
    const shard_suffix first = suffix_of(0, place.count);
    if (place.index != 0) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s: this is shard %d of %d; open the first, *%s",
                       first_path, (int)place.index + 1, (int)place.count, first.text);
    }
    const size_t length = strlen(first_path);
    const size_t stem = length - qm_min(length, strlen(first.text));
    if (strcmp(first_path + stem, first.text) != 0) {
        return QM_FAIL(QM_ERR_DATA,
                       "%s: the other shards cannot be found unless this one is named *%s",
                       first_path, first.text);
    }
    char *path = strdup(first_path);
    qm_status status = path != NULL ? QM_OK : qm_out_of_memory();
    for (place.index = 1; status == QM_OK && place.index < place.count; place.index++) {
        const shard_suffix suffix = suffix_of(place.index, place.count);
        memcpy(path + stem, suffix.text, sizeof suffix.text);
        status = in_file(path, add_later_shard(file, path, place));
    }
    free(path);
    return status;
}

static qm_status load(qm_gguf *file, const char *path) {
    split place = {0};
    QM_TRY(in_file(path, add_shard(file, path, &file->metadata, &place)));
    if (place.count > 1) {
        QM_TRY(add_later_shards(file, path, place));
        if (place.tensor_count >= 0 && (uint64_t)place.tensor_count != file->tensor_count) {
            return QM_FAIL(QM_ERR_DATA, "%s: the shards hold %zu tensors, but should hold %lld",
                           path, file->tensor_count, (long long)place.tensor_count);
        }
    }
    QM_TRY(in_file(path, qm_name_index_build(&file->tensor_index, file->tensors, file->tensor_count,
                                             sizeof *file->tensors, "tensor")));
    const qm_gguf_shard *culprit = NULL;
    const qm_status status = qm_gguf_resolve_types(file, &culprit);
    return in_file(culprit->path, status);
}

qm_status qm_gguf_open(const char *path, qm_gguf **file) {
    if (path == NULL || file == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "qm_gguf_open: an argument is null");
    }
    *file = calloc(1, sizeof **file);
    const qm_status status = *file != NULL ? load(*file, path) : qm_out_of_memory();
    if (status != QM_OK) {
        qm_gguf_close(*file);
        *file = NULL;
    }
    return status;
}

void qm_gguf_close(qm_gguf *file) {
    if (file == NULL) {
        return;
    }
    for (size_t i = 0; i < file->tensor_count; i++) {
        free((void *)file->tensors[i].name);
    }
    for (size_t i = 0; i < file->shard_count; i++) {
        qm_unmap_file(file->shards[i].contents);
        free(file->shards[i].path);
    }
    qm_name_index_free(&file->tensor_index);
    qm_gguf_metadata_free(&file->metadata);
    free(file->tensors);
    free(file->shards);
    free(file);
}

size_t qm_gguf_tensor_count(const qm_gguf *file) {
    return file->tensor_count;
}

const qm_gguf_tensor *qm_gguf_tensor_at(const qm_gguf *file, size_t index) {
    return index < file->tensor_count ? &file->tensors[index] : NULL;
}

const qm_gguf_tensor *qm_gguf_find_tensor(const qm_gguf *file, const char *name) {
    return qm_name_index_find(&file->tensor_index, name);
}

size_t qm_gguf_entry_count(const qm_gguf *file) {
    return file->metadata.count;
}

const qm_gguf_entry *qm_gguf_entry_at(const qm_gguf *file, size_t index) {
    return index < file->metadata.count ? &file->metadata.entries[index] : NULL;
}

const qm_gguf_entry *qm_gguf_find_entry(const qm_gguf *file, const char *key) {
    return qm_name_index_find(&file->metadata.index, key);
}

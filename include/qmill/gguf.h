/* GGUF files, versions 2 and 3: a zero-copy reader and a streaming writer. */
#ifndef QMILL_GGUF_H
#define QMILL_GGUF_H

#include <qmill/format.h>

QM_BEGIN_DECLS

/* An open file, or all the shards of a split one. Read-only, so any thread may use it. Every
 * pointer that it hands out is valid until qm_gguf_close(). */
typedef struct qm_gguf qm_gguf;

typedef struct qm_gguf_tensor {
    const char *name;
    qm_type type; /* plus 1,000,000 for another fork's type that shares an id with one of ours */
    uint32_t dims;
    uint64_t shape[QM_MAX_DIMS]; /* the row length first; 1 beyond `dims` */
    const void *data;            /* in the read-only mapping */
    size_t bytes;                /* for an unknown type, the distance to the next tensor */
} qm_gguf_tensor;

typedef enum qm_gguf_type {
    QM_GGUF_U8 = 0,
    QM_GGUF_I8 = 1,
    QM_GGUF_U16 = 2,
    QM_GGUF_I16 = 3,
    QM_GGUF_U32 = 4,
    QM_GGUF_I32 = 5,
    QM_GGUF_F32 = 6,
    QM_GGUF_BOOL = 7,
    QM_GGUF_STRING = 8,
    QM_GGUF_U64 = 10,
    QM_GGUF_I64 = 11,
    QM_GGUF_F64 = 12,
} qm_gguf_type;

/* Bytes with a length and no terminator. */
typedef struct qm_string {
    const char *data;
    size_t length;
} qm_string;

/* One metadata entry. A scalar has a count of 1. */
typedef struct qm_gguf_entry {
    const char *key;
    qm_gguf_type type; /* of the elements, in an array */
    bool is_array;
    size_t count;
    const void *values; /* numbers back to back, unaligned; for strings, an array of qm_string */
} qm_gguf_entry;

/* Maps a file and checks its structure. For a split model, name the first shard. */
QM_API qm_status qm_gguf_open(const char *path, qm_gguf **file);
QM_API void qm_gguf_close(qm_gguf *file);

/* The lookups return NULL past the end, or for a name that the file lacks. */
QM_API size_t qm_gguf_tensor_count(const qm_gguf *file);
QM_API const qm_gguf_tensor *qm_gguf_tensor_at(const qm_gguf *file, size_t index);
QM_API const qm_gguf_tensor *qm_gguf_find_tensor(const qm_gguf *file, const char *name);

QM_API size_t qm_gguf_entry_count(const qm_gguf *file);
QM_API const qm_gguf_entry *qm_gguf_entry_at(const qm_gguf *file, size_t index);
QM_API const qm_gguf_entry *qm_gguf_find_entry(const qm_gguf *file, const char *key);

/* Element `index` of an entry. Integers of any width and booleans read as integers; those and
 * floats read as floats. Anything else is QM_ERR_DATA, with the key in the message. */
QM_API qm_status qm_gguf_entry_int(const qm_gguf_entry *entry, size_t index, int64_t *value);
QM_API qm_status qm_gguf_entry_float(const qm_gguf_entry *entry, size_t index, double *value);
QM_API qm_status qm_gguf_entry_string(const qm_gguf_entry *entry, size_t index, qm_string *value);

/* Writes a version 3 file: describe every entry and tensor, then write the tensors' bytes in the
 * same order. Nothing appears under `path` before qm_gguf_writer_finish() succeeds. */
typedef struct qm_gguf_writer qm_gguf_writer;

QM_API qm_status qm_gguf_writer_open(const char *path, qm_gguf_writer **writer);

/* Copies the entry. A later entry with the same key replaces it. */
QM_API qm_status qm_gguf_writer_set(qm_gguf_writer *writer, const qm_gguf_entry *entry);

/* Takes the tensor's name, type, dims and shape, and ignores its data and bytes. */
QM_API qm_status qm_gguf_writer_add_tensor(qm_gguf_writer *writer, const qm_gguf_tensor *tensor);

/* Appends tensor data, in pieces of any size. The writer adds the padding between tensors. */
QM_API qm_status qm_gguf_writer_write(qm_gguf_writer *writer, const void *data, size_t bytes);

/* Checks that all data came, flushes it to disk and gives the file its name. */
QM_API qm_status qm_gguf_writer_finish(qm_gguf_writer *writer);

/* Frees the writer, and removes the output unless it was finished. */
QM_API void qm_gguf_writer_close(qm_gguf_writer *writer);

QM_END_DECLS

#endif

/* The rules of the container that the reader and the writer share. */
#ifndef QM_GGUF_CONTAINER_H
#define QM_GGUF_CONTAINER_H

#include <qmill/gguf.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "GGUF data is used in place, which takes a little-endian machine"
#endif

#define QM_GGUF_MAGIC "GGUF"
#define QM_GGUF_ALIGNMENT_KEY "general.alignment"

enum { QM_GGUF_ARRAY = 9, QM_GGUF_DEFAULT_ALIGNMENT = 32 };

/* Far above real files, yet low enough that a header at the limits is read in a moment. */
enum {
    QM_GGUF_MAX_ENTRIES = 16384,
    QM_GGUF_MAX_KEY_BYTES = 1024,
    QM_GGUF_MAX_STRINGS = 3000000, /* over all the entries of a file */
    QM_GGUF_MAX_TENSORS = 131072,  /* over all shards */
    QM_GGUF_MAX_NAME_BYTES = 255,
    QM_GGUF_MAX_SHARDS = 9999,
    QM_GGUF_MAX_HEADER_BYTES = 80 << 20, /* over all shards, with the memory that indexes them */
};

/* Added to a type id that stands for something else in this file than in the format table. */
enum { QM_GGUF_FOREIGN_TYPE = 1000000 };

/* The bytes of one number or boolean; 0 for a string, an array or an id that is no type. */
size_t qm_gguf_number_bytes(uint32_t type);

/* Reads the entry for QM_GGUF_ALIGNMENT_KEY, or gives the default for NULL. */
qm_status qm_gguf_alignment(const qm_gguf_entry *entry, size_t *alignment);

/* The bytes that a tensor of this shape takes as `type`. */
qm_status qm_gguf_tensor_bytes(const qm_gguf_tensor *tensor, qm_type type, size_t *bytes);

#endif

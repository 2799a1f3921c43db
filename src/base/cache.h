/* A disk cache of built programs, keyed by what they were built from. It is a folder that only its
 * owner can write to: $QMILL_CACHE_DIR, or qmill/kernels in the XDG cache folder. Entries appear
 * whole, by a rename, so any number of processes may share it. */
#ifndef QM_BASE_CACHE_H
#define QM_BASE_CACHE_H

#include <qmill/status.h>

enum { QM_CACHE_PATH_BYTES = 4096 };

/* A 128-bit hash. Start from zeros, and add everything that the entry depends on. */
typedef struct qm_cache_key {
    uint64_t high;
    uint64_t low;
} qm_cache_key;

void qm_cache_key_add(qm_cache_key *key, const void *data, size_t bytes);
void qm_cache_key_add_text(qm_cache_key *key, const char *text);

typedef struct qm_cache_entry {
    char path[QM_CACHE_PATH_BYTES];
    bool present;
} qm_cache_entry;

/* Names the entry for a key and a suffix such as ".so". Makes the folder if need be, and fails if
 * others could write to it. */
qm_status qm_cache_find(qm_cache_key key, const char *suffix, qm_cache_entry *entry);

/* Reads a whole entry into new memory, with a zero after it. The caller frees `data`. */
qm_status qm_cache_read(const qm_cache_entry *entry, void **data, size_t *bytes);
qm_status qm_cache_write(qm_cache_entry *entry, const void *data, size_t bytes);

/* For an entry that another program writes: make an empty file of a new name beside it, have that
 * filled, and then commit it. A failed commit removes the draft. */
qm_status qm_cache_draft(const qm_cache_entry *entry, qm_cache_entry *draft);
qm_status qm_cache_commit(const qm_cache_entry *draft, qm_cache_entry *entry);

#endif

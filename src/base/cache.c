#include "base/cache.h"

#include "base/common.h"
#include "base/environment.h"
#include "base/folder.h"
#include "base/input_file.h"
#include "base/output_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { NAME_BYTES = 64 }; /* room after the folder for a key, a suffix and a draft's mark */

/* FNV-1a in 128 bits, whose prime is 2^88 + 0x13b. */
static void hash(qm_cache_key *key, const uint8_t *data, size_t bytes) {
    const uint64_t prime = 0x13b;
    for (size_t i = 0; i < bytes; i++) {
        const uint64_t low = key->low ^ data[i];
        const uint64_t carry = ((low >> 32) * prime + ((low & UINT32_MAX) * prime >> 32)) >> 32;
        key->high = key->high * prime + carry + (low << 24);
        key->low = low * prime;
    }
}

void qm_cache_key_add(qm_cache_key *key, const void *data, size_t bytes) {
    const uint64_t mark = ~(uint64_t)bytes; /* so that "ab", "c" differs from "a", "bc" */
    hash(key, (const uint8_t *)&mark, sizeof mark);
    hash(key, data, bytes);
}

void qm_cache_key_add_text(qm_cache_key *key, const char *text) {
    qm_cache_key_add(key, text, strlen(text));
}

static qm_status name_folder(char folder[QM_CACHE_PATH_BYTES - NAME_BYTES]) {
    static const char *const places[][2] = {
        {"QMILL_CACHE_DIR", ""},
        {"XDG_CACHE_HOME", "/qmill/kernels"},
        {"HOME", "/.cache/qmill/kernels"},
    };
    const int room = QM_CACHE_PATH_BYTES - NAME_BYTES;
    for (size_t i = 0; i < QM_COUNT(places); i++) {
        const char *root = qm_variable_or(places[i][0], NULL);
        if (root == NULL) {
            continue;
        }
        const char *start = root[0] == '/' ? "" : "./"; /* a path never looks like an option */
        if (snprintf(folder, room, "%s%s%s", start, root, places[i][1]) >= room) {
            return QM_FAIL(QM_ERR_IO, "$%s is too long for a cache folder", places[i][0]);
        }
        return QM_OK;
    }
    return QM_FAIL(QM_ERR_IO, "there is no cache folder: set QMILL_CACHE_DIR or HOME");
}

static qm_status make_private_folder(char *folder) {
    qm_make_folders_above(folder);
    struct stat found;
    if ((mkdir(folder, 0700) != 0 && errno != EEXIST) || stat(folder, &found) != 0) {
        return QM_FAIL(QM_ERR_IO, "cannot make the cache folder %s: %s", folder, strerror(errno));
    }
    if (!S_ISDIR(found.st_mode)) {
        return QM_FAIL(QM_ERR_IO, "the cache %s is not a folder", folder);
    }
    if (found.st_uid != geteuid() || (found.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
        return QM_FAIL(QM_ERR_IO,
                       "the cache folder %s holds code, so it must be yours and not writable by "
                       "others: change its mode, or set QMILL_CACHE_DIR",
                       folder);
    }
    return QM_OK;
}

qm_status qm_cache_find(qm_cache_key key, const char *suffix, qm_cache_entry *entry) {
    char folder[QM_CACHE_PATH_BYTES - NAME_BYTES];
    QM_TRY(name_folder(folder));
    QM_TRY(make_private_folder(folder));
    snprintf(entry->path, sizeof entry->path, "%s/%016" PRIx64 "%016" PRIx64 "%.16s", folder,
             key.high, key.low, suffix);
    struct stat found;
    entry->present = stat(entry->path, &found) == 0 && found.st_size > 0;
    return QM_OK;
}

qm_status qm_cache_read(const qm_cache_entry *entry, void **data, size_t *bytes) {
    return qm_read_file(entry->path, data, bytes);
}

qm_status qm_cache_write(qm_cache_entry *entry, const void *data, size_t bytes) {
    QM_TRY(qm_output_file_save(entry->path, data, bytes));
    entry->present = true;
    return QM_OK;
}

qm_status qm_cache_draft(const qm_cache_entry *entry, qm_cache_entry *draft) {
    static const char mark[] = ".XXXXXX";
    *draft = *entry;
    memcpy(draft->path + strlen(draft->path), mark, sizeof mark);
    const int descriptor = mkstemp(draft->path);
    if (descriptor < 0) {
        return QM_FAIL(QM_ERR_IO, "cannot write beside %s: %s", entry->path, strerror(errno));
    }
    close(descriptor);
    return QM_OK;
}

qm_status qm_cache_commit(const qm_cache_entry *draft, qm_cache_entry *entry) {
    const int descriptor = open(draft->path, O_RDONLY | O_CLOEXEC);
    entry->present =
        descriptor >= 0 && fsync(descriptor) == 0 && rename(draft->path, entry->path) == 0;
    const int error = errno;
    if (descriptor >= 0) {
        close(descriptor);
    }
    if (!entry->present) {
        unlink(draft->path);
        return QM_FAIL(QM_ERR_IO, "cannot write %s: %s", entry->path, strerror(error));
    }
    return QM_OK;
}

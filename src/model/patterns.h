/* Matching the names of keys and tensors against lists of shell patterns. */
#ifndef QM_MODEL_PATTERNS_H
#define QM_MODEL_PATTERNS_H

#include <fnmatch.h>
#include <stdbool.h>
#include <stddef.h>

static inline bool qm_matches_any(const char *name, const char *const *patterns, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (fnmatch(patterns[i], name, 0) == 0) {
            return true;
        }
    }
    return false;
}

#endif

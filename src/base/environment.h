#ifndef QM_BASE_ENVIRONMENT_H
#define QM_BASE_ENVIRONMENT_H

#include <stdlib.h>

/* The value of an environment variable. One that is empty counts as not set. */
static inline const char *qm_variable_or(const char *name, const char *otherwise) {
    const char *value = getenv(name);
    return value != NULL && *value != '\0' ? value : otherwise;
}

#endif

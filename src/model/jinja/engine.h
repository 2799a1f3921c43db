/* The memory, the limits and the failure of one parse or one rendering. All memory is in an arena,
 * so a failure can jump straight out, and no other function needs to check for one. */
#ifndef QM_MODEL_JINJA_ENGINE_H
#define QM_MODEL_JINJA_ENGINE_H

#include "base/common.h"

#include <locale.h>
#include <setjmp.h>

typedef struct jinja_block jinja_block;

typedef struct jinja {
    jinja_block *blocks;
    char *free_bytes; /* the unused part of the latest block */
    size_t free_count;

    uint64_t bytes_left;
    uint64_t steps_left;
    size_t depth_left;

    locale_t unicode; /* made at its first use */
    uint32_t line;    /* of the template, for messages; 0 outside it */
    qm_status status;
    jmp_buf on_failure;
} jinja;

/* Runs the work, and returns how it ended. The engine must come with its limits set. */
qm_status qm_jinja_run(jinja *j, void (*work)(jinja *j, void *user), void *user);
void qm_jinja_release(jinja *j);

_Noreturn void qm_jinja_fail(jinja *j, qm_status status, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* For a template that asks for something impossible, as Python would raise an exception. */
#define JINJA_ERROR(j, ...) qm_jinja_fail(j, QM_ERR_DATA, __VA_ARGS__)

/* Zeroed. */
void *qm_jinja_allocate(jinja *j, size_t count, size_t size);

/* Returns an array, the same or a copy, with room for at least `wanted` items. */
void *qm_jinja_grow(jinja *j, void *items, size_t *room, size_t wanted, size_t size);

/* A step is about the work of one character or one item. */
void qm_jinja_spend(jinja *j, size_t steps);

/* Around whatever recurses. */
void qm_jinja_enter(jinja *j);
void qm_jinja_leave(jinja *j);

locale_t qm_jinja_unicode(jinja *j);

#endif

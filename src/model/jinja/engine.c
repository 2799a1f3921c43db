#include "model/jinja/engine.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BLOCK_BYTES = 64 << 10 };

struct jinja_block {
    jinja_block *next;
    max_align_t bytes[];
};

qm_status qm_jinja_run(jinja *j, void (*work)(jinja *j, void *user), void *user) {
    if (setjmp(j->on_failure) == 0) {
        work(j, user);
    }
    return j->status;
}

void qm_jinja_release(jinja *j) {
    while (j->blocks != NULL) {
        jinja_block *block = j->blocks;
        j->blocks = block->next;
        free(block);
    }
    if (j->unicode != (locale_t)0) {
        freelocale(j->unicode);
    }
}

void qm_jinja_fail(jinja *j, qm_status status, const char *format, ...) {
    char message[QM_ERROR_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    j->status = j->line > 0 ? qm_fail(status, "the chat template, line %u: %s", j->line, message)
                            : qm_fail(status, "the conversation: %s", message);
    longjmp(j->on_failure, 1);
}

static void *add_block(jinja *j, size_t bytes) {
    jinja_block *block = calloc(1, sizeof *block + bytes);
    if (block == NULL) {
        j->status = qm_out_of_memory();
        longjmp(j->on_failure, 1);
    }
    block->next = j->blocks;
    j->blocks = block;
    return block->bytes;
}

void *qm_jinja_allocate(jinja *j, size_t count, size_t size) {
    if (count >= j->bytes_left / size) {
        JINJA_ERROR(j, "it takes more memory than its limit");
    }
    const size_t bytes = qm_round_up(qm_max(1, count * size), sizeof(void *));
    j->bytes_left -= qm_min(bytes, j->bytes_left);
    if (bytes > BLOCK_BYTES / 8) {
        return add_block(j, bytes);
    }
    if (bytes > j->free_count) {
        j->free_bytes = add_block(j, BLOCK_BYTES);
        j->free_count = BLOCK_BYTES;
    }
    j->free_count -= bytes;
    return j->free_bytes + j->free_count;
}

void *qm_jinja_grow(jinja *j, void *items, size_t *room, size_t wanted, size_t size) {
    if (wanted <= *room) {
        return items;
    }
    const size_t new_room = qm_max(wanted, 2 * *room);
    void *grown = qm_jinja_allocate(j, new_room, size);
    if (*room > 0) {
        memcpy(grown, items, *room * size);
    }
    *room = new_room;
    return grown;
}

void qm_jinja_spend(jinja *j, size_t steps) {
    if (steps > j->steps_left) {
        JINJA_ERROR(j, "it takes more steps than its limit");
    }
    j->steps_left -= steps;
}

void qm_jinja_enter(jinja *j) {
    enum { STEPS_OF_A_CALL = 8 };
    if (j->depth_left-- == 0) {
        JINJA_ERROR(j, "it nests more deeply than its limit");
    }
    qm_jinja_spend(j, STEPS_OF_A_CALL);
}

void qm_jinja_leave(jinja *j) {
    j->depth_left++;
}

locale_t qm_jinja_unicode(jinja *j) {
    if (j->unicode == (locale_t)0) {
        j->unicode = newlocale(LC_ALL_MASK, "C.UTF-8", (locale_t)0);
    }
    if (j->unicode == (locale_t)0) {
        qm_jinja_fail(j, QM_ERR_UNSUPPORTED, "it needs the locale C.UTF-8, which cannot be loaded");
    }
    return j->unicode;
}

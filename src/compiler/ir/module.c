/* A module's arena, its error handling, and growable text. */
#include "compiler/ir/ir.h"

#include <locale.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The address sanitizer is told where each object in the arena ends. */
#ifdef QM_SANITIZED
#include <sanitizer/asan_interface.h>
enum { GAP_BYTES = 16 };
#else
#define ASAN_POISON_MEMORY_REGION(address, bytes)
#define ASAN_UNPOISON_MEMORY_REGION(address, bytes)
enum { GAP_BYTES = 0 };
#endif

enum { CHUNK_BYTES = 64 << 10, STEPS_TO_FORMAT = 16, BYTES_PER_STEP = 8 };

typedef struct ir_chunk {
    struct ir_chunk *older;
    size_t room;
    _Alignas(16) char memory[];
} ir_chunk;

static void attempt(ir_module *module, void (*work)(ir_module *, void *), void *argument) {
    if (setjmp(module->escape) == 0) {
        work(module, argument);
    }
}

qm_status ir_guard(void (*work)(ir_module *module, void *argument), void *argument) {
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL);
    if (plain == NULL) {
        return qm_out_of_memory();
    }
    locale_t callers = uselocale(plain);
    ir_module module = {0};
    attempt(&module, work, argument);
    uselocale(callers);
    freelocale(plain);
    while (module.arena != NULL) {
        ir_chunk *older = module.arena->older;
        free(module.arena);
        module.arena = older;
    }
    return module.status;
}

static _Noreturn void leave(ir_module *module, qm_status status) {
    module->status = status;
    longjmp(module->escape, 1);
}

void ir_try(ir_module *module, qm_status status) {
    if (status != QM_OK) {
        leave(module, status);
    }
}

void ir_fail(ir_module *module, ir_location where, qm_status status, const char *format, ...) {
    char text[QM_ERROR_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (where.file == NULL) {
        leave(module, qm_fail(status, "%s", text));
    }
    leave(module, qm_fail(status, "%.256s:%u: %s", where.file, where.line, text));
}

void ir_give_up(ir_module *module) {
    leave(module, qm_fail(QM_ERR_LIMIT, "the kernel needs over %d steps to compile", IR_MAX_STEPS));
}

static void add_chunk(ir_module *module, size_t room) {
    if (room > IR_MAX_ARENA_BYTES - module->arena_bytes) {
        leave(module, qm_fail(QM_ERR_LIMIT, "the kernel needs over %d MiB to compile",
                              IR_MAX_ARENA_BYTES >> 20));
    }
    ir_chunk *chunk = calloc(1, sizeof *chunk + room);
    if (chunk == NULL) {
        leave(module, qm_out_of_memory());
    }
    ASAN_POISON_MEMORY_REGION(chunk->memory, room);
    chunk->older = module->arena;
    chunk->room = room;
    module->arena = chunk;
    module->arena_bytes += room;
}

void *ir_allocate(ir_module *module, size_t bytes) {
    ir_spend(module, 1 + bytes / BYTES_PER_STEP);
    const size_t taken = qm_round_up(bytes, 16) + GAP_BYTES;
    if (module->arena == NULL || module->arena->room < taken) {
        add_chunk(module, qm_max(taken, CHUNK_BYTES));
    }
    module->arena->room -= taken;
    char *memory = module->arena->memory + module->arena->room;
    ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    return memory;
}

/* Returns where `length` more characters go. */
static char *extend(ir_text *text, size_t length) {
    if (text->length + length >= text->capacity) {
        text->capacity = text->length * 2 + length + 1;
        char *data = ir_allocate(text->module, text->capacity);
        text->data = text->data ? memcpy(data, text->data, text->length) : data;
    }
    text->length += length;
    return text->data + text->length - length;
}

void ir_text_add(ir_text *text, const char *data, size_t length) {
    memcpy(extend(text, length), data, length);
}

void ir_text_vprintf(ir_text *text, const char *format, va_list arguments) {
    ir_spend(text->module, STEPS_TO_FORMAT);
    va_list again;
    va_copy(again, arguments);
    const size_t length = (size_t)vsnprintf(NULL, 0, format, again);
    va_end(again);
    vsnprintf(extend(text, length), length + 1, format, arguments);
}

void ir_text_printf(ir_text *text, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    ir_text_vprintf(text, format, arguments);
    va_end(arguments);
}

const char *ir_format(ir_module *module, const char *format, ...) {
    ir_text text = {module};
    va_list arguments;
    va_start(arguments, format);
    ir_text_vprintf(&text, format, arguments);
    va_end(arguments);
    return text.data;
}

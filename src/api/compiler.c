/* Compiled kernels: from TTIR or a shared object to a launch. */
#include "base/cpu_features.h"
#include "base/input_file.h"
#include "compiler/pipeline.h"
#include "compiler/toolchain.h"
#include "runtime/launch.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct qm_function {
    qm_device *device;
    const qm_module *module;
    qm_buffer *workspace;
    qm_buffer *journal;
    qm_manifest manifest;
    char strings[];
};

enum { NAME_STRING, FIRST_PRINT_STRING };

/* "" past the last. */
static const char *string_at(const qm_function *function, size_t index) {
    const char *string = function->strings;
    for (; index > 0 && string < function->strings + function->manifest.string_bytes; index--) {
        string += strlen(string) + 1;
    }
    return string;
}

static qm_status find_target(const qm_device *device, const ir_target **target) {
    if (device->backend->load_module == NULL) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "%s runs no Triton kernels", device->info.name);
    }
    if (device->backend->wrap == NULL) {
        return ir_find_target(device->backend->name, target);
    }
    *target = ir_target_for_isa(device->info.isa);
    return QM_OK;
}

static qm_status check_target(const qm_device *device, const char *path, const char *name) {
    const ir_target *ours = NULL;
    const ir_target *wanted = NULL;
    QM_TRY(find_target(device, &ours));
    if (ir_find_target(name, &wanted) != QM_OK || ((ours->dsp || wanted->dsp) && wanted != ours) ||
        (wanted->cpu_features & ~qm_cpu_features()) != 0) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "%s was compiled for %s, and %s needs it for %s", path,
                       name, device->info.name, ours->name);
    }
    return QM_OK;
}

/* Makes a function that has only its manifest. */
static qm_status read_manifest(const char *object, size_t bytes, const char *path,
                               qm_function **function) {
    const char *found = memmem(object, bytes, QM_MANIFEST_MARK, sizeof QM_MANIFEST_MARK);
    const size_t left = found ? bytes - (size_t)(found - object) : 0;
    qm_manifest manifest;
    if (left < sizeof manifest) {
        return QM_FAIL(QM_ERR_DATA, "%s is not a kernel from this version of 'qmill compile'",
                       path);
    }
    memcpy(&manifest, found, sizeof manifest);
    manifest.target[sizeof manifest.target - 1] = '\0';
    if (manifest.string_bytes > left - sizeof manifest || manifest.parameters > QM_MAX_PARAMETERS) {
        return QM_FAIL(QM_ERR_DATA, "%s is corrupt", path);
    }
    if (manifest.loops > QM_JOURNAL_LOOPS) {
        return QM_FAIL(QM_ERR_LIMIT, "at most %d loops can be timed", QM_JOURNAL_LOOPS);
    }
    *function = calloc(1, sizeof **function + manifest.string_bytes + 2);
    if (*function == NULL) {
        return qm_out_of_memory();
    }
    (*function)->manifest = manifest;
    memcpy((*function)->strings, found + sizeof manifest, manifest.string_bytes);
    return QM_OK;
}

static qm_status prepare(qm_function *function, const char *path) {
    qm_device *device = function->device;
    const qm_manifest *manifest = &function->manifest;
    QM_TRY(check_target(device, path, manifest->target));
    if (qm_grid_needs_workspace(&manifest->needs, device->limits.private_bytes,
                                device->limits.shared_bytes)) {
        const uint64_t bytes = qm_grid_workspace_bytes(&manifest->needs) * device->info.threads;
        QM_TRY(qm_buffer_create(device, bytes, &function->workspace));
    }
    if (manifest->prints > 0 || manifest->loops > 0) {
        QM_TRY(qm_buffer_create(device, sizeof(qm_journal), &function->journal));
    }
    return qm_module_load(device, path, QM_KERNEL_ENTRY, &function->module);
}

qm_status qm_function_load(qm_device *device, const char *path, qm_function **function) {
    QM_TRY(qm_device_check(device));
    QM_TRY(qm_check_pointer(path, "path"));
    QM_TRY(qm_check_pointer(function, "function"));
    void *object = NULL;
    size_t bytes = 0;
    qm_function *made = NULL;
    QM_TRY(qm_read_file(path, &object, &bytes));
    qm_status status = read_manifest(object, bytes, path, &made);
    free(object);
    QM_TRY(status);
    made->device = device;
    qm_device_hold(device);
    status = prepare(made, path);
    if (status != QM_OK) {
        qm_function_release(made);
        return status;
    }
    *function = made;
    return QM_OK;
}

qm_status qm_function_compile(qm_device *device, const char *ttir, size_t length,
                              const qm_compile_options *options, qm_function **function) {
    QM_TRY(qm_device_check(device));
    QM_TRY(qm_check_pointer(ttir, "ttir"));
    ir_job job = {
        ttir, length, {.scratch_bytes = device->limits.private_bytes}, .product = IR_PRODUCT_C};
    QM_TRY(qm_read_sized(&job.options, sizeof job.options, options, "qm_compile_options"));
    QM_TRY(find_target(device, &job.machine.target));
    char *source = NULL;
    QM_TRY(ir_translate(&job, &source));
    qm_cache_entry built;
    const qm_status status =
        ir_build(source, job.machine.target, IR_SHARED_OBJECT, job.options.always_compile, &built);
    free(source);
    return status == QM_OK ? qm_function_load(device, built.path, function) : status;
}

void qm_function_release(qm_function *function) {
    if (function != NULL && !qm_device_is_inherited(function->device)) {
        qm_buffer_release(function->workspace);
        qm_buffer_release(function->journal);
        qm_device_drop(function->device);
    }
    free(function);
}

bool qm_function_writes(const qm_function *function, size_t parameter) {
    return function != NULL && parameter < QM_MAX_PARAMETERS &&
           (function->manifest.written >> parameter & 1);
}

static qm_status check_argument(const qm_function *function, const qm_buffer *buffer,
                                size_t index) {
    const char *problem = NULL;
    if ((function->manifest.pointers >> index & 1) != (buffer != NULL)) {
        problem = buffer ? "is a number, and takes no buffer" : "is a pointer, and needs a buffer";
    } else if (buffer != NULL && buffer->region.read_only && qm_function_writes(function, index)) {
        problem = "is written to, and its buffer is read-only";
    }
    if (problem != NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "argument %zu of %s %s", index, function->strings, problem);
    }
    return QM_OK;
}

qm_status qm_function_launch(qm_function *function, qm_stream *stream, const uint32_t grid[3],
                             const qm_argument *arguments, size_t count) {
    QM_TRY(qm_check_pointer(function, "function"));
    QM_TRY(qm_check_pointer(grid, "grid"));
    QM_TRY(count > 0 ? qm_check_pointer(arguments, "arguments") : QM_OK);
    const qm_manifest *manifest = &function->manifest;
    if (count != manifest->parameters) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s takes %u arguments, not %zu", function->strings,
                       manifest->parameters, count);
    }
    qm_grid_launch launch = {function->module,
                             string_at(function, NAME_STRING),
                             {{grid[0], grid[1], grid[2]}, manifest->parameters, manifest->needs}};
    for (size_t i = 0; i < count; i++) {
        QM_TRY(check_argument(function, arguments[i].buffer, i));
        launch.buffers[i] = arguments[i].buffer;
        launch.grid.values[i] = arguments[i].offset;
    }
    launch.buffers[count + QM_GRID_WORKSPACE] = function->workspace;
    launch.buffers[count + QM_GRID_JOURNAL] = function->journal;
    return qm_stream_submit_grid(stream, &launch);
}

static void format_value(const qm_printed *line, char *text, size_t size) {
    double real = 0;
    memcpy(&real, &line->value, sizeof real);
    if (line->style == QM_PRINT_SIGNED) {
        snprintf(text, size, "%" PRId64, (int64_t)line->value);
    } else if (line->style == QM_PRINT_REAL) {
        snprintf(text, size, "%.9g", real);
    } else if (line->style != QM_PRINT_NOTHING) {
        snprintf(text, size, line->style == QM_PRINT_HEX ? "0x%" PRIx64 : "%" PRIu64, line->value);
    }
}

static void format_line(const qm_function *function, const qm_printed *line, char *text,
                        size_t size) {
    char index[32] = "";
    char value[32] = "";
    if (line->index >= 0) {
        snprintf(index, sizeof index, " idx (%d)", line->index);
    }
    format_value(line, value, sizeof value);
    snprintf(text, size, "pid (%u, %u, %u)%s%s%s", line->id[0], line->id[1], line->id[2], index,
             string_at(function, FIRST_PRINT_STRING + (size_t)line->print), value);
}

qm_status qm_function_take_output(qm_function *function, qm_log_fn receive, void *user) {
    QM_TRY(qm_check_pointer(function, "function"));
    if (receive == NULL) {
        return QM_FAIL(QM_ERR_ARGUMENT, "receive is null");
    }
    if (function->journal == NULL) {
        return QM_OK;
    }
    char text[1024];
    uint64_t count = 0;
    QM_TRY(
        qm_buffer_read(function->journal, offsetof(qm_journal, line_count), &count, sizeof count));
    for (size_t i = 0; i < count && i < QM_JOURNAL_LINES; i++) {
        qm_printed line;
        QM_TRY(qm_buffer_read(function->journal, offsetof(qm_journal, lines) + i * sizeof line,
                              &line, sizeof line));
        format_line(function, &line, text, sizeof text);
        receive(text, user);
    }
    if (count > QM_JOURNAL_LINES) {
        snprintf(text, sizeof text, "... and %" PRIu64 " more lines", count - QM_JOURNAL_LINES);
        receive(text, user);
    }
    count = 0;
    return qm_buffer_write(function->journal, offsetof(qm_journal, line_count), &count,
                           sizeof count);
}

const char *qm_function_loop(qm_function *function, size_t index, uint64_t *runs, double *seconds) {
    qm_loop_time time;
    if (function == NULL || runs == NULL || seconds == NULL || index >= function->manifest.loops ||
        qm_buffer_read(function->journal, offsetof(qm_journal, loops) + index * sizeof time, &time,
                       sizeof time) != QM_OK) {
        return NULL;
    }
    *runs = time.runs;
    *seconds = (double)time.nanoseconds * 1e-9;
    return string_at(function, FIRST_PRINT_STRING + function->manifest.prints + index);
}

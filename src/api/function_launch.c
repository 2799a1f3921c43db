/* Checks a compiled kernel's arguments, and submits its grid. */
#include "api/function.h"
#include "stage/grid.h"

#include <signal.h>

static const char *name_of(const qm_function *function) {
    return qm_function_string(function, QM_NAME_STRING);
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
        return QM_FAIL(QM_ERR_ARGUMENT, "argument %zu of %s %s", index, name_of(function), problem);
    }
    return QM_OK;
}

static qm_status check_count(const qm_function *function, const void *arguments, size_t count) {
    if (count != function->manifest.parameters) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s takes %u arguments, not %zu", name_of(function),
                       function->manifest.parameters, count);
    }
    return count > 0 ? qm_check_pointer(arguments, "arguments") : QM_OK;
}

static qm_status submit(qm_function *function, qm_stream *stream, const uint32_t grid[3],
                        const qm_argument *arguments, size_t count, bool heeds_interrupt) {
    QM_TRY(qm_check_pointer(function, "function"));
    QM_TRY(qm_check_pointer(grid, "grid"));
    QM_TRY(check_count(function, arguments, count));
    const qm_manifest *manifest = &function->manifest;
    qm_grid_launch launch = {
        function->module,
        name_of(function),
        {{grid[0], grid[1], grid[2]}, manifest->parameters, manifest->needs, heeds_interrupt}};
    for (size_t i = 0; i < count; i++) {
        QM_TRY(check_argument(function, arguments[i].buffer, i));
        launch.buffers[i] = arguments[i].buffer;
        launch.grid.values[i] = arguments[i].offset;
    }
    launch.buffers[count + QM_GRID_WORKSPACE] = function->workspace;
    launch.buffers[count + QM_GRID_JOURNAL] = function->journal;
    return qm_stream_submit_grid(stream, &launch);
}

qm_status qm_function_launch(qm_function *function, qm_stream *stream, const uint32_t grid[3],
                             const qm_argument *arguments, size_t count) {
    return submit(function, stream, grid, arguments, count, false);
}

static void note_interrupt(int signal_number) {
    (void)signal_number;
    atomic_store(&qm_grid_interrupted, true);
}

/* Returns the handler that was in place. */
static struct sigaction catch_interrupts(void) {
    struct sigaction previous;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = note_interrupt}, &previous);
    return previous;
}

/* Also passes on to that handler a SIGINT that came meanwhile. */
static void restore_handler(const struct sigaction *previous) {
    sigaction(SIGINT, previous, NULL);
    if (atomic_exchange(&qm_grid_interrupted, false)) {
        raise(SIGINT);
    }
}

qm_status qm_function_run_interruptibly(qm_function *function, const uint32_t grid[3],
                                        const qm_argument *arguments, size_t count) {
    const struct sigaction previous = catch_interrupts();
    const qm_status status = submit(function, NULL, grid, arguments, count, true);
    restore_handler(&previous);
    return status;
}

/* The buffers can live on the stack, since a launch that is waited for has let go of them. */
static qm_status run_on_host(const qm_host_launch *launch, const qm_host_argument *given,
                             bool heeds_interrupt) {
    qm_function *function = launch->function;
    QM_TRY(qm_check_pointer(function, "function"));
    QM_TRY(check_count(function, given, launch->argument_count));
    qm_buffer buffers[QM_MAX_PARAMETERS];
    qm_argument arguments[QM_MAX_PARAMETERS];
    for (size_t i = 0; i < launch->argument_count; i++) {
        arguments[i] = (qm_argument){.offset = given[i].offset};
        if (function->manifest.pointers >> i & 1) {
            QM_TRY(
                qm_buffer_borrow(function->device, given[i].memory, given[i].bytes, &buffers[i]));
            arguments[i].buffer = &buffers[i];
        }
    }
    return submit(function, NULL, launch->grid, arguments, launch->argument_count, heeds_interrupt);
}

static qm_status run_all_on_host(const qm_host_launch *launches, size_t count,
                                 const qm_host_argument *arguments, bool heeds_interrupt) {
    QM_TRY(count > 0 ? qm_check_pointer(launches, "launches") : QM_OK);
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        QM_TRY(run_on_host(&launches[i], arguments ? &arguments[used] : NULL, heeds_interrupt));
        used += launches[i].argument_count;
    }
    return QM_OK;
}

qm_status qm_function_run_on_host(const qm_host_launch *launches, size_t count,
                                  const qm_host_argument *arguments, bool interruptibly) {
    if (!interruptibly) {
        return run_all_on_host(launches, count, arguments, false);
    }
    const struct sigaction previous = catch_interrupts();
    const qm_status status = run_all_on_host(launches, count, arguments, true);
    restore_handler(&previous);
    return status;
}

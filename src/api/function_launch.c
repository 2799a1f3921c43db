/* Checks a compiled kernel's arguments, and submits its grid. */
#include "api/function.h"
#include "stage/grid.h"

#include <signal.h>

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

static qm_status submit(qm_function *function, qm_stream *stream, const uint32_t grid[3],
                        const qm_argument *arguments, size_t count, bool heeds_interrupt) {
    QM_TRY(qm_check_pointer(function, "function"));
    QM_TRY(qm_check_pointer(grid, "grid"));
    QM_TRY(count > 0 ? qm_check_pointer(arguments, "arguments") : QM_OK);
    const qm_manifest *manifest = &function->manifest;
    if (count != manifest->parameters) {
        return QM_FAIL(QM_ERR_ARGUMENT, "%s takes %u arguments, not %zu", function->strings,
                       manifest->parameters, count);
    }
    qm_grid_launch launch = {
        function->module,
        qm_function_string(function, QM_NAME_STRING),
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

qm_status qm_function_run_interruptibly(qm_function *function, const uint32_t grid[3],
                                        const qm_argument *arguments, size_t count) {
    struct sigaction callers;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = note_interrupt}, &callers);
    const qm_status status = submit(function, NULL, grid, arguments, count, true);
    sigaction(SIGINT, &callers, NULL);
    if (atomic_exchange(&qm_grid_interrupted, false)) {
        raise(SIGINT);
    }
    return status;
}

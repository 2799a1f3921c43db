/* Loads a compiled kernel from its shared object. */
#include "api/function.h"

#include "base/cpu_features.h"
#include "base/input_file.h"

#include <stdlib.h>
#include <string.h>

const char *qm_function_string(const qm_function *function, size_t index) {
    const char *string = function->strings;
    for (; index > 0 && string < function->strings + function->manifest.string_bytes; index--) {
        string += strlen(string) + 1;
    }
    return string;
}

qm_status qm_device_target(const qm_device *device, const ir_target **target) {
    if (device->backend->load_module == NULL) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "%s runs no Triton kernels", device->info.name);
    }
    if (!device->backend->runs_host_functions) {
        return ir_find_target("hexagon-sim", target); /* the code that has been seen to work */
    }
    *target = ir_target_for_isa(device->info.isa);
    return QM_OK;
}

/* A real DSP also takes the code for its own architecture, which is among its features. */
static bool can_run(const qm_device *device, const ir_target *ours, const ir_target *wanted) {
    if (ours->dsp && wanted->dsp && wanted != ours) {
        return strstr(device->info.features, wanted->name + strlen("hexagon-")) != NULL;
    }
    return ours->dsp == wanted->dsp && (wanted->cpu_features & ~qm_cpu_features()) == 0;
}

static qm_status check_target(const qm_device *device, const char *path, const char *name) {
    const ir_target *ours = NULL;
    const ir_target *wanted = NULL;
    QM_TRY(qm_device_target(device, &ours));
    if (ir_find_target(name, &wanted) != QM_OK || !can_run(device, ours, wanted)) {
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

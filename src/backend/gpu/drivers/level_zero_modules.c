/* From source to SPIR-V to the device's own code, which is what the cache keeps. */
#include "backend/gpu/drivers/level_zero.h"

#include <stdlib.h>

static qm_status report_log(const qm_ze *ze, ze_module_build_log_handle_t log) {
    size_t bytes = 0;
    const bool has_text = log != NULL && ze->api.log_text(log, &bytes, NULL) == ZE_RESULT_SUCCESS;
    char *text = has_text ? calloc(1, bytes + 1) : NULL;
    if (text != NULL) {
        ze->api.log_text(log, &bytes, text);
    }
    const qm_status status = qm_compiler_failure("Level Zero's compiler", text);
    free(text);
    return status;
}

static qm_status create_module(const qm_ze *ze, unsigned format, const void *input, size_t bytes,
                               ze_module_handle_t *module) {
    const ze_module_desc_t description = {
        .stype = ZE_STRUCTURE_TYPE_MODULE_DESC,
        .format = format,
        .inputSize = bytes,
        .pInputModule = input,
        .pBuildFlags = "-ze-fp32-correctly-rounded-divide-sqrt",
    };
    ze_module_build_log_handle_t log = NULL;
    const ze_result_t result =
        ze->api.module_create(ze->context, ze->device, &description, module, &log);
    const qm_status status = result == ZE_RESULT_ERROR_MODULE_BUILD_FAILURE
                                 ? report_log(ze, log)
                                 : qm_ze_check(result, "loading a program");
    if (log != NULL) {
        ze->api.log_destroy(log);
    }
    return status;
}

static qm_status take_binary(const qm_ze *ze, ze_module_handle_t module, void **binary,
                             size_t *bytes) {
    QM_TRY(qm_ze_check(ze->api.module_binary(module, bytes, NULL), "zeModuleGetNativeBinary"));
    *binary = malloc(*bytes + 1);
    if (*binary == NULL) {
        return qm_out_of_memory();
    }
    const ze_result_t result = ze->api.module_binary(module, bytes, *binary);
    if (result != ZE_RESULT_SUCCESS) {
        free(*binary);
    }
    return qm_ze_check(result, "zeModuleGetNativeBinary");
}

qm_status qm_ze_compile(void *context, const char *source, void **binary, size_t *bytes) {
    const qm_ze *ze = context;
    void *spirv = NULL;
    size_t spirv_bytes = 0;
    QM_TRY(qm_ocloc_compile(&ze->ocloc, ze->properties.deviceId, source, &spirv, &spirv_bytes));
    ze_module_handle_t module = NULL;
    qm_status status = create_module(ze, ZE_MODULE_FORMAT_IL_SPIRV, spirv, spirv_bytes, &module);
    free(spirv);
    if (status == QM_OK) {
        status = take_binary(ze, module, binary, bytes);
        ze->api.module_destroy(module);
    }
    return status;
}

static qm_status create_kernel(const qm_ze *ze, const char *name, uint32_t threads,
                               qm_ze_kernel *kernel) {
    const ze_kernel_desc_t description = {.stype = ZE_STRUCTURE_TYPE_KERNEL_DESC,
                                          .pKernelName = name};
    QM_TRY(qm_ze_check(ze->api.kernel_create(kernel->module, &description, &kernel->handle),
                       "zeKernelCreate"));
    return qm_ze_check(ze->api.set_group_size(kernel->handle, threads, 1, 1),
                       "zeKernelSetGroupSize");
}

qm_status qm_ze_load(void *context, const void *binary, size_t bytes,
                     const qm_gpu_entry_point *entry, void **function) {
    const qm_ze *ze = context;
    ze_module_handle_t module = NULL;
    QM_TRY(create_module(ze, ZE_MODULE_FORMAT_NATIVE, binary, bytes, &module));
    qm_ze_kernel *kernel = calloc(1, sizeof *kernel);
    if (kernel == NULL) {
        ze->api.module_destroy(module);
        return qm_out_of_memory();
    }
    pthread_mutex_init(&kernel->lock, NULL);
    kernel->module = module;
    const qm_status status = create_kernel(ze, entry->name, entry->threads, kernel);
    if (status != QM_OK) {
        qm_ze_unload(context, kernel);
        return status;
    }
    *function = kernel;
    return QM_OK;
}

void qm_ze_unload(void *context, void *function) {
    const qm_ze *ze = context;
    qm_ze_kernel *kernel = function;
    if (kernel->handle != NULL) {
        ze->api.kernel_destroy(kernel->handle);
    }
    ze->api.module_destroy(kernel->module);
    pthread_mutex_destroy(&kernel->lock);
    free(kernel);
}

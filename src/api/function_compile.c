/* Compiles TTIR for a device, and loads the result. */
#include "api/function.h"
#include "compiler/pipeline.h"
#include "compiler/toolchain.h"

#include <stdlib.h>

qm_status qm_function_compile(qm_device *device, const char *ttir, size_t length,
                              const qm_compile_options *options, qm_function **function) {
    QM_TRY(qm_device_check(device));
    QM_TRY(qm_check_pointer(ttir, "ttir"));
    ir_job job = {
        ttir, length, {.scratch_bytes = device->limits.private_bytes}, .product = IR_PRODUCT_C};
    QM_TRY(qm_read_sized(&job.options, sizeof job.options, options, "qm_compile_options"));
    QM_TRY(qm_device_target(device, &job.machine.target));
    char *source = NULL;
    QM_TRY(ir_translate(&job, &source));
    qm_cache_entry built;
    const qm_status status =
        ir_build(source, job.machine.target, IR_SHARED_OBJECT, job.options.always_compile, &built);
    free(source);
    return status == QM_OK ? qm_function_load(device, built.path, function) : status;
}

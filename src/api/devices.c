/* The list of back ends. */
#include "backend/cpu/cpu.h"
#include "backend/gpu/gpu.h"
#include "backend/hexagon/host/hexagon.h"

#include <string.h>

static const qm_backend *const backends[] = {
    &qm_cpu_backend,        &qm_emulated_hexagon_backend, &qm_cuda_backend,    &qm_hip_backend,
    &qm_level_zero_backend, &qm_opencl_backend,           &qm_hexagon_backend,
};

const char *qm_device_name(size_t index) {
    return index < QM_COUNT(backends) ? backends[index]->name : NULL;
}

qm_status qm_device_open(const char *name, const qm_device_options *options, qm_device **device) {
    QM_TRY(qm_check_pointer(device, "device"));
    for (size_t i = 0; i < QM_COUNT(backends); i++) {
        if (name == NULL || strcmp(name, backends[i]->name) == 0) {
            return qm_device_create(backends[i], options, device);
        }
    }
    return QM_FAIL(QM_ERR_DEVICE, "there is no device '%s' ('qmill devices' lists them)", name);
}

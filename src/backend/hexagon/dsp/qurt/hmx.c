/* The matrix unit, which one thread has at a time. No device has run this. */
#include "backend/hexagon/dsp/qurt/qurt.h"

static atomic_uint is_taken;

qm_status qm_port_start_hmx(void) {
    if (!compute_resource_attr_set_hmx_param || !compute_resource_hmx_lock ||
        !compute_resource_hmx_unlock) {
        return QM_FAIL(QM_ERR_DEVICE, "the DSP's firmware has no lock for HMX: unset QMILL_HMX");
    }
    static uint8_t client;
    hap_power_request request = {HAP_POWER_HMX};
    request.hmx_on = true;
    const int error = HAP_power_set(&client, &request);
    if (error != 0) { /* locking it without power would reset the DSP */
        return QM_FAIL(QM_ERR_DEVICE, "the DSP refuses to power HMX (error 0x%x): unset QMILL_HMX",
                       error);
    }
    return QM_OK;
}

static void pass_on(void) {
    atomic_store(&is_taken, 0);
    qm_platform_wake(&is_taken);
}

bool qm_port_lock_hmx(const void *scales) {
    while (atomic_exchange(&is_taken, 1) != 0) {
        qm_platform_wait(&is_taken, 1);
    }
    if (compute_resource_hmx_lock(qm_vtcm_context()) != 0) {
        pass_on();
        return false;
    }
    qmill_hardware.hmx_load_scales(scales);
    return true;
}

void qm_port_multiply_tiles(const void *activations, const void *weights, size_t count,
                            void *result) {
    qmill_hardware.hmx_clear();
    qmill_hardware.hmx_multiply(activations, weights, count * QM_HMX_TILE_BYTES - 1);
    qmill_hardware.hmx_store(result);
}

void qm_port_unlock_hmx(void) {
    compute_resource_hmx_unlock(qm_vtcm_context());
    pass_on();
}

/* Tasks that were loaded from shared objects. Their device owns them. */
#ifndef QM_RUNTIME_MODULE_H
#define QM_RUNTIME_MODULE_H

#include "runtime/device.h"

struct qm_module {
    qm_device *device;
    qm_module *next;

    qm_task_fn task; /* on a device that runs host functions */
    uint32_t handle; /* on any other: its number there, from 1 */
    void *owner;     /* the back end's */
};

/* Call it once nothing is in flight. */
void qm_modules_free(qm_device *device);

#endif

/* A compiled kernel on a device, as loading, launching and reading its journal share it. */
#ifndef QM_API_FUNCTION_H
#define QM_API_FUNCTION_H

#include "compiler/target.h"
#include "runtime/launch.h"

#include <qmill/compiler.h>

struct qm_function {
    qm_device *device;
    const qm_module *module;
    qm_buffer *workspace;
    qm_buffer *journal;
    qm_manifest manifest;
    char strings[];
};

/* The strings are the kernel's name, then the prefix of each print, then the place of each loop. */
enum { QM_NAME_STRING, QM_FIRST_PRINT_STRING };

/* "" past the last. */
const char *qm_function_string(const qm_function *function, size_t index);

/* What kernels for this device are compiled for. Fails if it runs none. */
qm_status qm_device_target(const qm_device *device, const ir_target **target);

#endif

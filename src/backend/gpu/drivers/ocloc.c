#include "backend/gpu/drivers/ocloc.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The files that a run made, in memory. */
typedef struct outputs {
    uint32_t count;
    uint8_t **data;
    uint64_t *bytes;
    char **names;
} outputs;

qm_status qm_ocloc_open(qm_ocloc *ocloc) {
    static const char *const files[] = {"libocloc.so", NULL};
    static const char *const symbols[] = {"oclocInvoke", "oclocFreeOutput", NULL};
    return qm_library_bind(files, symbols, ocloc);
}

/* A copy of the file with that extension, and a zero after it; or NULL. */
static void *copy_output(const outputs *made, const char *extension, size_t *bytes) {
    for (size_t i = 0; i < made->count; i++) {
        const char *dot = strrchr(made->names[i], '.');
        if (dot != NULL && strcmp(dot, extension) == 0) {
            *bytes = made->bytes[i];
            void *copy = calloc(1, *bytes + 1);
            return copy ? memcpy(copy, made->data[i], *bytes) : NULL;
        }
    }
    return NULL;
}

qm_status qm_ocloc_compile(const qm_ocloc *ocloc, uint32_t device_id, const char *source,
                           void **spirv, size_t *bytes) {
    char device[16];
    snprintf(device, sizeof device, "0x%04x", device_id);
    const char *name = "kernel.cl";
    const char *arguments[] = {
        "ocloc",    "compile",
        "-q",       "-spv_only",
        "-file",    name,
        "-device",  device,
        "-options", "-w -cl-std=CL3.0 -cl-fp32-correctly-rounded-divide-sqrt -DFOR_INTEL"};
    const uint8_t *text = (const uint8_t *)source;
    const uint64_t length = strlen(source) + 1;
    outputs made = {0};
    const int result =
        ocloc->invoke(QM_COUNT(arguments), arguments, 1, &text, &length, &name, 0, NULL, NULL, NULL,
                      &made.count, &made.data, &made.bytes, &made.names);
    *spirv = result == 0 ? copy_output(&made, ".spv", bytes) : NULL;
    qm_status status = QM_OK;
    if (*spirv == NULL) {
        char *log = copy_output(&made, ".log", bytes);
        status = qm_compiler_failure("ocloc", log);
        free(log);
    }
    ocloc->free_outputs(&made.count, &made.data, &made.bytes, &made.names);
    return status;
}

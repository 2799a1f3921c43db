/* Level Zero takes SPIR-V and has no front end. Intel's driver comes with one, libocloc. */
#ifndef QM_BACKEND_GPU_DRIVERS_OCLOC_H
#define QM_BACKEND_GPU_DRIVERS_OCLOC_H

#include "backend/gpu/drivers/library.h"

/* The vendor's ocloc_api.h is C++, so these are declared here in any case. */
typedef struct qm_ocloc {
    int (*invoke)(unsigned argument_count, const char **arguments, uint32_t source_count,
                  const uint8_t **sources, const uint64_t *source_bytes, const char **source_names,
                  uint32_t header_count, const uint8_t **headers, const uint64_t *header_bytes,
                  const char **header_names, uint32_t *output_count, uint8_t ***outputs,
                  uint64_t **output_bytes, char ***output_names);
    int (*free_outputs)(uint32_t *count, uint8_t ***outputs, uint64_t **bytes, char ***names);
} qm_ocloc;

qm_status qm_ocloc_open(qm_ocloc *ocloc);

/* From OpenCL C, for the GPU with this PCI device id. The caller frees `spirv`. */
qm_status qm_ocloc_compile(const qm_ocloc *ocloc, uint32_t device_id, const char *source,
                           void **spirv, size_t *bytes);

#endif

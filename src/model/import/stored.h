/* Finding a GGUF tensor's elements in a checkpoint, which may store them in several forms. */
#ifndef QM_MODEL_IMPORT_STORED_H
#define QM_MODEL_IMPORT_STORED_H

#include "model/import/config.h"
#include "model/import/safetensors.h"
#include "model/quantize/source.h"

/* These check the stored shape, and mark what they find as used. */

qm_status qm_stored_tensor(qm_checkpoint *checkpoint, const char *name, qm_tensor_shape shape,
                           qm_source_tensor *tensor);

/* The matrices of all the experts. The caller frees the tensor's slices, even after a failure. */
qm_status qm_stored_experts(qm_checkpoint *checkpoint, const qm_model_type *type,
                            qm_tensor_role role, qm_tensor_name name, qm_tensor_shape shape,
                            qm_source_tensor *tensor);

/* Their biases, by the name of the matrices. Only interleaved experts have any. */
qm_status qm_stored_expert_biases(qm_checkpoint *checkpoint, qm_tensor_role role,
                                  qm_tensor_name name, qm_tensor_shape shape,
                                  qm_source_tensor *tensor);

#endif

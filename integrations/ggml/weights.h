/* The buffer type that packs weights. */
#ifndef QM_GGML_WEIGHTS_H
#define QM_GGML_WEIGHTS_H

#include "plugin.h"

extern host_buffer_type packing_type;

void init_packing_type(host_device *device);

bool is_in_packing_buffer(const host_tensor *tensor);

/* Keeps all weights as they are, so that a plan can be made with the two functions below. */
void lock_weights(void);
void unlock_weights(void);

/* The tensor's packed form, or NULL if its bytes are at its address. */
const qm_tensor *packed_weights_of(const host_tensor *tensor);

/* Puts the bytes of a tensor, or of what it is a view of, at their address for good. */
void unpack_weights(const host_tensor *tensor);

/* Changes whenever weights do so in a way that a plan could have missed. */
uint64_t weights_version(void);

/* Those of all the models that are loaded. */
size_t packed_bytes_held(void);

#endif

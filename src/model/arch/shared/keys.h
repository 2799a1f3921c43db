/* A config as GGUF metadata: the keys that begin with the architecture's name. */
#ifndef QM_MODEL_ARCH_SHARED_KEYS_H
#define QM_MODEL_ARCH_SHARED_KEYS_H

#include "model/arch/shared/config.h"

#include <qmill/gguf.h>

/* Fills in a zeroed config. Release it even after a failure. */
qm_status qm_config_read(const qm_gguf *file, qm_config *config);

qm_status qm_config_write(const qm_config *config, qm_gguf_writer *writer);

#endif

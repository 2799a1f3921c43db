/* The fields of config.json that describe RoPE. */
#ifndef QM_MODEL_IMPORT_ROPE_H
#define QM_MODEL_IMPORT_ROPE_H

#include "model/import/settings.h"

/* Gives RoPE to the usual layer and to the sliding one, whose head sizes must be known. */
void qm_import_rope(qm_settings *settings, qm_config *config);

/* Writes the entries of one of the tensors of divisors, and returns whether the model has it. */
bool qm_import_rope_divisors(qm_settings *settings, const qm_config *config, uint32_t role,
                             float *divisors);

#endif

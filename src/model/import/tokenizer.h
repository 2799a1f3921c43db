/* A folder's tokenizer, chat templates and settings for generation, as GGUF metadata. */
#ifndef QM_MODEL_IMPORT_TOKENIZER_H
#define QM_MODEL_IMPORT_TOKENIZER_H

#include "model/import/json.h"
#include "model/warnings.h"

/* `config` is config.json, and `vocab_size` the number of embeddings. */
qm_status qm_import_tokenizer(const char *folder, const json_t *config, uint32_t vocab_size,
                              const qm_warnings *warnings, qm_gguf_writer *writer);

#endif

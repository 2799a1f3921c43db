/* A folder's tokenizer, special tokens and chat template, as GGUF metadata. */
#ifndef QM_MODEL_IMPORT_TOKENIZER_H
#define QM_MODEL_IMPORT_TOKENIZER_H

#include "model/import/json.h"

/* `config` is config.json. The vocabulary is padded to `vocab_size`, the rows of the embeddings. */
qm_status qm_import_tokenizer(const char *folder, const json_t *config, uint32_t vocab_size,
                              qm_gguf_writer *writer);

#endif

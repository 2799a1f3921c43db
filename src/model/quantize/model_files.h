/* Which files make up a model on disk, so that no output replaces one of them. */
#ifndef QM_MODEL_QUANTIZE_MODEL_FILES_H
#define QM_MODEL_QUANTIZE_MODEL_FILES_H

#include <qmill/status.h>

#include <sys/stat.h>

typedef enum qm_model_part {
    QM_NOT_OF_MODEL,
    QM_BESIDE_MODEL, /* in a checkpoint's folder, but of a kind that is not read, such as a log */
    QM_PART_OF_MODEL,
} qm_model_part;

/* What `file` is to a model. `path` names a GGUF, the first of its shards, or a folder. */
qm_status qm_find_model_part(const char *path, const struct stat *file, qm_model_part *part);

bool qm_is_folder(const char *path);

/* Fails if the output would replace one of a source's files. */
qm_status qm_protect_model(const char *source, const char *output);

#endif

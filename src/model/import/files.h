/* The files of a Hugging Face folder. */
#ifndef QM_MODEL_IMPORT_FILES_H
#define QM_MODEL_IMPORT_FILES_H

#include "base/mapped_file.h"

bool qm_file_exists(const char *folder, const char *name);

/* qm_map_file(), with the path in its messages. */
qm_status qm_file_map(const char *folder, const char *name, qm_string *contents);

#endif

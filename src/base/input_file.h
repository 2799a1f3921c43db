#ifndef QM_BASE_INPUT_FILE_H
#define QM_BASE_INPUT_FILE_H

#include <qmill/status.h>

/* Reads a whole file into new memory, with a zero after it. The caller frees `data`. */
qm_status qm_read_file(const char *path, void **data, size_t *bytes);

#endif

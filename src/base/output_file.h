/* A file that appears whole or not at all. The bytes go to a temporary file beside the target,
 * which takes the target's name once they are on the disk. A device, a pipe or an inherited
 * descriptor such as /dev/stdout cannot be replaced, and is written directly. */
#ifndef QM_BASE_OUTPUT_FILE_H
#define QM_BASE_OUTPUT_FILE_H

#include <qmill/status.h>

typedef struct qm_output_file qm_output_file;

qm_status qm_output_file_open(const char *path, qm_output_file **file);

/* After one failure, every later write and the finish fail in the same way. */
qm_status qm_output_file_write(qm_output_file *file, const void *data, size_t bytes);

qm_status qm_output_file_finish(qm_output_file *file);

/* Frees the file, and removes what was written unless it was finished. Takes NULL. */
void qm_output_file_close(qm_output_file *file);

/* All of the above, for contents that are at hand. */
qm_status qm_output_file_save(const char *path, const void *data, size_t bytes);

#endif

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

/* Opens, writes, finishes and closes a file in one call. */
qm_status qm_output_file_save(const char *path, const void *data, size_t bytes);

/* The rest is for a program that owns its process. It reaches the files that the libraries write on
 * the program's behalf. Call it from one thread, while no other opens an output. */

/* From now on, opening a path fails if `guard` does. */
void qm_output_set_guard(qm_status (*guard)(const char *path));

/* Opens `path` ahead of its writer, whom qm_output_file_open() then gives the same file. Finishing
 * it puts the bytes on the disk, but leaves the target alone until qm_output_commit_held(). */
qm_status qm_output_hold(const char *path, qm_output_file **file);

/* Whether the bytes would go straight to a device, a pipe or a descriptor. */
bool qm_output_path_is_direct(const char *path);

/* Whether both would be renamed to one name in one folder. */
bool qm_output_files_share_target(const qm_output_file *a, const qm_output_file *b);

/* A name under which a held file can be read until it is committed. Ask before it is written. */
qm_status qm_output_held_name(const char *path, const char **name);

/* Renames the finished held files to their targets. The first that was held is renamed last. */
qm_status qm_output_commit_held(void);

/* Frees the held files, and removes those that were not committed. */
void qm_output_release_held(void);

#endif

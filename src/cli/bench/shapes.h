/* Models with random weights, for timing without a download. */
#ifndef QM_CLI_BENCH_SHAPES_H
#define QM_CLI_BENCH_SHAPES_H

#include <qmill/gguf.h>

#define CLI_SHAPE_NAMES "1b|8b|moe|qwen35|gemma3|gpt-oss"

/* Writes a model of such a shape, with the types of a mix such as q4_k_m and no vocabulary. */
qm_status cli_write_shape(const char *shape_name, const char *mix, const char *path);

/* `path` has PATH_MAX bytes, and gets the name of a file that the caller must remove. */
qm_status cli_write_temporary_shape(const char *name, const char *mix, char *path);

#endif

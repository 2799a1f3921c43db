/* The macros that specialise the kernels' source, written as text ahead of it. */
#ifndef QM_BACKEND_GPU_MACROS_H
#define QM_BACKEND_GPU_MACROS_H

#include "format/format.h"

#include <stdio.h>

/* macros.c */
void qm_gpu_define(FILE *text, const char *name, size_t value);
void qm_gpu_define_floats(FILE *text, const char *name, const float *values, size_t count);

/* format_macros.c: a format's layout for kernels/blocks.cl, and the rotation's constants. */
void qm_gpu_define_format(FILE *text, const qm_format *format);
void qm_gpu_define_rotation(FILE *text);

/* How many groups of a quantized format a piece of QM_GPU_PIECE elements touches. */
size_t qm_gpu_groups_in_piece(const qm_format *format);

#endif

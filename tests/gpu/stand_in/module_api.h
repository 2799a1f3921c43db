/* What the stand-ins for CUDA and HIP share. */
#ifndef QM_TESTS_GPU_MODULE_API_H
#define QM_TESTS_GPU_MODULE_API_H

#include "gpu/stand_in/machine.h"

enum { OUT_OF_RESOURCES = 701, LAUNCH_FAILED = 719, NOT_SUPPORTED = 801 };

/* HIP's, or -1 when calls need a CUDA context instead. */
extern _Atomic int opened_device;

/* The result of a call that needs a device, after it has done its work. */
unsigned outcome(void);

unsigned put_text(char *to, size_t size, const char *text);
void check_grid(size_t groups, size_t threads, size_t other_dimensions, size_t extra_local_bytes);
unsigned build(void *program, const char *prelude_word, const char *target, int option_count,
               const char *const *options);

#endif

#include "gpu/stand_in/module_api.h"

#include <stdio.h>
#include <string.h>

enum { COMPILATION_FAILED = 6 };

_Atomic int opened_device;

unsigned outcome(void) {
    require(opened_device < 0 ? pushed_contexts > 0 : current_device == opened_device,
            "the device's context must be current");
    return stand_in.lost ? LAUNCH_FAILED : 0;
}

unsigned put_text(char *to, size_t size, const char *text) {
    snprintf(to, size, "%s", text);
    return 0;
}

void check_grid(size_t groups, size_t threads, size_t other_dimensions, size_t extra_local_bytes) {
    require(groups > 0 && threads > 0 && threads <= 1024 && groups * threads <= UINT32_MAX,
            "a launch has up to 1,024 threads in a group, and under 2^32 in all");
    require(other_dimensions == 1 && extra_local_bytes == 0,
            "the stand-in has one dimension, and local memory as its kernel asks");
}

unsigned build(void *program, const char *prelude_word, const char *target, int option_count,
               const char *const *options) {
    require(option_count > 0 && strcmp(options[0] + strlen("--gpu-architecture="), target) == 0,
            "a program must be built for the device");
    return compile_source(live(program, TEXT)->data, prelude_word) ? 0 : COMPILATION_FAILED;
}

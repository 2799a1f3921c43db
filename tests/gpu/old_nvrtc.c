/* The stand-in's NVRTC 12. It has the stand-in's other functions, as it is linked to that. */
#include "backend/gpu/drivers/abi/cuda.h"

#include <string.h>

static const int targets[] = {50, 61, 70, 75, 86, 90};

nvrtcResult nvrtcGetNumSupportedArchs(int *count) {
    *count = sizeof targets / sizeof *targets;
    return 0;
}

nvrtcResult nvrtcGetSupportedArchs(int *supported) {
    memcpy(supported, targets, sizeof targets);
    return 0;
}

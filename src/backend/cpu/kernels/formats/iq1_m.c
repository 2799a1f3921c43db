#include "format/layouts.h"

#define KERNEL_NAME qm_iq1_m
#define FORMAT qm_format_iq1_m

enum {
    TYPE = QM_TYPE_IQ1_M,
    BLOCK_SIZE = 256,
    BLOCK_BYTES = 56,
    GROUP_SIZE = 16,
    GREATEST_LEVEL = 9,
};

#include "backend/cpu/kernels/lattice_blocks.h"

#include "format/layouts.h"

#define KERNEL_NAME qm_iq1_s
#define FORMAT qm_format_iq1_s

enum {
    TYPE = QM_TYPE_IQ1_S,
    BLOCK_SIZE = 256,
    BLOCK_BYTES = 50,
    GROUP_SIZE = 32,
    GREATEST_LEVEL = 9,
};

#include "backend/cpu/kernels/lattice_blocks.h"

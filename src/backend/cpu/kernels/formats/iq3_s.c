#include "format/layouts.h"

#define KERNEL_NAME qm_iq3_s
#define FORMAT qm_format_iq3_s

enum {
    TYPE = QM_TYPE_IQ3_S,
    BLOCK_SIZE = 256,
    BLOCK_BYTES = 110,
    GROUP_SIZE = 32,
    GREATEST_LEVEL = 15,
};

#include "backend/cpu/kernels/lattice_blocks.h"

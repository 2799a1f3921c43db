#include "format/layouts.h"

#define KERNEL_NAME qm_iq2_s
#define FORMAT qm_format_iq2_s

enum {
    TYPE = QM_TYPE_IQ2_S,
    BLOCK_SIZE = 256,
    BLOCK_BYTES = 82,
    GROUP_SIZE = 16,
    GREATEST_LEVEL = 43,
};

#include "backend/cpu/kernels/lattice_blocks.h"

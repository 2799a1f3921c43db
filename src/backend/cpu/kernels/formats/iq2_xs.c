#include "format/layouts.h"

#define KERNEL_NAME qm_iq2_xs
#define FORMAT qm_format_iq2_xs

enum {
    TYPE = QM_TYPE_IQ2_XS,
    BLOCK_SIZE = 256,
    BLOCK_BYTES = 74,
    GROUP_SIZE = 16,
    GREATEST_LEVEL = 43,
};

#include "backend/cpu/kernels/lattice_blocks.h"

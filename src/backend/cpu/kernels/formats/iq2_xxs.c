#include "format/layouts.h"

#define KERNEL_NAME qm_iq2_xxs
#define FORMAT qm_format_iq2_xxs

enum {
    TYPE = QM_TYPE_IQ2_XXS,
    BLOCK_SIZE = 256,
    BLOCK_BYTES = 66,
    GROUP_SIZE = 32,
    GREATEST_LEVEL = 43,
};

#include "backend/cpu/kernels/lattice_blocks.h"

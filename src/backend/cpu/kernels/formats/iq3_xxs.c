#include "format/layouts.h"

#define KERNEL_NAME qm_iq3_xxs
#define FORMAT qm_format_iq3_xxs

enum {
    TYPE = QM_TYPE_IQ3_XXS,
    BLOCK_SIZE = 256,
    BLOCK_BYTES = 98,
    GROUP_SIZE = 32,
    GREATEST_LEVEL = 62,
};

#include "backend/cpu/kernels/lattice_blocks.h"

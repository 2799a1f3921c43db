/* Enough of ELF to load a freestanding shared object for Hexagon. It trusts nothing in the file. */
#ifndef QM_BACKEND_HEXAGON_DSP_SIM_ELF_H
#define QM_BACKEND_HEXAGON_DSP_SIM_ELF_H

#include "base/common.h"

typedef struct qm_elf {
    const uint8_t *file;
    size_t file_bytes;
    uint32_t (*import)(const char *name); /* an address, or 0 if there is no such symbol */
    uint8_t *image;
    size_t image_bytes;
} qm_elf;

/* Sets `image_bytes`. The caller then gives `image` as many zeros. */
qm_status qm_elf_measure(qm_elf *elf);

/* Fills the image, and finds a symbol's offset in it. */
qm_status qm_elf_link(qm_elf *elf, const char *entry, size_t *offset);

static inline bool qm_elf_same_name(const char *a, const char *b) {
    for (; *a != '\0' && *a == *b; a++, b++) {
    }
    return *a == *b;
}

#endif

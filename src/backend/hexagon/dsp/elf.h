/* Enough of ELF to link a freestanding shared object for Hexagon. It trusts nothing in the file. */
#ifndef QM_BACKEND_HEXAGON_DSP_ELF_H
#define QM_BACKEND_HEXAGON_DSP_ELF_H

#include "base/common.h"

typedef struct qm_elf {
    uint8_t *file;
    size_t file_bytes;
    uint32_t (*import)(const char *name); /* an address, or 0 if there is no such symbol */
    uint8_t *image;
    size_t image_bytes;
    bool suits_devices; /* it has at most two loadable segments, each on pages of its own */
} qm_elf;

/* Call this first. It sets `image_bytes` and `suits_devices`. */
qm_status qm_elf_measure(qm_elf *elf);

/* A function's offset in the image. */
qm_status qm_elf_find(qm_elf *elf, const char *name, size_t *offset);

/* Loads the file into an image of zeros. A weak import may be missing. */
qm_status qm_elf_link(qm_elf *elf);

/* Between these two, another loader can make the image without knowing any import. The first
 * changes the file, and the second the image. */
qm_status qm_elf_weaken_imports(qm_elf *elf);
qm_status qm_elf_bind_imports(qm_elf *elf);

static inline bool qm_elf_same_name(const char *a, const char *b) {
    for (; *a != '\0' && *a == *b; a++, b++) {
    }
    return *a == *b;
}

typedef struct qm_elf_export {
    const char *name;
    void (*address)(void);
} qm_elf_export;

#define QM_ELF_EXPORT(name)                                                                        \
    { #name, (void (*)(void))(name) }

static inline uint32_t qm_elf_look_up(const qm_elf_export *exports, size_t count,
                                      const char *name) {
    for (size_t i = 0; i < count; i++) {
        if (qm_elf_same_name(name, exports[i].name)) {
            return (uint32_t)(uintptr_t)exports[i].address;
        }
    }
    return 0;
}

#endif

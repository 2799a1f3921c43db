/* The firmware's loader. */
#include "backend/hexagon/dsp/elf.h"
#include "backend/hexagon/sim/dsp/shell.h"
#include "base/platform.h"

#define EXPORT(result, name, parameters) QM_ELF_EXPORT(name),

static uint32_t find_export(const char *name) {
    static const qm_elf_export exports[] = {QM_QURT_IMPORTS(EXPORT)
                                                QM_QURT_OPTIONAL_IMPORTS(EXPORT)};
    const bool is_too_new =
        qm_shell_machine.architecture < 0x75 && qm_elf_same_name(name, "HAP_mmap2");
    return is_too_new ? 0 : qm_elf_look_up(exports, QM_COUNT(exports), name);
}

/* Only one thread loads at a time. */
char *qm_thread_error_text(void) {
    static char text[QM_ERROR_BYTES];
    return text;
}

static qm_status load(qm_elf *elf, bool is_strict) {
    QM_TRY(qm_elf_measure(elf));
    if (is_strict && !elf->suits_devices) {
        return QM_FAIL(QM_ERR_DATA, "a device takes two loadable segments, on pages of their own");
    }
    elf->image = qm_shell_pages(elf->image_bytes, LINUX_READ_WRITE_RUN);
    return elf->image ? qm_elf_link(elf) : qm_out_of_memory();
}

static void *open_object(const void *object, size_t bytes, bool is_strict) {
    qm_elf *elf = malloc(sizeof *elf);
    if (elf == NULL) {
        qm_out_of_memory();
        return NULL;
    }
    *elf = (qm_elf){(uint8_t *)object, bytes, find_export};
    if (load(elf, is_strict) != QM_OK) {
        dlclose(elf);
        return NULL;
    }
    return elf;
}

void *qm_shell_load_skel(const void *object, size_t bytes) {
    return open_object(object, bytes, true);
}

/* Unlike a device, this also loads a module with the linker's default four segments. */
void *dlopenbuf(const char *name, const void *object, int bytes, int flags) {
    (void)name;
    (void)flags;
    return open_object(object, (size_t)bytes, false);
}

void *dlsym(void *library, const char *name) {
    qm_elf *elf = library;
    size_t offset = 0;
    return qm_elf_find(elf, name, &offset) == QM_OK ? elf->image + offset : NULL;
}

int dlclose(void *library) {
    qm_elf *elf = library;
    if (elf->image != NULL) {
        qm_shell_free_pages(elf->image, elf->image_bytes);
    }
    free(elf);
    return 0;
}

const char *dlerror(void) {
    return qm_last_error();
}

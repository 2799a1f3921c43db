#include "backend/hexagon/dsp/sim/elf.h"

#include "backend/hexagon/protocol.h"

enum { MOST_IMAGE_BYTES = 256 << 20 };
enum { TYPE_SHARED = 3, MACHINE_HEXAGON = 164 };
enum { SEGMENT_LOAD = 1, SEGMENT_THREAD_LOCAL = 7, SECTION_RELOCATIONS = 4, SECTION_SYMBOLS = 11 };
enum { RELOCATE_WORD = 6, RELOCATE_DATA = 33, RELOCATE_JUMP = 34, RELOCATE_RELATIVE = 35 };

typedef struct elf_header {
    uint8_t identity[16];
    uint16_t type, machine;
    uint32_t version, entry, segments_at, sections_at, flags;
    uint16_t bytes, segment_bytes, segment_count, section_bytes, section_count, names_section;
} elf_header;

typedef struct elf_segment {
    uint32_t type, offset, address, physical_address, file_bytes, bytes, flags, alignment;
} elf_segment;

typedef struct elf_section {
    uint32_t name, type, flags, address, offset, bytes, link, info, alignment, entry_bytes;
} elf_section;

typedef struct elf_symbol {
    uint32_t name, value, bytes;
    uint8_t info, other;
    uint16_t section; /* 0: another object defines it */
} elf_symbol;

typedef struct elf_relocation {
    uint32_t address, info, addend;
} elf_relocation;

typedef struct loader {
    qm_elf *elf;
    elf_header header;
    elf_section symbols;
    elf_section names;
    uint64_t bytes_used; /* of the file, by segments and relocations */
} loader;

static qm_status corrupt(void) {
    return QM_FAIL(QM_ERR_DATA, "the object is truncated or corrupt");
}

/* Copies entry `index` of a table out of the file. */
static qm_status read_entry(const loader *l, uint32_t table, uint32_t index, void *entry,
                            size_t bytes) {
    const uint64_t at = table + (uint64_t)index * bytes;
    if (at + bytes > l->elf->file_bytes) {
        return corrupt();
    }
    __builtin_memcpy(entry, l->elf->file + at, bytes);
    return QM_OK;
}

/* Tables that named the same bytes again and again would take hours to follow. */
static qm_status use_bytes(loader *l, uint32_t bytes) {
    l->bytes_used += bytes;
    return l->bytes_used <= 2 * (uint64_t)l->elf->file_bytes ? QM_OK : corrupt();
}

static qm_status read_section(const loader *l, uint32_t index, elf_section *section) {
    return read_entry(l, l->header.sections_at, index, section, sizeof *section);
}

/* Without an image it only finds the image's size. */
static qm_status place_segments(loader *l) {
    for (uint32_t i = 0; i < l->header.segment_count; i++) {
        elf_segment s;
        QM_TRY(read_entry(l, l->header.segments_at, i, &s, sizeof s));
        if (s.type == SEGMENT_THREAD_LOCAL) {
            return QM_FAIL(QM_ERR_UNSUPPORTED, "a module cannot have thread-local variables");
        }
        if (s.type != SEGMENT_LOAD) {
            continue;
        }
        QM_TRY(use_bytes(l, s.file_bytes));
        const uint64_t end = (uint64_t)s.address + s.bytes;
        if (end > (l->elf->image ? l->elf->image_bytes : MOST_IMAGE_BYTES) ||
            s.file_bytes > s.bytes) {
            return corrupt();
        }
        l->elf->image_bytes = qm_max(l->elf->image_bytes, (size_t)end);
        QM_TRY(l->elf->image ? read_entry(l, s.offset, 0, l->elf->image + s.address, s.file_bytes)
                             : QM_OK);
    }
    return QM_OK;
}

static qm_status read_symbol(const loader *l, uint32_t index, elf_symbol *symbol,
                             char name[QM_DSP_ENTRY_BYTES]) {
    QM_TRY(read_entry(l, l->symbols.offset, index, symbol, sizeof *symbol));
    const uint64_t at = (uint64_t)l->names.offset + symbol->name;
    if (at >= l->elf->file_bytes || symbol->value > l->elf->image_bytes) {
        return corrupt();
    }
    __builtin_memset(name, 0, QM_DSP_ENTRY_BYTES);
    __builtin_memcpy(name, l->elf->file + at,
                     qm_min(QM_DSP_ENTRY_BYTES - 1, l->elf->file_bytes - (size_t)at));
    return QM_OK;
}

static qm_status resolve(const loader *l, uint32_t index, uint32_t *address) {
    elf_symbol symbol;
    char name[QM_DSP_ENTRY_BYTES];
    QM_TRY(read_symbol(l, index, &symbol, name));
    if (symbol.section != 0) {
        *address = (uint32_t)(uintptr_t)l->elf->image + symbol.value;
        return QM_OK;
    }
    *address = l->elf->import(name);
    return *address ? QM_OK
                    : QM_FAIL(QM_ERR_UNSUPPORTED, "it needs '%s', which the DSP lacks", name);
}

static qm_status relocate(loader *l, const elf_section *section) {
    QM_TRY(use_bytes(l, section->bytes));
    for (uint32_t i = 0; i < section->bytes / sizeof(elf_relocation); i++) {
        elf_relocation r;
        QM_TRY(read_entry(l, section->offset, i, &r, sizeof r));
        const uint32_t type = r.info & 0xFF;
        uint32_t value = (uint32_t)(uintptr_t)l->elf->image;
        if (type == RELOCATE_WORD || type == RELOCATE_DATA || type == RELOCATE_JUMP) {
            QM_TRY(resolve(l, r.info >> 8, &value));
        } else if (type != RELOCATE_RELATIVE) {
            return QM_FAIL(QM_ERR_UNSUPPORTED, "it has a relocation of type %u: use -fPIC", type);
        }
        if ((uint64_t)r.address + sizeof value > l->elf->image_bytes) {
            return corrupt();
        }
        value += r.addend;
        __builtin_memcpy(l->elf->image + r.address, &value, sizeof value);
    }
    return QM_OK;
}

static qm_status find_symbols(loader *l) {
    for (uint32_t i = 0; i < l->header.section_count; i++) {
        QM_TRY(read_section(l, i, &l->symbols));
        if (l->symbols.type == SECTION_SYMBOLS) {
            return read_section(l, l->symbols.link, &l->names);
        }
    }
    return corrupt();
}

static qm_status open_file(qm_elf *elf, loader *l) {
    *l = (loader){elf};
    QM_TRY(read_entry(l, 0, 0, &l->header, sizeof l->header));
    l->header.identity[4] = '\0';
    if (!qm_elf_same_name((const char *)l->header.identity, "\177ELF") ||
        l->header.type != TYPE_SHARED || l->header.machine != MACHINE_HEXAGON) {
        return QM_FAIL(QM_ERR_DATA, "it is not a shared object for Hexagon");
    }
    return place_segments(l);
}

qm_status qm_elf_measure(qm_elf *elf) {
    loader l;
    QM_TRY(open_file(elf, &l));
    return elf->image_bytes > 0 ? QM_OK : corrupt();
}

qm_status qm_elf_link(qm_elf *elf, const char *entry, size_t *offset) {
    loader l;
    QM_TRY(open_file(elf, &l));
    QM_TRY(find_symbols(&l));
    for (uint32_t i = 0; i < l.header.section_count; i++) {
        elf_section section;
        QM_TRY(read_section(&l, i, &section));
        QM_TRY(section.type == SECTION_RELOCATIONS ? relocate(&l, &section) : QM_OK);
    }
    for (uint32_t i = 0; i < l.symbols.bytes / sizeof(elf_symbol); i++) {
        elf_symbol symbol;
        char name[QM_DSP_ENTRY_BYTES];
        QM_TRY(read_symbol(&l, i, &symbol, name));
        if (symbol.section != 0 && qm_elf_same_name(name, entry)) {
            *offset = symbol.value;
            return symbol.value < elf->image_bytes ? QM_OK : corrupt();
        }
    }
    return QM_FAIL(QM_ERR_DATA, "it exports no such function");
}

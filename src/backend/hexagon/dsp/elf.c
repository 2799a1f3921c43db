#include "backend/hexagon/dsp/elf.h"

#include "backend/hexagon/protocol.h"

enum { MOST_IMAGE_BYTES = 256 << 20, DEVICE_PAGE = 4096, WEAK = 2 << 4, BINDING = 0xF0 };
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
    bool imports_only;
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

/* Bounds the work by the file's size. Otherwise tables that name the same bytes again and again
 * could take hours to follow. */
static qm_status use_bytes(loader *l, uint32_t bytes) {
    l->bytes_used += bytes;
    return l->bytes_used <= 2 * (uint64_t)l->elf->file_bytes ? QM_OK : corrupt();
}

static qm_status read_section(const loader *l, uint32_t index, elf_section *section) {
    return read_entry(l, l->header.sections_at, index, section, sizeof *section);
}

/* Without an image it only measures. */
static qm_status place_segments(loader *l) {
    l->elf->suits_devices = true;
    for (uint32_t i = 0, loadable = 0; i < l->header.segment_count; i++) {
        elf_segment s;
        QM_TRY(read_entry(l, l->header.segments_at, i, &s, sizeof s));
        if (s.type == SEGMENT_THREAD_LOCAL) {
            return QM_FAIL(QM_ERR_UNSUPPORTED, "the DSP has no thread-local variables");
        }
        if (s.type != SEGMENT_LOAD) {
            continue;
        }
        l->elf->suits_devices &= ++loadable <= 2 && s.address % DEVICE_PAGE == 0;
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

static qm_status lacks(const char *name) {
    return QM_FAIL(QM_ERR_UNSUPPORTED, "it needs '%s', which the DSP lacks", name);
}

static qm_status apply(const loader *l, elf_relocation r) {
    const uint32_t type = r.info & 0xFF;
    elf_symbol symbol = {.section = 1};
    char name[QM_DSP_ENTRY_BYTES];
    if (type == RELOCATE_WORD || type == RELOCATE_DATA || type == RELOCATE_JUMP) {
        QM_TRY(read_symbol(l, r.info >> 8, &symbol, name));
    } else if (type != RELOCATE_RELATIVE) {
        return QM_FAIL(QM_ERR_UNSUPPORTED, "it has a relocation of type %u: use -fPIC", type);
    }
    uint32_t value = (uint32_t)(uintptr_t)l->elf->image + symbol.value;
    if (symbol.section == 0) {
        value = l->elf->import(name);
        QM_TRY(value != 0 || (symbol.info & BINDING) == WEAK ? QM_OK : lacks(name));
    } else if (l->imports_only) {
        return QM_OK;
    }
    if ((uint64_t)r.address + sizeof value > l->elf->image_bytes) {
        return corrupt();
    }
    value += r.addend;
    __builtin_memcpy(l->elf->image + r.address, &value, sizeof value);
    return QM_OK;
}

static qm_status relocate(loader *l) {
    for (uint32_t i = 0; i < l->header.section_count; i++) {
        elf_section section;
        QM_TRY(read_section(l, i, &section));
        const uint32_t bytes = section.type == SECTION_RELOCATIONS ? section.bytes : 0;
        QM_TRY(use_bytes(l, bytes));
        for (uint32_t j = 0; j < bytes / sizeof(elf_relocation); j++) {
            elf_relocation r;
            QM_TRY(read_entry(l, section.offset, j, &r, sizeof r));
            QM_TRY(apply(l, r));
        }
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
    return find_symbols(l);
}

qm_status qm_elf_measure(qm_elf *elf) {
    loader l;
    QM_TRY(open_file(elf, &l));
    QM_TRY(place_segments(&l));
    return elf->image_bytes > 0 ? QM_OK : corrupt();
}

qm_status qm_elf_find(qm_elf *elf, const char *name, size_t *offset) {
    loader l;
    QM_TRY(open_file(elf, &l));
    for (uint32_t i = 0; i < l.symbols.bytes / sizeof(elf_symbol); i++) {
        elf_symbol symbol;
        char own[QM_DSP_ENTRY_BYTES];
        QM_TRY(read_symbol(&l, i, &symbol, own));
        if (symbol.section != 0 && qm_elf_same_name(own, name)) {
            *offset = symbol.value;
            return symbol.value < elf->image_bytes ? QM_OK : corrupt();
        }
    }
    return QM_FAIL(QM_ERR_DATA, "it exports no such function");
}

qm_status qm_elf_link(qm_elf *elf) {
    loader l;
    QM_TRY(open_file(elf, &l));
    QM_TRY(place_segments(&l));
    return relocate(&l);
}

qm_status qm_elf_weaken_imports(qm_elf *elf) {
    loader l;
    QM_TRY(open_file(elf, &l));
    for (uint32_t i = 1; i < l.symbols.bytes / sizeof(elf_symbol); i++) {
        elf_symbol symbol;
        char name[QM_DSP_ENTRY_BYTES];
        QM_TRY(read_symbol(&l, i, &symbol, name));
        if (symbol.section == 0 && (symbol.info & BINDING) != WEAK) {
            QM_TRY(elf->import(name) != 0 ? QM_OK : lacks(name));
            elf->file[l.symbols.offset + i * sizeof symbol + offsetof(elf_symbol, info)] =
                (uint8_t)((symbol.info & ~BINDING) | WEAK);
        }
    }
    return QM_OK;
}

qm_status qm_elf_bind_imports(qm_elf *elf) {
    loader l;
    QM_TRY(open_file(elf, &l));
    l.imports_only = true;
    return relocate(&l);
}

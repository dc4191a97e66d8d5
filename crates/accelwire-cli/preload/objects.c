// Reads the ELF structures of a library that the dynamic linker has loaded.

#include <string.h>

#include "preload.h"

#if __ELF_NATIVE_CLASS == 64
#define SYMBOL_INDEX ELF64_R_SYM
#else
#define SYMBOL_INDEX ELF32_R_SYM
#endif

// An entry of the dynamic section, or NULL.
static const ElfW(Dyn) *entry_of(const struct dl_phdr_info *object, int tag) {
    for (int i = 0; i < object->dlpi_phnum; i++) {
        if (object->dlpi_phdr[i].p_type != PT_DYNAMIC) continue;
        const ElfW(Dyn) *entry = (const void *)(object->dlpi_addr + object->dlpi_phdr[i].p_vaddr);
        for (; entry->d_tag != DT_NULL; entry++) {
            if (entry->d_tag == tag) return entry;
        }
    }
    return NULL;
}

static size_t number_of(const struct dl_phdr_info *object, int tag) {
    const ElfW(Dyn) *entry = entry_of(object, tag);
    return entry ? entry->d_un.d_val : 0;
}

static const void *table_of(const struct dl_phdr_info *object, int tag) {
    const ElfW(Addr) address = number_of(object, tag);
    // Some dynamic linkers have added the object's base already.
    return (const void *)(address && address < object->dlpi_addr ? object->dlpi_addr + address : address);
}

const char *soname_of(const struct dl_phdr_info *object) {
    const char *strings = table_of(object, DT_STRTAB);
    return strings ? strings + number_of(object, DT_SONAME) : "";
}

bool holds(const struct dl_phdr_info *object, const void *address) {
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        const ElfW(Addr) offset = (ElfW(Addr))address - object->dlpi_addr - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && offset < segment->p_memsz) return true;
    }
    return false;
}

bool contains_text(const struct dl_phdr_info *object, const char *text) {
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        const bool is_constant = segment->p_type == PT_LOAD && (segment->p_flags & (PF_R | PF_W)) == PF_R;
        const void *start = (const void *)(object->dlpi_addr + segment->p_vaddr);
        if (is_constant && memmem(start, segment->p_filesz, text, strlen(text) + 1)) return true;
    }
    return false;
}

bool names(const struct dl_phdr_info *object, const char *symbol) {
    const char *strings = table_of(object, DT_STRTAB);
    return strings && memmem(strings, number_of(object, DT_STRSZ), symbol, strlen(symbol) + 1);
}

// -Bsymbolic-functions leaves no mark, but that the library has no relocation for its own functions.
bool looks_up(const struct dl_phdr_info *object, const char *symbol) {
    if (entry_of(object, DT_SYMBOLIC) || number_of(object, DT_FLAGS) & DF_SYMBOLIC) return false;
    const char *strings = table_of(object, DT_STRTAB);
    const ElfW(Sym) *symbols = table_of(object, DT_SYMTAB);
    const struct {
        int start, size;
        bool has_addends;
    } tables[] = {
        {DT_JMPREL, DT_PLTRELSZ, number_of(object, DT_PLTREL) == DT_RELA},
        {DT_RELA, DT_RELASZ, true},
        {DT_REL, DT_RELSZ, false},
    };
    for (size_t t = 0; t < sizeof tables / sizeof *tables; t++) {
        const char *table = table_of(object, tables[t].start);
        const size_t size = number_of(object, tables[t].size);
        const size_t step = tables[t].has_addends ? sizeof(ElfW(Rela)) : sizeof(ElfW(Rel));
        for (size_t offset = 0; table && offset < size; offset += step) {
            const ElfW(Rel) *relocation = (const void *)(table + offset);
            const ElfW(Sym) *target = &symbols[SYMBOL_INDEX(relocation->r_info)];
            if (!strcmp(strings + target->st_name, symbol)) return true;
        }
    }
    return false;
}

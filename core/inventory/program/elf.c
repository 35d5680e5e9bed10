#include "core/inventory/program/program.h"

#include "core/runtime/text.h"
#include "core/util/os/file.h"
#include "core/util/os/task_files.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <unistd.h>

enum { MAX_SEGMENTS = 64, MAX_DYNAMIC_ENTRIES = 256, MAX_STRING_TABLE = 1024 * 1024 };

/* Reads the dynamic section, and converts the address of its strings to a file offset. Returns 0 on failure. */
static uint64_t read_dynamic_section(int fd, ElfW(Dyn) dynamic[MAX_DYNAMIC_ENTRIES], struct file_path *loader)
{
    ElfW(Phdr) segments[MAX_SEGMENTS] = {0};
    ElfW(Ehdr) header;

    if (pread(fd, &header, sizeof header, 0) != sizeof header || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_phentsize != sizeof *segments ||
        pread(fd, segments, SMALLER(header.e_phnum, MAX_SEGMENTS) * sizeof *segments, (off_t)header.e_phoff) <= 0)
        return 0;
    for (const ElfW(Phdr) *segment = segments; segment < segments + MAX_SEGMENTS; segment++)
        if ((segment->p_type == PT_DYNAMIC &&
             pread(fd, dynamic, MAX_DYNAMIC_ENTRIES * sizeof *dynamic, (off_t)segment->p_offset) <= 0) ||
            (segment->p_type == PT_INTERP &&
             pread(fd, loader->text, sizeof loader->text - 1, (off_t)segment->p_offset) <= 0))
            return 0;
    for (const ElfW(Dyn) *entry = dynamic; entry->d_tag != DT_NULL; entry++)
        for (size_t i = 0; entry->d_tag == DT_STRTAB && i < MAX_SEGMENTS; i++)
            if (segments[i].p_type == PT_LOAD && entry->d_un.d_ptr - segments[i].p_vaddr < segments[i].p_filesz)
                return entry->d_un.d_ptr - segments[i].p_vaddr + segments[i].p_offset;
    return 0;
}

/* As the dynamic loader reads it, with $ORIGIN for the file's own folder. */
static const char *read_search_path(struct arena *arena, int fd, uint64_t offset, const char *path)
{
    char list[4 * PATH_MAX] = "", folder[PATH_MAX];
    struct text folders = text_new(arena);
    struct file_path real;

    if (pread(fd, list, sizeof list - 1, (off_t)offset) <= 0 || !task_real_path(path, &real))
        return "";
    for (const char *rest = list; list_next(&rest, ":", folder, sizeof folder);) {
        const size_t origin = starts_with(folder, "$ORIGIN")     ? strlen("$ORIGIN")
                              : starts_with(folder, "${ORIGIN}") ? strlen("${ORIGIN}")
                                                                 : 0;

        text_add(&folders, "%.*s%s:", origin ? (int)(path_name(real.text) - real.text) : 0, real.text, folder + origin);
    }
    return folders.string;
}

struct elf read_elf(struct arena *arena, const char *path)
{
    ElfW(Dyn) dynamic[MAX_DYNAMIC_ENTRIES + 1] = {0};
    int fd = path ? open(task_file(path).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    struct file_path loader = {""};
    const uint64_t strings = read_dynamic_section(fd, dynamic, &loader);
    struct text names = text_new(arena);
    struct elf elf = {.rpath = "", .runpath = ""};

    for (const ElfW(Dyn) *entry = dynamic; strings && entry->d_tag != DT_NULL; entry++) {
        char name[128] = "";

        if (entry->d_tag == DT_NEEDED && pread(fd, name, sizeof name - 1, (off_t)(strings + entry->d_un.d_val)) > 0)
            text_add(&names, "%s ", name);
        if (entry->d_tag == DT_STRSZ && entry->d_un.d_val <= MAX_STRING_TABLE) {
            char *symbols = arena_alloc(arena, entry->d_un.d_val, 1);

            if (pread(fd, symbols, entry->d_un.d_val, (off_t)strings) == (ssize_t)entry->d_un.d_val) {
                elf.symbols = symbols;
                elf.symbols_size = entry->d_un.d_val;
            }
        }
        if (entry->d_tag == DT_RPATH || entry->d_tag == DT_RUNPATH)
            *(entry->d_tag == DT_RPATH ? &elf.rpath : &elf.runpath) =
                read_search_path(arena, fd, strings + entry->d_un.d_val, path);
    }
    close_fd(&fd);
    elf.libraries = names.string;
    elf.loader = arena_copy(arena, loader.text);
    return elf;
}

/* The linker stores a name that ends another only once, so a match can also be the end of a longer name. */
bool elf_may_call(const struct elf *elf, const char *functions)
{
    char name[64];

    while (elf->symbols && list_next(&functions, " ", name, sizeof name))
        if (memmem(elf->symbols, elf->symbols_size, name, strlen(name) + 1))
            return true;
    return !elf->symbols;
}

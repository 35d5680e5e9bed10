#include "core/inventory/program.h"

#include "core/runtime/text.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

const char *find_program(struct arena *arena, const struct environment *job, const char *name)
{
    const char *path = environment_get(job, "PATH");
    char found[PATH_MAX];
    struct stat status;

    if (strchr(name, '/'))
        return access(name, X_OK) == 0 && stat(name, &status) == 0 && !S_ISDIR(status.st_mode) ? name : NULL;
    const char *folders = arena_format(arena, "%s:.", is_empty(path) ? "/usr/bin:/bin" : path);
    return find_in_path(folders, name, X_OK, found, sizeof found) ? arena_copy(arena, found) : NULL;
}

enum { MAX_SEGMENTS = 64, MAX_DYNAMIC_ENTRIES = 256 };

struct elf {
    int fd;
    ElfW(Phdr) segments[MAX_SEGMENTS];
    size_t segment_count;
    ElfW(Dyn) dynamic[MAX_DYNAMIC_ENTRIES + 1];
};

static bool read_tables(struct elf *elf)
{
    ElfW(Ehdr) header;

    if (pread(elf->fd, &header, sizeof header, 0) != sizeof header || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_phentsize != sizeof elf->segments[0])
        return false;
    elf->segment_count = SMALLER(header.e_phnum, MAX_SEGMENTS);
    if (pread(elf->fd, elf->segments, elf->segment_count * sizeof elf->segments[0], (off_t)header.e_phoff) <= 0)
        return false;
    for (size_t i = 0; i < elf->segment_count; i++)
        if (elf->segments[i].p_type == PT_DYNAMIC)
            return pread(elf->fd, elf->dynamic, MAX_DYNAMIC_ENTRIES * sizeof elf->dynamic[0],
                         (off_t)elf->segments[i].p_offset) > 0;
    return false;
}

/* The dynamic section gives the address of its strings in memory, and not their place in the file. */
static uint64_t strings_offset(const struct elf *elf)
{
    for (const ElfW(Dyn) *entry = elf->dynamic; entry->d_tag != DT_NULL; entry++)
        for (size_t i = 0; entry->d_tag == DT_STRTAB && i < elf->segment_count; i++)
            if (elf->segments[i].p_type == PT_LOAD &&
                entry->d_un.d_ptr - elf->segments[i].p_vaddr < elf->segments[i].p_filesz)
                return entry->d_un.d_ptr - elf->segments[i].p_vaddr + elf->segments[i].p_offset;
    return 0;
}

const char *needed_libraries(struct arena *arena, const char *path)
{
    struct elf elf = {.fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1};
    const uint64_t strings = read_tables(&elf) ? strings_offset(&elf) : 0;
    struct text names = text_new(arena);

    for (const ElfW(Dyn) *entry = elf.dynamic; strings && entry->d_tag != DT_NULL; entry++) {
        char name[128] = "";

        if (entry->d_tag == DT_NEEDED && pread(elf.fd, name, sizeof name - 1, (off_t)(strings + entry->d_un.d_val)) > 0)
            text_add(&names, "%s ", name);
    }
    close_fd(&elf.fd);
    return names.string;
}

/* MPICH and its relatives (Intel MPI, MVAPICH) share the version 12 of their interface. */
enum mpi_kind linked_mpi(const char *libraries)
{
    if (strstr(libraries, "libmpich") || strstr(libraries, "libmpi.so.12") || strstr(libraries, "libmpifort."))
        return MPI_MPICH;
    return strstr(libraries, "libmpi.so") || strstr(libraries, "libmpi_mpifh") ? MPI_OPEN_MPI : MPI_NONE;
}

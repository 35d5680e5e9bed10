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

/* Reads the dynamic section, and converts the address of its strings to a file offset. Returns 0 on failure. */
static uint64_t read_dynamic_section(int fd, ElfW(Dyn) dynamic[MAX_DYNAMIC_ENTRIES])
{
    ElfW(Phdr) segments[MAX_SEGMENTS] = {0};
    ElfW(Ehdr) header;

    if (pread(fd, &header, sizeof header, 0) != sizeof header || memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_phentsize != sizeof *segments ||
        pread(fd, segments, SMALLER(header.e_phnum, MAX_SEGMENTS) * sizeof *segments, (off_t)header.e_phoff) <= 0)
        return 0;
    for (size_t i = 0; i < MAX_SEGMENTS; i++)
        if (segments[i].p_type == PT_DYNAMIC &&
            pread(fd, dynamic, MAX_DYNAMIC_ENTRIES * sizeof *dynamic, (off_t)segments[i].p_offset) <= 0)
            return 0;
    for (const ElfW(Dyn) *entry = dynamic; entry->d_tag != DT_NULL; entry++)
        for (size_t i = 0; entry->d_tag == DT_STRTAB && i < MAX_SEGMENTS; i++)
            if (segments[i].p_type == PT_LOAD && entry->d_un.d_ptr - segments[i].p_vaddr < segments[i].p_filesz)
                return entry->d_un.d_ptr - segments[i].p_vaddr + segments[i].p_offset;
    return 0;
}

const char *needed_libraries(struct arena *arena, const char *path)
{
    ElfW(Dyn) dynamic[MAX_DYNAMIC_ENTRIES + 1] = {0};
    int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    const uint64_t strings = read_dynamic_section(fd, dynamic);
    struct text names = text_new(arena);

    for (const ElfW(Dyn) *entry = dynamic; strings && entry->d_tag != DT_NULL; entry++) {
        char name[128] = "";

        if (entry->d_tag == DT_NEEDED && pread(fd, name, sizeof name - 1, (off_t)(strings + entry->d_un.d_val)) > 0)
            text_add(&names, "%s ", name);
    }
    close_fd(&fd);
    return names.string;
}

/* MPICH and its relatives (Intel MPI, MVAPICH) share ABI version 12. */
enum mpi_kind linked_mpi(const char *libraries)
{
    if (strstr(libraries, "libmpich") || strstr(libraries, "libmpi.so.12") || strstr(libraries, "libmpifort."))
        return MPI_MPICH;
    return strstr(libraries, "libmpi.so") || strstr(libraries, "libmpi_mpifh") ? MPI_OPEN_MPI : MPI_NONE;
}

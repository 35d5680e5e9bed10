#include "core/diagnose/stacks/unwind.h"

#include "core/util/os/shared_library.h"
#include "core/util/string.h"

#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* clang-format off */
#define LIBDW(X) \
    X(dwfl_begin) X(dwfl_linux_proc_report) X(dwfl_report_end) X(dwfl_linux_proc_find_elf) X(dwfl_attach_state) \
    X(dwfl_getthread_frames) X(dwfl_thread_state_registers) X(dwfl_thread_state_register_pc) X(dwfl_frame_pc) \
    X(dwfl_addrmodule) X(dwfl_module_addrname) X(dwfl_module_info) X(dwfl_getmodules) X(dwfl_errmsg)
/* clang-format on */

LAZY_LIBRARY(load_libdw, libdw, "libdw.so.1", LIBDW)

struct known_frame {
    uint64_t address;
    struct frame frame;
};

struct unwinder {
    struct arena *arena;
    uint32_t pid;
    Dwfl *session;
    struct known_frame *known; /* libdw searches a whole symbol table for each name */
    size_t known_count;
    const struct thread_copy *copy;
    struct trace *trace;
    uint64_t *addresses;
};

/* A container's files are below the process's own root. */
static int find_elf(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base, char **path, Elf **elf)
{
    const struct unwinder *unwinder = *context;
    const char *inside = arena_format(unwinder->arena, "/proc/%u/root%s", unwinder->pid, name);
    struct stat status;

    if (*name != '/' || stat(inside, &status) != 0 || !S_ISREG(status.st_mode))
        return libdw.dwfl_linux_proc_find_elf(module, context, name, base, path, elf);
    *path = strdup(inside);
    return open(inside, O_RDONLY | O_CLOEXEC);
}

/* The usual search could ask a debuginfod server. */
static int find_no_debuginfo(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base, const char *path,
                             const char *link, GElf_Word crc, char **found)
{
    (void)module, (void)context, (void)name, (void)base, (void)path, (void)link, (void)crc;
    *found = NULL;
    return -1;
}

static int set_module_context(Dwfl_Module *module, void **context, const char *name, Dwarf_Addr base, void *unwinder)
{
    (void)module, (void)name, (void)base;
    *context = unwinder;
    return DWARF_CB_OK;
}

static pid_t no_next_thread(Dwfl *session, void *unwinder, void **thread)
{
    (void)session, (void)unwinder, (void)thread;
    return 0;
}

static bool get_thread(Dwfl *session, pid_t tid, void *unwinder, void **thread)
{
    (void)session, (void)tid;
    *thread = unwinder;
    return true;
}

static bool read_word(Dwfl *session, Dwarf_Addr address, Dwarf_Word *word, void *context)
{
    const struct thread_copy *copy = ((const struct unwinder *)context)->copy;
    const uint64_t offset = address - copy->stack_pointer;

    (void)session;
    if (offset >= copy->stack_size || offset + sizeof *word > copy->stack_size)
        return false;
    memcpy(word, copy->stack + offset, sizeof *word);
    return true;
}

static bool set_registers(Dwfl_Thread *thread, void *context)
{
    const struct thread_copy *copy = ((const struct unwinder *)context)->copy;

    libdw.dwfl_thread_state_register_pc(thread, copy->program_counter);
    return copy->register_count
               ? libdw.dwfl_thread_state_registers(thread, 0, (unsigned)copy->register_count, copy->registers)
               : libdw.dwfl_thread_state_registers(thread, (int)stack_pointer_register, 1, &copy->stack_pointer);
}

struct unwinder *unwinder_open(struct arena *arena, uint32_t pid, struct error *error)
{
    static const Dwfl_Callbacks files = {.find_elf = find_elf, .find_debuginfo = find_no_debuginfo};
    static const Dwfl_Thread_Callbacks threads = {no_next_thread, get_thread, read_word, set_registers};
    struct unwinder *unwinder = ARENA_NEW(arena, struct unwinder, 1);

    if (!load_libdw(error))
        return NULL;
    *unwinder = (struct unwinder){arena, pid, libdw.dwfl_begin(&files)};
    if (libdw.dwfl_linux_proc_report(unwinder->session, (pid_t)pid) == 0 &&
        libdw.dwfl_report_end(unwinder->session, NULL, NULL) == 0 &&
        libdw.dwfl_getmodules(unwinder->session, set_module_context, unwinder, 0) == 0 &&
        libdw.dwfl_attach_state(unwinder->session, NULL, (pid_t)pid, &threads, unwinder))
        return unwinder;
    error_set(error, "libdw cannot read the process: %s", libdw.dwfl_errmsg(-1));
    return NULL;
}

static char *demangle(const char *symbol)
{
    void *library = dlopen("libstdc++.so.6", RTLD_LAZY);
    char *(*const call)(const char *, char *, size_t *, int *) = library ? dlsym(library, "__cxa_demangle") : NULL;

    return call ? call(symbol, NULL, NULL, &(int){0}) : NULL;
}

/* Without parameters, template arguments, a symbol version or a compiler's suffix such as ".cold". */
static const char *function_name(struct arena *arena, const char *symbol)
{
    static const char anonymous[] = "(anonymous namespace)::";
    const char *bare = arena_format(arena, "%.*s", (int)strcspn(symbol, "@."), symbol);
    char *demangled = starts_with(bare, "_Z") ? demangle(bare) : NULL;
    char *name = arena_copy(arena, demangled ? demangled : bare);
    size_t length = 0, depth = 0;

    free(demangled);
    for (const char *at = name; *at; at++) {
        while (starts_with(at, anonymous))
            at += strlen(anonymous);
        if (!*at || (*at == '(' && depth == 0))
            break;
        depth += *at == '<';
        if (depth == 0 && *at == ' ')
            length = 0; /* that was the return type */
        else if (depth == 0)
            name[length++] = *at;
        depth -= *at == '>' && depth > 0;
    }
    name[length] = '\0';
    return name;
}

static struct frame describe(struct unwinder *unwinder, uint64_t address)
{
    for (size_t i = 0; i < unwinder->known_count; i++)
        if (unwinder->known[i].address == address)
            return unwinder->known[i].frame;

    Dwfl_Module *module = libdw.dwfl_addrmodule(unwinder->session, address);
    const char *path = module ? libdw.dwfl_module_info(module, NULL, NULL, NULL, NULL, NULL, NULL, NULL) : NULL;
    const char *symbol = module ? libdw.dwfl_module_addrname(module, address) : NULL;
    const struct frame frame = {path ? path_name(path) : "", symbol ? function_name(unwinder->arena, symbol) : ""};

    *ARENA_PUSH(unwinder->arena, unwinder->known, unwinder->known_count) = (struct known_frame){address, frame};
    return frame;
}

static int add_frame(Dwfl_Frame *frame, void *context)
{
    struct unwinder *unwinder = context;
    struct trace *trace = unwinder->trace;
    Dwarf_Addr address = 0;
    bool is_innermost = false;

    if (!libdw.dwfl_frame_pc(frame, &address, &is_innermost))
        return DWARF_CB_ABORT;
    unwinder->addresses[trace->count] = address;
    trace->frames[trace->count++] = describe(unwinder, address - !is_innermost);
    return trace->count < MAX_FRAMES ? DWARF_CB_OK : DWARF_CB_ABORT;
}

void unwind(struct unwinder *unwinder, const struct thread_copy *copy, struct trace *trace,
            uint64_t addresses[MAX_FRAMES])
{
    unwinder->copy = copy;
    unwinder->trace = trace;
    unwinder->addresses = addresses;
    trace->count = 0;
    libdw.dwfl_getthread_frames(unwinder->session, (pid_t)unwinder->pid, add_frame, unwinder);
}

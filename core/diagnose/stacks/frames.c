#include "core/diagnose/stacks/frames.h"

#include "core/runtime/text.h"

#include <fnmatch.h>
#include <string.h>

/* The outermost frame that matches a rule decides, by the first such rule. Patterns have blanks between. */
static const struct rule {
    enum wait_kind kind;
    const char *functions, *libraries;
    bool in_any_thread;
    const char *call; /* where the function's own name would tell the user less */
} rules[] = {
    {WAIT_NONE, "*MPI_Wtime* *mpi_wtime* *MPI_Reduce_local* *MPI_Pack* *MPI_Unpack*"},
    {WAIT_SHUTDOWN, "MPI_Finalize PMPI_Finalize *mpi_finalize*", .in_any_thread = true, .call = "MPI_Finalize"},
    {WAIT_SHUTDOWN, "ncclCommDestroy ncclCommFinalize ncclCommAbort c10d::*::~ProcessGroup* c10d::*::shutdown"},
    {WAIT_POLL, "*MPI_Test* *MPI_Iprobe *MPI_Improbe *mpi_test* *mpi_iprobe*", .in_any_thread = true},
    {WAIT_PEERS, "MPI_* PMPI_* mpi_*_ pmpi_*_ ompi_*_f", "libmpi* libmpich*", .in_any_thread = true},
    {WAIT_PEERS, "c10d::*::wait gloo::*::waitRecv gloo::*::waitSend", .in_any_thread = true},
    {WAIT_PEERS, "c10d::* gloo::* nccl[A-Z]* commtune_*"},
    {WAIT_PEERS, NULL, "libmpi.* libmpi_* libmpich* libnccl.* librccl.* libgloo* libucp.* libfabric.* libpmix.*"},
    {WAIT_GPU, "cuda*Synchronize* cu*Synchronize* hip*Synchronize* cudaMemcpy* hipMemcpy*", .in_any_thread = true},
    {WAIT_GPU, NULL, "libcuda.* libcudart* libamdhip64.*"},
};

static bool matches(const char *patterns, const char *name)
{
    char pattern[64];

    while (patterns && list_next(&patterns, " ", pattern, sizeof pattern))
        if (fnmatch(pattern, name, 0) == 0)
            return true;
    return !patterns;
}

static const struct rule *find_rule(const struct frame *frame, bool is_main_thread)
{
    for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++)
        if ((is_main_thread || rule->in_any_thread) && matches(rule->functions, frame->function) &&
            matches(rule->libraries, frame->library))
            return rule;
    return NULL;
}

/* The name that the programmer used: MPI_Send for PMPI_Send, and sleep for __sleep. */
static const char *plain_name(const struct frame *frame)
{
    const char *name = frame->function + (starts_with(frame->function, "__GI_") ? strlen("__GI_") : 0);

    return *name ? name + starts_with(name, "PMPI_") + (starts_with(name, "__") ? strspn(name, "_") : 0)
                 : frame->library;
}

struct wait find_wait(const struct trace *trace, bool is_main_thread)
{
    struct wait wait = {WAIT_NONE};

    for (size_t i = trace->count; i-- > 0;) {
        const struct frame *frame = &trace->frames[i];
        const struct rule *rule = find_rule(frame, is_main_thread);

        if (!rule)
            continue;
        if (rule->kind == WAIT_NONE)
            break;
        if (wait.kind == WAIT_NONE)
            wait.frame = i;
        /* A frame without a symbol still shows the library, and a later one may name the call. */
        if (wait.kind == WAIT_NONE || *frame->function)
            wait = (struct wait){rule->kind, rule->call ? rule->call : plain_name(frame), wait.frame};
        if (*frame->function)
            break;
    }
    return wait;
}

const char *trace_text(struct arena *arena, const struct trace *trace, size_t first)
{
    enum { MOST_FRAMES = 6, LONGEST_NAME = 60, FULL_LENGTH = 70 };
    static const char noise[] =
        "_start libc_start_* start_thread clone* Py* _Py* pybind11::* *_vectorcall* c10::* at::_ops::*";
    struct text text = text_new(arena);
    const char *previous = "";

    for (size_t i = first, shown = 0; i < trace->count && shown < MOST_FRAMES && text.length < FULL_LENGTH; i++) {
        const char *name = plain_name(&trace->frames[i]);

        if (!*trace->frames[i].function || streq(name, previous) || matches(noise, name))
            continue;
        text_add(&text, "%s%.*s", shown++ ? " < " : "", LONGEST_NAME, name);
        previous = name;
    }
    return text.length > 0 || first > 0 || trace->count == 0 ? text.string : trace->frames[0].library;
}

#include "core/diagnose/sample/proc.h"

#include "core/runtime/environment_list.h"
#include "core/util/os/file.h"

#include <stdlib.h>
#include <string.h>

/* The name may hold any character, so it ends at the last parenthesis. Fields are numbered as in proc(5). */
bool parse_process_stat(const char *text, struct process_stat *stat)
{
    enum { FIRST_NUMBER = 4, LAST_NUMBER = 52 };
    const char *opening = strchr(text, '('), *closing = strrchr(text, ')');
    uint64_t fields[LAST_NUMBER + 1] = {0};

    if (!opening || !closing || closing < opening || closing[1] != ' ' || !closing[2])
        return false;
    char *cursor = (char *)closing + 3;
    for (size_t i = FIRST_NUMBER; i <= LAST_NUMBER; i++)
        fields[i] = strtoull(cursor, &cursor, 10);
    *stat = (struct process_stat){.state = closing[2],
                                  .parent = (uint32_t)fields[4],
                                  .user_ticks = fields[14],
                                  .system_ticks = fields[15],
                                  .child_ticks = fields[16] + fields[17],
                                  .start_time = fields[22],
                                  .resident_pages = fields[24],
                                  .environment_start = fields[50],
                                  .exit_status = (uint32_t)fields[52]};
    memcpy(stat->name, opening + 1, SMALLER((size_t)(closing - opening - 1), sizeof stat->name - 1));
    return true;
}

bool read_process_stat(uint32_t pid, struct process_stat *stat)
{
    char text[1280];

    return read_value(text, sizeof text, "/proc/%u/stat", pid) && parse_process_stat(text, stat);
}

uint64_t keyed_number(const char *text, const char *key)
{
    for (const char *at = text; at && (at = strstr(at, key)); at++)
        if (at == text || at[-1] == '\n')
            return strtoull(at + strlen(key), NULL, 10);
    return 0;
}

bool parse_syscall(const char *text, struct blocked_thread *thread)
{
    char *cursor = NULL;
    size_t count = 0;

    *thread = (struct blocked_thread){strtol(text, &cursor, 10)};
    for (char *end = cursor; cursor != text; cursor = end, count++) {
        const uint64_t value = strtoull(cursor, &end, 16);

        if (end == cursor)
            break;
        thread->stack_pointer = thread->program_counter;
        thread->program_counter = value;
    }
    return count >= 2;
}

/* PyTorch may link an MPI that it does not use, and its ranks do not wait as those of MPI do. */
enum comm_library library_in_maps(const char *maps)
{
    static const char *const others[] = {"/libtorch", "/libnccl.", "/librccl.", "/libgloo", "/jaxlib/"};

    for (size_t i = 0; i < COUNT_OF(others); i++)
        if (strstr(maps, others[i]))
            return COMM_OTHER;
    return strstr(maps, "/libmpi") ? COMM_MPI : COMM_NONE;
}

uint32_t checksum_add(uint32_t checksum, const void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        checksum = (checksum ^ ((const uint8_t *)bytes)[i]) * 16777619U;
    return checksum;
}

struct rank_identity identify_rank(const struct environment *variables)
{
    static const uint32_t last_ordinary_step = 0xffffffefU;
    /* The innermost launcher comes first, since each passes on the variables of those around it. */
    static const struct {
        enum rank_source source;
        const char *rank, *world_size, *also;
    } sources[] = {
        {RANK_TORCHRUN, "RANK", "WORLD_SIZE", "TORCHELASTIC_RUN_ID"},
        {RANK_TORCH, "RANK", "WORLD_SIZE", "LOCAL_RANK"},
        {RANK_MPIRUN, "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_SIZE"},
        {RANK_MPIRUN, "PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"},
        {RANK_SLURM, "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_TASKS"},
    };
    const char *mpi_job = environment_get(variables, "PMIX_NAMESPACE");
    struct rank_identity identity = {
        .job = (uint32_t)environment_number(variables, "SLURM_JOB_ID", UINT32_MAX, 0),
        .step = (uint32_t)environment_number(variables, "SLURM_STEP_ID", last_ordinary_step, NO_STEP)};

    if (mpi_job && environment_get(variables, "OMPI_COMM_WORLD_RANK"))
        identity.mpi_job = checksum_add(1, mpi_job, strlen(mpi_job)) | 1;
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        const uint64_t rank = environment_number(variables, sources[i].rank, INT32_MAX, UINT32_MAX);

        if (rank == UINT32_MAX || !environment_get(variables, sources[i].also) ||
            (sources[i].source == RANK_SLURM && identity.step == NO_STEP))
            continue;
        identity.source = sources[i].source;
        identity.rank = (uint32_t)rank;
        identity.world_size = (uint32_t)environment_number(variables, sources[i].world_size, INT32_MAX, 0);
        break;
    }
    return identity;
}

const char *read_process_file(struct arena *arena, uint32_t pid, const char *name, size_t *size)
{
    enum { MAX_FILE = 16 * 1024 * 1024 };
    struct error ignored;
    size_t length = 0;
    char *contents = read_file(arena_format(arena, "/proc/%u/%s", pid, name), MAX_FILE, &length, &ignored);
    const char *copy = contents ? memcpy(arena_alloc(arena, length + 1, 1), contents, length) : NULL;

    free(contents);
    if (size)
        *size = length;
    return copy;
}

struct environment read_process_environment(struct arena *arena, uint32_t pid)
{
    size_t size = 0;
    const char *block = read_process_file(arena, pid, "environ", &size);

    return environment_from_block(arena, block ? block : "", size);
}

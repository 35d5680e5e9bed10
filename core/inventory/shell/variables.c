#include "core/inventory/shell/shell.h"

#include "core/runtime/text.h"

#include <ctype.h>
#include <unistd.h>

enum { MAX_SHELL_VARIABLES = 1024 };

size_t shell_name_length(const char *text)
{
    size_t length = 0;

    while (isalpha((unsigned char)text[length]) || text[length] == '_' ||
           (length > 0 && isdigit((unsigned char)text[length])))
        length++;
    return length;
}

bool shell_is_assignment(const char *word)
{
    const size_t length = shell_name_length(word);

    return length > 0 && (word[length] == '=' || starts_with(word + length, "+="));
}

static struct shell_variable *find(const struct shell *shell, const char *name)
{
    for (size_t i = 0; i < shell->variable_count; i++)
        if (streq(shell->variables[i].name, name))
            return &shell->variables[i];
    return NULL;
}

/* The shell, a process starter or comm-tune sets these for each task. */
static bool is_set_later(const char *name)
{
    static const char *const prefixes[] = {"PMI",   "OMPI_COMM_", "MPI_LOCAL", "MV2_COMM_", "PALS_", "COMM_TUNE_",
                                           "CUDA_", "ROCR_",      "RANDOM",    "PPID",      "UID",   "SECONDS"};

    return starts_with_any(name, prefixes, COUNT_OF(prefixes));
}

static const char *inherited(const struct shell *shell, const char *name)
{
    const char *value = environment_get(shell->job, name);
    const bool is_slurms = starts_with(name, "SLURM");

    if (shell->variable_count >= MAX_SHELL_VARIABLES || is_set_later(name) || (!value && is_slurms) ||
        list_has(shell->prologs, " \t\n\"'=", name))
        return MARK_UNKNOWN;
    return value && shell->has_doubts && !is_slurms ? arena_format(shell->arena, MARK_DOUBTFUL "%s", value) : value;
}

const char *shell_variable(const struct shell *shell, const char *name)
{
    static const char *const of_torch = "MASTER_ADDR MASTER_PORT RANK WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE";
    const struct shell_variable *own = find(shell, name);
    const bool is_hidden = own && !own->is_exported && own->change <= shell->child_start;
    const char *value = is_hidden ? MARK_UNKNOWN : own ? own->value : inherited(shell, name);
    const bool is_offered = (shell->task->torch && (list_has(of_torch, " ", name) || starts_with(name, "PET_"))) ||
                            starts_with(name, "JAX_");

    return !own && is_empty(value) && is_offered ? MARK_UNKNOWN : value;
}

const char *shell_exported(const struct shell *shell, const char *name)
{
    const struct shell_variable *own = find(shell, name);
    const char *value = !own ? inherited(shell, name) : own->is_exported ? own->value : MARK_UNKNOWN;

    return !value && shell->has_doubts ? MARK_DOUBTFUL : value;
}

struct shell_variable *shell_assign(struct shell *shell, const char *name, const char *value)
{
    struct shell_variable *variable = find(shell, name);

    if (!variable) {
        variable = shell->variable_count < MAX_SHELL_VARIABLES
                       ? ARENA_PUSH(shell->arena, shell->variables, shell->variable_count)
                       : ARENA_NEW(shell->arena, struct shell_variable, 1);
        *variable = (struct shell_variable){name, .is_exported = environment_get(shell->job, name) != NULL};
    }
    variable->change = ++shell->changes;
    variable->value = variable->stays_unknown ? MARK_UNKNOWN : value;
    return variable;
}

bool shell_is_array(const struct shell *shell, const char *name)
{
    return find(shell, name) && find(shell, name)->is_array;
}

void shell_add_doubts(struct shell *shell)
{
    shell->has_doubts = true;
    for (struct shell_variable *own = shell->variables; own < shell->variables + shell->variable_count; own++)
        if (!starts_with(own->name, "SLURM") && !starts_with(own->value, MARK_DOUBTFUL))
            own->value = arena_format(shell->arena, MARK_DOUBTFUL "%s", own->value);
}

/* The job's own values of these are the batch script's, until Slurm replaces them in each task. */
void shell_set_task_variables(struct shell *shell)
{
    const struct task_context *task = shell->task;
    const char *by_task = task->tasks > task->nodes ? MARK_BY_TASK : "";
    const bool has_parts = environment_get(shell->job, "SLURM_HET_SIZE") != NULL;
    char *host = arena_alloc(shell->arena, 256, 1);

    gethostname(host, 255);
    shell->host_name = host;
    /* bash keeps an inherited one, which under sbatch is the first node's name on every node. */
    if (!environment_get(shell->job, "HOSTNAME"))
        shell_assign(shell, "HOSTNAME", host);
    shell_assign(shell, "SLURMD_NODENAME", task->node);
    shell_assign(shell, "SLURM_LOCALID", arena_format(shell->arena, "%s0", by_task));
    shell_assign(shell, "SLURM_NODEID", has_parts ? MARK_UNKNOWN : arena_format(shell->arena, "%u", task->node_index));
    shell_assign(shell, "SLURM_PROCID",
                 has_parts ? MARK_UNKNOWN : arena_format(shell->arena, "%s%u", by_task, task->rank));
    shell_assign(shell, "SLURM_TASK_PID", MARK_UNKNOWN);
    shell_assign(shell, "SLURM_STEP_ID", MARK_UNKNOWN);
    for (size_t i = 0; i < shell->variable_count; i++)
        shell->variables[i].is_exported = true;
}

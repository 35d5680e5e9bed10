#include "core/slurm/srun_options.h"

#include "core/util/bitset.h"
#include "core/util/string.h"

#include <string.h>

/* '|' separates an option's names. It ends in '=' if it needs a value, and in '?' if it takes one only attached. */
static const char option_table[] =
    " --account|-A= --accel-bind= --acctg-freq= --bb= --bbf= --bcast? --bcast-exclude= --begin|-b= --bell --chdir|-D="
    " --cluster-constraint= --clusters|--cluster|-M= --comm-tune? --comment= --compress? --constraint|-C= --container="
    " --container-id= --contiguous --core-spec|-S= --cores-per-socket= --cpu-bind|--cpu_bind= --cpu-freq="
    " --cpus-per-gpu= --cpus-per-task|-c= --deadline= --delay-boot= --dependency|-d= --disable-status|-X"
    " --distribution|-m= --epilog= --error|-e= --exact --exclude|-x= --exclusive? --export= --external-launcher"
    " --extra= --extra-node-info|-B= --gid= --gpu-bind= --gpu-freq= --gpus|-G= --gpus-per-node= --gpus-per-socket="
    " --gpus-per-task= --gres= --gres-flags= --help|-h --het-group= --hint= --hold|-H --immediate|-I? --input|-i="
    " --job-name|-J= --jobid= --kill-on-bad-exit|-K? --label|-l --licenses|-L= --mail-type= --mail-user= --mcs-label="
    " --mem= --mem-bind= --mem-per-cpu= --mem-per-gpu= --mincpus= --mpi= --msg-timeout= --multi-prog --network="
    " --nice? --no-allocate|-Z --no-bell --no-kill|-k? --nodefile|-F= --nodelist|-w= --nodes|-N= --ntasks|-n="
    " --ntasks-per-core= --ntasks-per-gpu= --ntasks-per-node|--tasks-per-node= --ntasks-per-socket= --open-mode="
    " --output|-o= --overcommit|-O --overlap --oversubscribe|-s --partition|-p= --power= --prefer= --preserve-env|-E"
    " --priority= --profile= --prolog= --propagate? --pty? --qos|-q= --quiet|-Q --quit-on-interrupt --reboot"
    " --relative|-r= --reservation= --resv-ports? --segment= --send-libs? --signal= --slurmd-debug="
    " --sockets-per-node= --spread-job --switches= --task-epilog= --task-prolog= --test-only --thread-spec="
    " --threads|-T= --threads-per-core= --time|-t= --time-min= --tmp= --tres-bind= --tres-per-task= --uid="
    " --unbuffered|-u --usage --use-min-nodes --verbose|-v --version|-V --wait|-W= --wait-for-children --wckey= --x11?";

/* The table's entry for a name, or for a prefix of just one option's names; else NULL. */
static const char *find_entry(const char *name, size_t length)
{
    const char *found = NULL, *end = option_table + strlen(option_table);
    bool ambiguous = false;

    for (const char *at = option_table + 1; (at = memmem(at, (size_t)(end - at), name, length)); at++) {
        const char *entry = (const char *)memrchr(option_table, ' ', (size_t)(at - option_table)) + 1;

        if (at != entry && at[-1] != '|')
            continue;
        if (strcspn(at, "|=? ") == length)
            return entry;
        ambiguous |= found && found != entry;
        found = entry;
    }
    return ambiguous ? NULL : found;
}

/* Returns as srun_count_values does. Where the argument gives the `wanted` entry, sets its attached value. */
static int parse_option(const char *argument, const char *wanted, const char **value)
{
    const bool is_long = argument[1] == '-';

    /* Short options can be run together, and the first that takes a value takes the rest. */
    for (const char *rest = argument + 1; *rest;) {
        const char *entry =
            is_long ? find_entry(argument, strcspn(argument, "=")) : find_entry((char[]){'-', *rest}, 2);
        const char *kind = entry ? entry + strcspn(entry, "=? ") : "";

        rest += is_long ? strcspn(rest, "=") : 1;
        if (entry && entry == wanted)
            *value = rest + (is_long && *rest);
        if (is_long || *kind == '=' || *kind == '?')
            return *rest ? 0 : entry ? *kind == '=' : UNKNOWN_OPTION;
    }
    return 0;
}

int srun_count_values(const char *option)
{
    return parse_option(option, NULL, &option);
}

/*
 * The plugin passes srun's own name too, and the program where it cannot tell it from the options. In a heterogeneous
 * step, the first component that has the option counts.
 */
const char *srun_option(char *const *arguments, size_t count, const char *name)
{
    const char *wanted = find_entry(name, strlen(name)), *found = NULL;
    bool in_program = false;

    for (size_t i = 0; i < count && !(found && streq(arguments[i], ":")); i++) {
        const char *value = NULL, *next = i + 1 < count ? arguments[i + 1] : "";

        if (in_program || *arguments[i] != '-' || streq(arguments[i], "--")) {
            in_program = i > 0 && !streq(arguments[i], ":");
            continue;
        }
        const int values = parse_option(arguments[i], wanted, &value);
        if (value)
            found = values == 1 ? next : value;
        /* An option of another plugin may have a value. */
        i += values == UNKNOWN_OPTION ? *next != '-' && !streq(next, ":") : (size_t)values;
    }
    return found;
}

struct line {
    char *const *arguments;
    size_t count;
    const struct environment *environment;
};

/* The option's value, or else that of srun's input variable for it. Never NULL. */
static const char *setting(const struct line *line, const char *name, const char *variable)
{
    const char *value = srun_option(line->arguments, line->count, name);

    return value || (value = environment_get(line->environment, variable)) ? value : "";
}

const char *named_partition(char *const *arguments, size_t count)
{
    const char *name = environment_get(&process_environment, "SLURM_JOB_PARTITION");

    if (is_empty(name))
        name = setting(&(struct line){arguments, count, &process_environment}, "--partition", "SLURM_PARTITION");
    return *name ? name : NULL;
}

const char *named_folder(char *const *arguments, size_t count)
{
    const char *folder = setting(&(struct line){arguments, count, &process_environment}, "--chdir", "SLURM_REMOTE_CWD");

    return *folder ? folder : environment_get(&process_environment, "SLURM_WORKING_DIR");
}

static bool names_a_binding(const char *value)
{
    char item[16];

    while (list_next(&value, ",", item, sizeof item))
        if (!list_has("v,verbose,q,quiet", ",", item))
            return true;
    return false;
}

/* Tasks can be moved to their GPUs only if no two of them have the same one. */
static bool gives_distinct_gpus(const char *binding)
{
    const char *targets = strstr(binding, "map_gpu:");
    struct bitset gpus;
    size_t entries = 1;

    if (!targets)
        return !names_a_binding(binding) || strstr(binding, "per_task") || streq(binding, "single:1") ||
               strstr(binding, "none");
    for (const char *at = targets; *at; at++)
        entries += *at == ',';
    return bitset_parse_list(targets + strlen("map_gpu:"), &gpus) && bitset_count(&gpus) == entries;
}

struct binding_options srun_binding_options(char *const *arguments, size_t count, const struct environment *environment)
{
    const struct line line = {arguments, count, environment};
    const char *gpus = setting(&line, "--gpu-bind", "SLURM_GPU_BIND");
    const char *tres = setting(&line, "--tres-bind", "SLURM_TRES_BIND");
    /* From Slurm 23.11 on, this also carries sbatch's --cpus-per-task to srun. */
    const char *per_task = setting(&line, "--tres-per-task", "SLURM_TRES_PER_TASK");
    const bool has_cpu_count = *setting(&line, "--cpus-per-task", "SRUN_CPUS_PER_TASK") || strstr(per_task, "cpu");

    if (!*gpus && strstr(tres, "gpu"))
        gpus = tres;
    return (struct binding_options){
        .binds_cpus = names_a_binding(setting(&line, "--cpu-bind", "SLURM_CPU_BIND")) ||
                      names_a_binding(setting(&line, "--mem-bind", "SLURM_MEM_BIND")) ||
                      strchr(setting(&line, "--distribution", "SLURM_DISTRIBUTION"), ':') || !gives_distinct_gpus(gpus),
        .gpus_per_task = !strstr(gpus, "none") &&
                         (strstr(gpus, "per_task") || strstr(gpus, "single") || strstr(gpus, "map_gpu") ||
                          *setting(&line, "--ntasks-per-gpu", "SLURM_NTASKS_PER_GPU") ||
                          *setting(&line, "--gpus-per-task", "SLURM_GPUS_PER_TASK") || strstr(per_task, "gpu")),
        .shares_gpus = strstr(setting(&line, "--gres-flags", "SLURM_GRES_FLAGS"), "allow-task-sharing"),
        .lost_cpus_per_task =
            has_cpu_count ? 0 : (uint32_t)environment_number(environment, "SLURM_CPUS_PER_TASK", UINT16_MAX, 0),
    };
}

#include "core/slurm/srun_options.h"

#include "core/util/bitset.h"
#include "core/util/string.h"

#include <string.h>

/*
 * The options of Slurm 20.11 to 26.05. '|' separates an option's names. It ends in '=' if it needs a value, and in '?'
 * if it takes one only attached.
 */
static const char option_table[] =
    " --accel-bind= --account|-A= --acctg-freq= --async --autocomplete= --bb= --bbf= --bcast? --bcast-exclude="
    " --begin|-b= --chdir|-D= --cluster-constraint= --clusters|--cluster|-M= --comm-tune? --comment= --compress?"
    " --consolidate-segments --constraint|-C= --container= --container-id= --container-type= --context= --contiguous"
    " --core-spec|-S= --cores-per-socket= --cpu-bind|--cpu_bind= --cpu-freq= --cpus-per-gpu= --cpus-per-task|-c="
    " --deadline= --debugger-test --delay-boot= --dependency|-d= --disable-status|-X --distribution|-m= --epilog="
    " --error|-e= --exact --exclude|-x= --exclusive? --export= --external-launcher? --extra= --extra-node-info|-B="
    " --gid= --gpu-bind= --gpu-freq= --gpus|-G= --gpus-per-node= --gpus-per-socket= --gpus-per-task= --gres="
    " --gres-flags= --help|-h --het-group|--pack-group= --hint= --hold|-H --ignore-signals= --immediate|-I?"
    " --input|-i= --interactive --job-name|-J= --jobid= --kill-on-bad-exit|-K? --label|-l --licenses|-L= --mail-type="
    " --mail-user= --mcs-label= --mem= --mem-bind= --mem-per-cpu= --mem-per-gpu= --mem-update= --mincpus= --mpi="
    " --msg-timeout= --multi-prog --network= --nice? --no-allocate|-Z --no-kill|-k? --nodefile|-F= --nodelist|-w="
    " --nodes|-N= --ntasks|-n= --ntasks-per-core= --ntasks-per-gpu= --ntasks-per-node|--tasks-per-node="
    " --ntasks-per-socket= --ntasks-per-tres= --oom-kill-step? --open-mode= --output|-o= --overcommit|-O --overlap?"
    " --oversubscribe|-s --partition|-p= --power= --prefer= --preserve-env|-E --priority= --profile="
    " --prolog= --propagate? --pty? --qos|-q= --quiet|-Q --quit-on-interrupt --reboot --relative|-r= --reservation="
    " --resources= --resv-ports? --segment= --send-libs? --signal= --slurmd-debug= --sockets-per-node= --spread-job"
    " --spread-segments --stepmgr --switches= --task-epilog= --task-prolog= --test-only --thread-spec= --threads|-T="
    " --threads-per-core= --time|-t= --time-min= --tmp= --treewidth= --tres-bind= --tres-per-task= --uid="
    " --unbuffered|-u --usage --use-min-nodes --verbose|-v --version|-V --wait|-W= --wait-for-children --wckey="
    " --whole --x11?";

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

bool srun_option_is_certain(const char *option)
{
    const char *entry = find_entry(option, strlen(option));
    char names[64];

    return option[1] != '-' || strchr(option, '=') ||
           (list_next(&entry, "=? ", names, sizeof names) && list_has(names, "|", option));
}

/*
 * The index of the next of srun's own options after the one at `at`, or the first with NONE; `count` at the end. The
 * plugin passes srun's own name too, and the programs where it cannot tell them from the options.
 */
static size_t next_option(char *const *arguments, size_t count, size_t at)
{
    bool in_program = false;

    if (at != NONE && at + 1 < count && !streq(arguments[at], ":")) {
        const int values = srun_count_values(arguments[at]);

        /* An option of another plugin may have a value. */
        at += values == UNKNOWN_OPTION ? *arguments[at + 1] != '-' && !streq(arguments[at + 1], ":") : (size_t)values;
    }
    for (at++; at < count && !streq(arguments[at], ":"); at++) {
        if (!in_program && *arguments[at] == '-' && !streq(arguments[at], "--"))
            break;
        in_program = at > 0;
    }
    return at;
}

/* In a heterogeneous step, the first component that has the option counts. */
const char *srun_option(char *const *arguments, size_t count, const char *name)
{
    const char *wanted = find_entry(name, strlen(name)), *found = NULL;

    for (size_t i = NONE; (i = next_option(arguments, count, i)) < count && !(found && streq(arguments[i], ":"));) {
        const char *value = NULL;
        const int values = parse_option(arguments[i], wanted, &value);

        if (value)
            found = values != 1 ? value : i + 1 < count ? arguments[i + 1] : "";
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

/* Slurm's own --container, and what pyxis, Sarus, Apptainer and other plugins call their options. */
static bool names_a_container(const char *option)
{
    char name[128];

    return list_next(&option, "=", name, sizeof name) &&
           (strcasestr(name, "container") || strcasestr(name, "image") || list_has("--environment --edf", " ", name));
}

static bool runs_in_container(const struct line *line)
{
    static const char *const prefixes[] = {CONTAINER_VARIABLE_PREFIXES};

    for (size_t i = NONE; (i = next_option(line->arguments, line->count, i)) < line->count;)
        if (line->arguments[i][1] == '-' && names_a_container(line->arguments[i]))
            return true;
    for (char *const *entry = line->environment->entries(line->environment->context); entry && *entry; entry++)
        if (starts_with_any(*entry, prefixes, COUNT_OF(prefixes)) && names_a_container(*entry))
            return true;
    return false;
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
        .names_mpi = srun_option(arguments, count, "--mpi") != NULL,
        .in_container = runs_in_container(&line),
        .lost_cpus_per_task =
            has_cpu_count ? 0 : (uint32_t)environment_number(environment, "SLURM_CPUS_PER_TASK", UINT16_MAX, 0),
    };
}

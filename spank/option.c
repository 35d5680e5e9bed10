/* --comm-tune and COMM_TUNE, on top of the site's policy. All of it runs as the user, and none in slurmstepd. */
#include "spank/plugin.h"

#include "core/util/message.h"
#include "core/util/string.h"

#include <stdlib.h>
#include <string.h>

/* The option comes once from an enclosing sbatch or salloc, and again for each time that it is typed. */
static struct layer *layers; /* the first is kept for COMM_TUNE */
static size_t typed_count;

struct policy site_policy;

static int take_option(int value, const char *list, int remote)
{
    struct options scratch = {0};
    struct error error;

    (void)value;
    /* slurmstepd is root here, and learns all that it needs from the session's variables. */
    if (remote)
        return 0;
    list = is_empty(list) || streq(list, "(null)") ? "on" : list;
    if (!options_parse(&scratch, list, &error)) {
        say("error", "--comm-tune: %s", error.text);
        return -1;
    }
    struct layer *grown = reallocarray(layers, typed_count + 2, sizeof *layers);
    if (grown)
        layers = grown;
    if (!grown || !(list = strdup(list))) {
        say("error", "--comm-tune: out of memory");
        return -1;
    }
    layers[++typed_count] = (struct layer){"--comm-tune", list};
    return 0;
}

void option_register(spank_t spank)
{
    static struct spank_option option = {
        .name = "comm-tune",
        .arginfo = "OPTION,...",
        .usage = "Test the network between the nodes before the job starts (default: on). Options:  " OPTIONS_IN_BRIEF,
        .has_arg = 2,
        .cb = take_option,
    };

    spank_option_register(spank, &option);
}

void option_load_policy(int argc, char **argv)
{
    policy_free(&site_policy);
    site_policy = (struct policy){0};
    for (int i = 0; i < argc; i++)
        policy_add_argument(&site_policy, argv[i], (struct place_in_file){"plugstack.conf"});
    policy_load(&site_policy, NULL);
}

bool option_resolve(const char *partition, struct job_config *job_config)
{
    const char *variable = getenv("COMM_TUNE");
    struct layer only, *all = layers ? layers : &only;
    struct error error;

    /* sbatch --export=NONE drops COMM_TUNE, and keeps the copy that allocator_post_opt made. */
    if (!variable && getenv("SLURM_EXPORT_ENV"))
        variable = getenv("SLURM_COMM_TUNE");
    all[0] = (struct layer){"COMM_TUNE", variable};
    const size_t first = is_empty(variable), count = 1 + typed_count - first;

    if (policy_is_disabled(&site_policy)) {
        job_config->options.mode = MODE_OFF;
        job_config->options.torch = list_has(variable, ",", "torch");
        for (size_t i = 1; layers && i <= typed_count; i++)
            job_config->options.torch |= list_has(layers[i].options, ",", "torch");
        site_policy.broken = false;
    } else if (!policy_job_config(&site_policy, partition, all + first, count, job_config, &error)) {
        say("error", "%s", error.text);
        return false;
    }
    return true;
}

/* In sbatch and salloc. Slurm itself passes the option on to every srun inside. */
int allocator_post_opt(void)
{
    const char *variable = getenv("COMM_TUNE");
    struct job_config job_config;

    if (!option_resolve(NULL, &job_config))
        return -1;
    if (variable)
        setenv("SLURM_COMM_TUNE", variable, 1);
    request_fork_agent(&job_config.options);
    return 0;
}

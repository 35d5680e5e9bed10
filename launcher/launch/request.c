/* Combines the site's policy with the options that the job gives in its variables and on its command line. */
#include "launcher/starter/starter.h"

#include "core/runtime/text.h"
#include "launcher/site.h"

#include <stdlib.h>
#include <string.h>

/* Where sbatch and salloc leave the plugin's option for every srun inside. */
#define INHERITED_OPTION "SLURM_SPANK__SLURM_SPANK_OPTION_comm_tune_comm_tune"

bool start_request(struct launch *launch, const struct arguments *tunes, struct error *error)
{
    struct arena *arena = launch->arena;
    const char *variable = getenv("COMM_TUNE"), *inherited = getenv(INHERITED_OPTION);
    struct layer *layers = NULL;
    struct text typed = text_new(arena);
    size_t count = 0;

    /* Using the launcher enables comm-tune. A lone comma does that without naming a mode. */
    *ARENA_PUSH(arena, layers, count) = (struct layer){"COMM_TUNE", is_empty(variable) ? "," : variable};
    if (inherited)
        *ARENA_PUSH(arena, layers, count) = (struct layer){"--comm-tune", streq(inherited, "(null)") ? "" : inherited};
    /* The plugin's option works here too, whether or not srun has the plugin. */
    for (size_t i = 0; i < launch->segment_count; i++) {
        struct arguments *options = &launch->segments[i].options, kept = {0};

        for (size_t k = 0; k < options->count; k++) {
            const char *option = options->items[k], *equals = strchr(option, '=');

            if (streq(option, "--comm-tune") || starts_with(option, "--comm-tune="))
                *ARENA_PUSH(arena, layers, count) = (struct layer){"--comm-tune", equals ? equals + 1 : ""};
            else
                arguments_add(arena, &kept, option);
        }
        *options = kept;
    }
    for (size_t i = 0; i < tunes->count; i++)
        *ARENA_PUSH(arena, layers, count) = (struct layer){"--tune", tunes->items[i]};
    for (size_t i = inherited ? 2 : 1; i < count; i++)
        text_item(&typed, ",", layers[i].options);
    launch->typed_options = typed.length ? typed.string : ",";
    load_site_policy(&launch->policy, NULL);
    launch->request.starter = launch->starter->kind;
    string_copy(launch->request.starter_path, sizeof launch->request.starter_path, launch->starter_path);
    string_copy(launch->request.wrapper_path, sizeof launch->request.wrapper_path, launch->self);

    const struct arguments *first = &launch->segments[0].options;
    const char *partition =
        find_partition(arena, &launch->policy, first->items, launch->starter == &srun_starter ? first->count : 0);
    return policy_job_config(&launch->policy, partition, layers, count, &launch->request.job_config, error);
}

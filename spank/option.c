/* --comm-tune and COMM_TUNE. */
#include "spank/plugin.h"

#include "core/base/message.h"
#include "core/base/string.h"

#include <stdlib.h>

/* The option comes once from an enclosing sbatch or salloc, and again for each time that it is typed. */
enum { MOST_LAYERS = 4 };

static char layers[MOST_LAYERS][MAX_WORDS_LENGTH + 1];
static size_t layer_count;

static int take_option(int value, const char *words, int remote)
{
    struct options scratch = {0};
    struct error error;

    (void)value;
    /* slurmstepd is root here, and learns all that it needs from the ticket. */
    if (remote)
        return 0;
    words = is_empty(words) || streq(words, "(null)") ? "on" : words;
    if (!options_parse(&scratch, words, &error)) {
        say("error", "--comm-tune: %s", error.text);
        return -1;
    }
    layer_count = SMALLER(layer_count + 1, MOST_LAYERS);
    string_copy(layers[layer_count - 1], sizeof layers[0], words);
    return 0;
}

int option_register(spank_t spank)
{
    static struct spank_option option = {
        .name = "comm-tune",
        .arginfo = "WORD,...",
        .usage = "Prove the network between the nodes before the job starts. Words: on (default), strict, repair, "
                 "observe, off, verbose, torch, ignore=FINDING, net=NAME|CIDR, timeout=SECONDS, report=FILE, "
                 "bind=auto|none, gpus=all|own, nics=all|own, profile=hccl",
        .has_arg = 2,
        .cb = take_option,
    };

    spank_option_register(spank, &option);
    return 0;
}

bool option_resolve(struct options *options, struct error *error)
{
    const char *variable = getenv("COMM_TUNE");

    /* sbatch --export=NONE drops COMM_TUNE, and keeps the copy that allocator.c made. */
    if (!variable && getenv("SLURM_EXPORT_ENV"))
        variable = getenv("SLURM_COMM_TUNE");
    *options = (struct options){0};
    if (!is_empty(variable) && !options_parse(options, variable, error))
        return FAIL(error, "COMM_TUNE: %s", error->text);
    for (size_t i = 0; i < layer_count; i++)
        if (!options_parse(options, layers[i], error))
            return false;
    return true;
}

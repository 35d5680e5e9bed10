/* A SPANK plugin that only adds options to srun: one of each form, pyxis's for its image, and Slurm 26.05's --async. */
#include <slurm/spank.h>
#include <stddef.h>

SPANK_PLUGIN(site_options, 1)

int slurm_spank_init(spank_t spank, int argc, char **argv)
{
    static struct spank_option options[] = {
        {"site-flag", NULL, "takes no value", 0},         {"async", NULL, "takes no value", 0},
        {"site-value", "VALUE", "needs a value", 1},      {"site-optional", "VALUE", "takes a value only after =", 2},
        {"container-image", "IMAGE", "needs a value", 1},
    };

    (void)argc, (void)argv;
    for (size_t i = 0; i < sizeof options / sizeof *options; i++)
        spank_option_register(spank, &options[i]);
    return 0;
}

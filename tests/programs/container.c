/*
 * A SPANK plugin that does to a task what pyxis does: in task_init it hides the host's files from it, and lays an
 * image's variables over the job's. Its arguments are the folder to hide, and then the variables. With FOLDER:IMAGE,
 * the task finds the files of the folder IMAGE there.
 */
#include <sched.h>
#include <slurm/spank.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>

SPANK_PLUGIN(container, 1)

static void copy_variable(spank_t spank, const char *from, const char *to)
{
    char value[32];

    if (spank_getenv(spank, from, value, sizeof value) == ESPANK_SUCCESS)
        spank_setenv(spank, to, value, 1);
}

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
    char *image = argv[0];
    const char *folder = strsep(&image, ":");

    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        (image ? mount(image, folder, NULL, MS_BIND, NULL) : mount("image", folder, "tmpfs", 0, NULL)) != 0)
        return -1;
    for (int i = 1; i < argc; i++) {
        char *value = argv[i];
        const char *name = strsep(&value, "=");

        spank_setenv(spank, name, value, 1);
        if (strcmp(name, "PYTORCH_VERSION") == 0) {
            copy_variable(spank, "SLURM_PROCID", "RANK");
            copy_variable(spank, "SLURM_LOCALID", "LOCAL_RANK");
        }
    }
    return 0;
}

/*
 * A SPANK plugin that does to a task what pyxis does: in task_init it hides the host's files from it, and lays an
 * image's variables over the job's. Its arguments are the folder to hide, and then the variables.
 */
#include <sched.h>
#include <slurm/spank.h>
#include <stdio.h>
#include <string.h>
#include <sys/mount.h>

SPANK_PLUGIN(container, 1)

int slurm_spank_task_init(spank_t spank, int argc, char **argv)
{
    if (unshare(CLONE_NEWNS) != 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) != 0 ||
        mount("image", argv[0], "tmpfs", 0, NULL) != 0)
        return -1;
    for (int i = 1; i < argc; i++) {
        char *value = argv[i];
        const char *name = strsep(&value, "=");

        spank_setenv(spank, name, value, 1);
    }
    return 0;
}

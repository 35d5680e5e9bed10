/* Makes the inventory describe the container that the tasks run in, instead of the host. */
#include "core/agent/agent.h"

#include "core/inventory/host.h"
#include "core/util/os/file.h"
#include "core/util/os/process.h"
#include "core/util/os/task_files.h"

#include <fcntl.h>
#include <sys/stat.h>

static const char *mount_id(struct arena *arena, int fd)
{
    return labelled_value(arena, arena_format(arena, "/proc/self/fdinfo/%d", fd), "mnt_id");
}

/* Whether a plugin such as pyxis has given the tasks a root of their own. */
static bool has_other_root(struct arena *arena)
{
    int own_root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    const char *own = mount_id(arena, own_root), *other = mount_id(arena, CHILD_TASK_ROOT_FD);
    struct stat status;

    close_fd(&own_root);
    return own && other && !streq(own, other) && fstat(CHILD_TASK_ROOT_FD, &status) == 0 && S_ISDIR(status.st_mode);
}

void agent_find_container(struct agent *agent)
{
    static struct task_root root;

    if (!has_other_root(&agent->arena))
        return;
    root.folder = arena_format(&agent->arena, "/proc/self/fd/%d", CHILD_TASK_ROOT_FD);
    set_task_root(&root);
    agent->inventory.files_seen = FILES_OF_CONTAINER;
    /* pyxis gives each task of a PyTorch image its own RANK, so this is not one value for all tasks. */
    if (environment_get(&agent->job, "PYTORCH_VERSION") &&
        environment_number(&agent->job, "RANK", UINT32_MAX, NONE) == agent->request.first_rank)
        environment_set(&agent->job, "RANK", NULL);
}

void agent_add_origins(struct agent *agent)
{
    struct inventory *inventory = &agent->inventory;

    for (size_t i = 0; inventory->files_seen == FILES_OF_CONTAINER && i < inventory->setting_count; i++)
        if (!inventory->settings[i].file)
            inventory->settings[i].origin = "the job's or the image's environment";
}

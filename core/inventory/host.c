#include "core/inventory/host.h"

#include "core/inventory/gpu/vendor.h"
#include "core/inventory/program/program.h"
#include "core/slurm/conf.h"
#include "core/slurm/limits.h"
#include "core/util/os/file.h"
#include "core/util/os/task_files.h"
#include "core/util/string.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

void inventory_read_limits(const char *root, const struct environment *job, struct host *host)
{
    char shm[PATH_MAX] = "";
    struct statvfs space;

    host->memlock_kib = limit_ceiling(job, LIMIT_MEMLOCK) / 1024 + 1;
    host->open_files = SMALLER(limit_ceiling(job, LIMIT_FILES), UINT32_MAX) + 1;
    host->granted_gpus = (uint32_t)environment_number(job, "SLURM_GPUS_ON_NODE", MAX_GPUS, 0);
    string_append(shm, sizeof shm, "%s/dev/shm", root);
    if (statvfs(shm, &space) == 0 && space.f_blocks > 0)
        host->shm_free_mib = (uint64_t)space.f_bavail * space.f_frsize / (1024 * 1024) + 1;
}

const char *find_labelled_value(struct arena *arena, const char *text, const char *label)
{
    char *line = arena_copy(arena, strstr(text, label));
    char *value = line ? strchr(strsep(&line, "\n"), ':') : NULL;

    return value ? trim(value + 1) : NULL;
}

const char *labelled_value(struct arena *arena, const char *path, const char *label)
{
    char text[2048];

    read_value(text, sizeof text, "%s", path);
    return find_labelled_value(arena, text, label);
}

static const char *find_library(struct arena *arena, const char *folders, const char *name)
{
    static const char *const usual = "/usr/local/lib:/usr/lib64:/usr/lib/x86_64-linux-gnu:/usr/lib/aarch64-linux-gnu:"
                                     "/usr/lib/powerpc64le-linux-gnu:/usr/lib";
    struct file_path found, real;

    if (!find_task_file(folders, name, R_OK, &found) && !find_task_file(usual, name, R_OK, &found))
        return NULL;
    return task_real_path(found.text, &real) ? arena_copy(arena, real.text) : NULL;
}

/* The version in the library's file name. A name with only the ABI number, as in a Python wheel, gives NULL. */
static const char *library_version(struct arena *arena, const char *folders, const char *name)
{
    const char *path = find_library(arena, folders, name);
    const char *suffix = path ? strstr(path_name(path), ".so.") : NULL;

    return suffix && strchr(suffix + strlen(".so."), '.') ? suffix + strlen(".so.") : NULL;
}

void inventory_read_stack(struct arena *arena, const struct environment *job, struct inventory *inventory)
{
    const char *folders = environment_get(job, "LD_LIBRARY_PATH");
    const char *plugin =
        find_library(arena, folders, "libnccl-net.so") ?: find_library(arena, folders, "librccl-net.so");
    struct stat status;

    inventory->nccl_version = library_version(arena, folders, "libnccl.so.2");
    if (plugin && stat(task_file(plugin).text, &status) == 0)
        inventory->nccl_plugin = arena_format(arena, "%s (%jd bytes)", path_name(plugin), (intmax_t)status.st_size);
    inventory->nccl_plugin_links_libfabric = plugin && strstr(read_elf(arena, plugin).libraries, "libfabric.");
    inventory->has_slingshot = access("/sys/class/cxi/cxi0", F_OK) == 0;
    for (size_t i = 0; gpu_vendors[i]; i++)
        inventory->has_ascend |= gpu_vendors[i]->hccl_device && access(gpu_vendors[i]->hccl_device, F_OK) == 0;
}

void inventory_read_mpi(struct arena *arena, const struct environment *job, const struct program *program,
                        struct host *host)
{
    static const char *const names[] = {"libmpi.so.40", "libmpi.so.12", "libmpich.so.12"};

    const char *type = environment_get(job, "SLURM_MPI_TYPE");

    host->is_mpi_program = program_uses_mpi(program);
    bool has_pmi_plugin = !is_empty(type) && !streq(type, "none");
    if (is_empty(type) && host->is_mpi_program) {
        const struct conf_value site = slurm_conf_get("slurm.conf", "MpiDefault");

        /* Without a slurm.conf to read, the site's default may be a PMI. */
        has_pmi_plugin = !site.has_file || (*site.text && !streq(site.text, "none"));
    }
    host->has_pmi = has_pmi_plugin || environment_get(job, "PMIX_RANK") || environment_get(job, "PMI_RANK") ||
                    environment_get(job, "I_MPI_PMI_LIBRARY") || program_has(program, "libpmi.so");
    host->pmis = (environment_get(job, "PMIX_RANK") ? PMI_X : 0) |
                 (environment_get(job, "PMI_FD") || environment_get(job, "PMI_PORT") ? PMI_2 : 0);
    for (size_t i = 0; (host->is_mpi_program || host->has_pmi) && !host->mpi_version && i < COUNT_OF(names); i++)
        host->mpi_version = library_version(arena, program->library_path, names[i]);
    host->open_mpi_version = library_version(arena, program->library_path, names[0]);
}

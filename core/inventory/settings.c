/* Finds explicit settings wherever each library looks for them, in that library's order. */
#include "core/inventory/inventory.h"

#include "core/util/os/file.h"
#include "core/util/string.h"

#include <limits.h>
#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_SETTINGS_FILE = 1024 * 1024 };

enum syntax { SYNTAX_NCCL, SYNTAX_MCA, SYNTAX_MCA_LOCKED, SYNTAX_UCX };

struct reader {
    struct arena *arena;
    struct inventory *inventory;
    const struct environment *job;
    const char *too_long;  /* the first setting past the limit */
    const char *too_large; /* likewise a file */
};

/* Only these leave the node: the rest of a job's environment is none of comm-tune's business. */
static bool is_wanted(const char *name)
{
    static const char *const prefixes[] = {
        "NCCL_",
        "OMPI_MCA_btl",
        "OMPI_MCA_pml",
        "OMPI_MCA_oob",
        "OMPI_MCA_plm",
        "OMPI_MCA_orte_rsh_agent",
        "OMPI_MCA_prte_if_",
        "OMPI_MCA_hwloc_base_binding",
        "UCX_",
        "FI_",
        "MPIR_CVAR_",
        "MPIR_PARAM_",
        "MPICH_INTERFACE_",
        "MPICH_CH3_",
        "MPICH_NEMESIS_",
        "MPICH_NETWORK_",
        "GLOO_",
        "HCCL_",
        "MASTER_ADDR",
        "MASTER_PORT",
        "PET_",
        "RANK=",
        "WORLD_SIZE=",
        "JAX_COORDINATOR_ADDRESS",
    };

    return starts_with_any(name, prefixes, COUNT_OF(prefixes));
}

static void add(struct reader *reader, struct setting setting)
{
    if (strlen(setting.value) > MAX_SETTING_LENGTH)
        reader->too_long = setting.name;
    else if (reader->inventory->setting_count <= MAX_SETTINGS)
        *ARENA_PUSH(reader->arena, reader->inventory->settings, reader->inventory->setting_count) = setting;
}

static void read_variables(struct reader *reader)
{
    for (char *const *entry = reader->job->entries(reader->job->context); *entry; entry++) {
        if (!is_wanted(*entry) || !strchr(*entry, '='))
            continue;
        char *value = arena_copy(reader->arena, *entry);
        const char *name = strsep(&value, "=");
        add(reader, (struct setting){.name = name, .value = value});
    }
}

/* A tuning file holds "-mca NAME VALUE" as well as "NAME = VALUE". */
static char *split_mca_line(char *line, char **value)
{
    line = trim(line);
    const bool flag = starts_with(line, "-mca") || starts_with(line, "--mca");

    *value = flag ? trim(line + strcspn(line, " \t")) : line;
    char *name = strsep(value, flag ? " \t" : "=");

    /* In the other form, quotes are part of the value. */
    if (flag && *value)
        *value = unquote(trim(*value));
    return name;
}

static void read_line(struct reader *reader, enum syntax syntax, const char *path, char *line)
{
    const bool mca = syntax == SYNTAX_MCA || syntax == SYNTAX_MCA_LOCKED;
    char *value = line;
    char *name = mca ? split_mca_line(line, &value) : strsep(&value, "=");

    if (!value)
        return;
    /* NCCL trims nothing, so a stray blank or carriage return is part of the name or value there. */
    if (syntax != SYNTAX_NCCL) {
        name = trim(name);
        value = trim(mca ? value : strsep(&value, ";"));
    }
    name = arena_format(reader->arena, "%s%s", mca ? "OMPI_MCA_" : "", name);
    if (is_wanted(name))
        add(reader, (struct setting){name, arena_copy(reader->arena, value), path, syntax == SYNTAX_MCA_LOCKED});
}

/* NCCL keeps a name's first line, the others its last. */
static void read_lines(struct reader *reader, enum syntax syntax, const char *path, char *text)
{
    if (syntax == SYNTAX_NCCL) {
        while (text)
            read_line(reader, syntax, path, strsep(&text, "\n"));
        return;
    }
    for (char *end = text + strlen(text); (end = memrchr(text, '\n', (size_t)(end - text))); *end = '\0')
        read_line(reader, syntax, path, end + 1);
    read_line(reader, syntax, path, text);
}

static void read_settings_file(struct reader *reader, enum syntax syntax, const char *folder, const char *name)
{
    struct stat status;
    struct error ignored;

    if (!folder)
        return;
    const char *path = arena_format(reader->arena, "%s%s", folder, name);
    const bool regular = stat(path, &status) == 0 && S_ISREG(status.st_mode);
    char *contents = regular ? read_file(path, MAX_SETTINGS_FILE, NULL, &ignored) : NULL;

    if (regular && status.st_size > MAX_SETTINGS_FILE)
        reader->too_large = path;
    if (contents)
        read_lines(reader, syntax, path, contents);
    free(contents);
}

static void read_nccl_files(struct reader *reader)
{
    const char *named = environment_get(reader->job, "NCCL_CONF_FILE");

    if (is_empty(named)) {
        const struct passwd *user = getpwuid(getuid()); /* NCCL does not look at HOME */

        read_settings_file(reader, SYNTAX_NCCL, user ? user->pw_dir : NULL, "/.nccl.conf");
    } else {
        read_settings_file(reader, SYNTAX_NCCL, "", named);
    }
    read_settings_file(reader, SYNTAX_NCCL, "/etc", "/nccl.conf");
}

/* The "etc" of the installation that a file such as PREFIX/bin/ompi_info belongs to, if it holds `wanted`. */
static const char *etc_beside(struct reader *reader, const char *search_path, const char *file, const char *wanted)
{
    char found[PATH_MAX], real[PATH_MAX];

    if (!find_in_path(environment_get(reader->job, search_path), file, F_OK, found, sizeof found) ||
        !realpath(found, real))
        return NULL;
    const char *etc = arena_format(reader->arena, "%.*s../etc", (int)(path_name(real) - real), real);
    if (!realpath(etc, real) || access(arena_format(reader->arena, "%s/%s", real, wanted), F_OK) != 0)
        return NULL;
    return arena_copy(reader->arena, real);
}

static const char *open_mpi_etc(struct reader *reader)
{
    static const char *const file = "openmpi-mca-params.conf";
    const char *prefix = environment_get(reader->job, "OPAL_PREFIX");
    const char *etc = environment_get(reader->job, "OPAL_SYSCONFDIR");

    if (is_empty(etc))
        etc = is_empty(prefix) ? environment_get(reader->job, "MPI_SYSCONFIG") /* Red Hat's module */
                               : arena_format(reader->arena, "%s/etc", prefix);
    if (is_empty(etc))
        etc = etc_beside(reader, "LD_LIBRARY_PATH", "libopen-pal.so", file);
    if (is_empty(etc))
        etc = etc_beside(reader, "PATH", "ompi_info", file);
    return is_empty(etc) ? "/etc/openmpi" : etc;
}

static bool read_listed_mca_files(struct reader *reader, const char *variable)
{
    const char *list = environment_get(reader->job, variable);
    char path[PATH_MAX];

    for (const char *cursor = list; list_next(&cursor, ",:", path, sizeof path);)
        read_settings_file(reader, SYNTAX_MCA, "", path);
    return !is_empty(list);
}

static void read_mca_files(struct reader *reader, const char *etc)
{
    read_listed_mca_files(reader, "OMPI_MCA_mca_base_envar_file_prefix");
    read_listed_mca_files(reader, "OMPI_MCA_mca_base_param_file_prefix");
    if (read_listed_mca_files(reader, "OMPI_MCA_mca_base_param_files") ||
        read_listed_mca_files(reader, "OMPI_MCA_mca_param_files"))
        return;
    read_settings_file(reader, SYNTAX_MCA, environment_get(reader->job, "HOME"), "/.openmpi/mca-params.conf");
    read_settings_file(reader, SYNTAX_MCA, etc, "/openmpi-mca-params.conf");
}

static void read_ucx_files(struct reader *reader)
{
    const char *etc = etc_beside(reader, "PATH", "ucx_info", "ucx");

    read_settings_file(reader, SYNTAX_UCX, ".", "/ucx.conf");
    read_settings_file(reader, SYNTAX_UCX, environment_get(reader->job, "UCX_CONFIG_DIR"), "/ucx.conf");
    read_settings_file(reader, SYNTAX_UCX, environment_get(reader->job, "HOME"), "/ucx.conf");
    read_settings_file(reader, SYNTAX_UCX, etc ? etc : "/etc", "/ucx/ucx.conf");
}

bool inventory_read_settings(struct arena *arena, struct inventory *inventory, const struct environment *job,
                             struct error *error)
{
    struct reader reader = {.arena = arena, .inventory = inventory, .job = job};
    const char *etc = open_mpi_etc(&reader);

    read_settings_file(&reader, SYNTAX_MCA_LOCKED, etc, "/openmpi-mca-params-override.conf");
    read_variables(&reader);
    read_nccl_files(&reader);
    read_mca_files(&reader, etc);
    read_ucx_files(&reader);
    if (reader.too_large)
        return FAIL(error, "%.400s is larger than the limit of %d KiB", reader.too_large, MAX_SETTINGS_FILE / 1024);
    if (reader.too_long)
        return FAIL(error, "%s is longer than the limit of %d characters", reader.too_long, MAX_SETTING_LENGTH);
    return inventory->setting_count <= MAX_SETTINGS || FAIL(error, "the job has more than %d settings", MAX_SETTINGS);
}

/* From the last line up, since of two profiles the later wins. */
void inventory_read_profile(struct arena *arena, struct inventory *inventory, const char *lines)
{
    for (char *rest = arena_copy(arena, lines); rest && inventory->setting_count < MAX_INVENTORY_SETTINGS;) {
        char *value = cut_last(&rest, '\n');
        const char *name = strsep(&value, "=");

        if (value)
            *ARENA_PUSH(arena, inventory->settings, inventory->setting_count) =
                (struct setting){name, value, "the profile", .of_profile = true};
    }
}

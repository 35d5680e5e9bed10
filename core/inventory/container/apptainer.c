/*
 * A container's variables come from, with rising priority: the task (unless --cleanenv), the image, the task's
 * SINGULARITYENV_ and APPTAINERENV_ variables, --env-file, and --env.
 */
#include "core/inventory/container/apptainer.h"

#include "core/runtime/environment_list.h"
#include "core/runtime/text.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct call {
    struct shell *shell;
    struct apptainer *found;
    struct strings variables, variable_files, binds;
    struct bind_mount *mounts;
    bool is_clean, is_contained, lacks_home, has_own_network;
};

static const char *const short_with_value = "BHoSW";
static const char *const long_with_value =
    "add-caps app apply-cgroups authfile bind blkio-weight blkio-weight-device cpu-shares cpus cpuset-cpus cpuset-mems "
    "cwd dns docker-host drop-caps env env-file fusemount home hostname memory memory-reservation memory-swap mount "
    "netns-path network network-args no-mount overlay pem-path pids-limit pwd scratch security workdir";

static const char *plain(const struct call *call, const char *word)
{
    return without_marks(call->shell->arena, word);
}

static void take_option(struct call *call, const char *name, const char *value)
{
    struct arena *arena = call->shell->arena;

    call->is_clean |= list_has("e cleanenv C containall compat", " ", name);
    call->is_contained |= list_has("c contain C containall compat", " ", name);
    call->lacks_home |= list_has("no-home H home", " ", name);
    call->has_own_network |= list_has("n net network netns-path", " ", name);
    if (streq(name, "env"))
        strings_add(arena, &call->variables, value);
    else if (streq(name, "env-file"))
        strings_add(arena, &call->variable_files, value);
    else if (list_has("B bind", " ", name))
        strings_add(arena, &call->binds, value);
}

/* Returns how many words it took: 1, or 2 with `next`. */
static size_t read_option(struct call *call, const char *word, const char *next)
{
    struct arena *arena = call->shell->arena;
    const char *start = strchr(word, '-') + 1, *value = strchr(word, '=');

    if (*start == '-') {
        const char *name = plain(call, arena_format(arena, "%.*s", (int)strcspn(start + 1, "="), start + 1));

        if (!streq(value, "=false"))
            take_option(call, name, value ? value + 1 : next);
        return 1 + (!value && list_has(long_with_value, " ", name));
    }
    for (const char *at = start; *at; at++) {
        take_option(call, (const char[]){*at, '\0'}, at[1] ? at + 1 + (at[1] == '=') : next);
        if (strchr(short_with_value, *at))
            return 1 + !at[1];
    }
    return 1;
}

static size_t read_options(struct call *call, struct strings words, size_t i)
{
    while (i < words.count && *plain(call, words.items[i]) == '-')
        i += read_option(call, words.items[i], i + 1 < words.count ? words.items[i + 1] : "");
    return i;
}

/* Apptainer takes the default of each option from a variable. */
static void read_option_variables(struct call *call, const char *prefix)
{
    static const char *const options[][2] = {
        {"CLEANENV", "cleanenv"}, {"CONTAINALL", "containall"}, {"COMPAT", "compat"},     {"CONTAIN", "contain"},
        {"BIND", "bind"},         {"BINDPATH", "bind"},         {"ENV_FILE", "env-file"}, {"NET", "net"}};

    for (size_t i = 0; i < COUNT_OF(options); i++) {
        const char *value =
            shell_exported(call->shell, arena_format(call->shell->arena, "%s_%s", prefix, options[i][0]));

        if (value && *plain(call, value) && !list_has("0 false", " ", plain(call, value)))
            take_option(call, options[i][1], value);
    }
}

/* A value that is computed later counts as none. */
static void set(const struct call *call, const char *name, const char *value, const char *origin, bool is_option)
{
    struct apptainer *found = call->found;

    environment_set(&found->variables, name, strstr(value, MARK_UNKNOWN) ? NULL : plain(call, value));
    *ARENA_PUSH(call->shell->arena, found->own, found->own_count) =
        (struct container_variable){name, origin, is_option};
}

/* An image's scripts start without the task's variables. All of an --env-file's variables are exported. */
static void run_scripts(const struct call *call, struct strings scripts, const char *origin, bool is_option)
{
    struct arena *arena = call->shell->arena;
    struct environment *start = ARENA_NEW(arena, struct environment, 1);
    struct shell shell = {arena, start, call->shell->task, .prologs = "", .folder = MARK_UNKNOWN};

    *start = environment_from_block(arena, "", 0);
    for (size_t i = 0; i < scripts.count; i++)
        shell_run_script(&shell, scripts.items[i], (struct shell_place){origin});
    for (const struct shell_variable *own = shell.variables; own < shell.variables + shell.variable_count; own++)
        if (own->is_exported || is_option)
            set(call, own->name, own->value, origin, is_option);
}

static void set_prefixed(const struct call *call, const char *prefix)
{
    const struct shell *shell = call->shell;
    struct strings names = {0};

    for (char *const *entry = shell->job->entries(shell->job->context); *entry; entry++)
        if (starts_with(*entry, prefix))
            strings_add(shell->arena, &names, arena_format(shell->arena, "%.*s", (int)strcspn(*entry, "="), *entry));
    for (size_t i = 0; i < shell->variable_count; i++)
        if (starts_with(shell->variables[i].name, prefix) && shell->variables[i].is_exported)
            strings_add(shell->arena, &names, shell->variables[i].name);
    for (size_t i = 0; i < names.count; i++) {
        const char *value = shell_exported(shell, names.items[i]);

        set(call, names.items[i] + strlen(prefix), value ? value : MARK_UNKNOWN, names.items[i], false);
    }
}

/* With one '=', the commas belong to the value. */
static void set_option_variables(const struct call *call, const char *list)
{
    const char *separator = strchr(list, '=') == strrchr(list, '=') ? "" : ",";

    for (char *rest = arena_copy(call->shell->arena, list); rest;) {
        char *value = strsep(&rest, separator);
        const char *name = plain(call, strsep(&value, "="));

        if (value && *name)
            set(call, name, value, "Apptainer's --env", true);
    }
}

static void read_variables(const struct call *call, const char *image)
{
    struct shell *shell = call->shell;
    struct environment *variables = &call->found->variables;
    struct strings files = {0};

    *variables = environment_from_block(shell->arena, "", 0);
    for (char *const *entry = shell->job->entries(shell->job->context); *entry; entry++) {
        char *value = arena_copy(shell->arena, *entry);
        const char *name = strsep(&value, "=");

        if (call->is_clean ? streq(name, "HOME") : !list_has("PATH LD_LIBRARY_PATH", " ", name))
            environment_set(variables, name, value);
    }
    if (image)
        run_scripts(call, read_image_scripts(shell->arena, image),
                    arena_format(shell->arena, "the image %s", path_name(image)), false);
    set_prefixed(call, "SINGULARITYENV_");
    set_prefixed(call, "APPTAINERENV_");
    for (size_t i = 0; i < call->variable_files.count; i++) {
        const char *text = shell_read_file(shell, call->variable_files.items[i]);

        strings_add(shell->arena, &files, text ? text : "");
    }
    run_scripts(call, files, "Apptainer's --env-file", true);
    for (size_t i = 0; i < call->variables.count; i++)
        set_option_variables(call, call->variables.items[i]);
}

static void add_mount(struct call *call, const char *source, const char *target)
{
    if (!is_empty(source) && target && *target == '/' && target[1])
        *ARENA_PUSH(call->shell->arena, call->mounts, call->found->root.mount_count) =
            (struct bind_mount){source, target};
}

static void read_mounts(struct call *call, const char *image)
{
    struct arena *arena = call->shell->arena;
    const char *home = environment_get(call->shell->job, "HOME");
    const char *folder = getcwd(arena_alloc(arena, PATH_MAX, 1), PATH_MAX);
    struct task_root *root = &call->found->root;
    struct stat status;

    root->folder = image && stat(image, &status) == 0 && S_ISDIR(status.st_mode) ? image : NULL;
    root->working_folder = folder ? folder : "/";
    if (!call->is_contained) {
        add_mount(call, "/tmp", "/tmp");
        add_mount(call, "/var/tmp", "/var/tmp");
        add_mount(call, call->lacks_home ? NULL : home, home);
        add_mount(call, folder, folder);
    }
    for (size_t i = 0; i < call->binds.count; i++) {
        for (char *list = arena_copy(arena, plain(call, call->binds.items[i])); list;) {
            char *rest = strsep(&list, ",");
            const char *source = strsep(&rest, ":");

            add_mount(call, source, rest ? strsep(&rest, ":") : source);
        }
    }
    root->mounts = call->mounts;
}

static const char *image_path(const struct call *call, const char *word)
{
    const char *path =
        *plain(call, word) == '/' ? word : arena_format(call->shell->arena, "%s%s", call->shell->folder, word);

    return strstr(path, MARK_UNKNOWN) ? NULL : plain(call, path);
}

void read_apptainer_call(struct shell *shell, struct strings words)
{
    struct call call = {shell, shell->apptainer};
    size_t action = 1;

    /* Apptainer's own options, such as -s, have other meanings than those of its commands. */
    while (action < words.count && *plain(&call, words.items[action]) == '-')
        action += 1 + list_has("-c --config", " ", words.items[action]);
    if (action >= words.count || !list_has("exec run", " ", words.items[action]))
        return;
    read_option_variables(&call, "SINGULARITY");
    read_option_variables(&call, "APPTAINER");
    const size_t image = read_options(&call, words, action + 1);
    if (image >= words.count)
        return;
    const char *path = image_path(&call, words.items[image]);

    *call.found = (struct apptainer){.plan = {call.is_clean ? CONTAINER_CLEAN : CONTAINER_INHERITS,
                                              streq(path_name(words.items[0]), "singularity"), call.has_own_network}};
    read_variables(&call, path);
    read_mounts(&call, path);
    /* With --cleanenv, MPI finds no PMI server, and runs without the network. */
    if (shell->depth == 0 && !call.is_clean && !call.has_own_network && streq(words.items[action], "exec"))
        call.found->command = (struct strings){words.items + image + 1, words.count - image - 1};
}

void find_apptainer(struct arena *arena, const struct environment *job, const struct task_context *task,
                    struct strings command, struct apptainer *found)
{
    struct shell shell = {arena, job, task, .prologs = "", .folder = "", .apptainer = found};

    shell_set_task_variables(&shell);
    shell_run_command(&shell, command, (struct shell_place){"the command line"});
}

/* The command that the ranks will run, and the variables that an `env` in front of it gives them. */
#include "core/agent/agent.h"

#include "core/inventory/program/program.h"
#include "core/libraries/library.h"

#include <string.h>

/* Any other stays in the command, as a variable that the program may set. */
static bool is_checked_variable(const char *word)
{
    const char *equals = strchr(word, '=');

    return equals && equals[1] &&
           (is_library_setting(word) || entry_has_name(word, "PATH") || entry_has_name(word, "LD_LIBRARY_PATH"));
}

static struct strings ranks_command(struct agent *agent)
{
    char *described = arena_copy(&agent->arena, environment_get(&agent->job, SESSION_ENV_COMMAND));
    struct strings command = {0};

    while (described)
        strings_add(&agent->arena, &command, strsep(&described, COMMAND_SEPARATOR));
    return command.count ? command : agent_command(agent, &agent->arena);
}

void agent_apply_command(struct agent *agent)
{
    const struct strings command = ranks_command(agent);
    struct agent_request *request = &agent->request;
    struct strings kept = {0};
    /* Only the first word is looked at, since finding the program behind other prefixes takes the file system. */
    bool is_assignment = command.count > 0 && streq(path_name(command.items[0]), "env");

    for (size_t i = 0; i < command.count; i++) {
        char *value = arena_copy(&agent->arena, command.items[i]);

        is_assignment &= i == 0 || (*value != '-' && strchr(value, '=')) || streq(value, "env");
        if (is_assignment && is_checked_variable(value)) {
            const char *name = strsep(&value, "=");

            environment_set(&agent->job, name, value);
            strings_add(&agent->arena, &agent->assigned_names, name);
        } else {
            strings_add(&agent->arena, &kept, value);
        }
    }
    request->argument_count = 0;
    for (size_t used = 0; request->argument_count < kept.count &&
                          strlen(kept.items[request->argument_count]) < sizeof request->command - used;)
        used = (size_t)(stpcpy(request->command + used, kept.items[request->argument_count++]) + 1 - request->command);
}

/* Such a variable replaces comm-tune's value, so an exclusion in it cannot be extended. */
void agent_lock_exclusions(struct agent *agent)
{
    for (size_t i = 0; i < agent->inventory.setting_count; i++) {
        struct setting *setting = &agent->inventory.settings[i];

        setting->locked |=
            !setting->file && *setting->value == '^' && strings_have(&agent->assigned_names, setting->name);
    }
}

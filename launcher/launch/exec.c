/* Builds the starter's final command, and executes or prints it. */
#include "launcher/starter/starter.h"

#include "core/runtime/text.h"
#include "launcher/commands.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Every starter takes a lone colon as a separator. */
static const char *escaped(const struct launch *launch, const char *argument)
{
    const bool is_option = launch->starter->scans_all_arguments && (!*argument || *argument == '-');

    return is_option || streq(argument, ":") || *argument == ARGUMENT_ESCAPE
               ? arena_format(launch->arena, "%c%s", ARGUMENT_ESCAPE, argument)
               : argument;
}

struct arguments final_command(const struct launch *launch, bool wrapped)
{
    struct arena *arena = launch->arena;
    struct arguments command = {0};

    arguments_add(arena, &command, launch->starter_path);
    for (const struct segment *segment = launch->segments; segment < launch->segments + launch->segment_count;
         segment++) {
        if (segment > launch->segments)
            arguments_add(arena, &command, ":");
        if (segment == launch->segments || launch->starter->options_per_segment)
            arguments_add_all(arena, &command, launch->added_options.items, launch->added_options.count);
        arguments_add_all(arena, &command, segment->options.items, segment->options.count);
        if (wrapped && launch->task_table) {
            arguments_add(arena, &command, launch->task_table);
            arguments_add_all(arena, &command, segment->program.items + 1, segment->program.count - 1);
            continue;
        }
        if (wrapped && segment->program.count > 0)
            ARGUMENTS_ADD(arena, &command, launch->self, "task");
        for (size_t i = 0; i < segment->program.count; i++)
            arguments_add(arena, &command,
                          wrapped ? escaped(launch, segment->program.items[i]) : segment->program.items[i]);
    }
    return command;
}

static int print_command(const struct launch *launch, const struct arguments *command)
{
    struct text line = text_new(launch->arena);

    for (size_t i = 0; i < launch->added_variables.count; i++)
        text_add(&line, "%s%s ", i ? "" : "env ", shell_quote(launch->arena, launch->added_variables.items[i]));
    for (size_t i = 0; i < command->count; i++)
        text_add(&line, "%s%c", shell_quote(launch->arena, command->items[i]), i + 1 < command->count ? ' ' : '\n');
    return print_result(line.string);
}

int exec_starter(const struct launch *launch, bool wrapped)
{
    const struct arguments command = final_command(launch, wrapped);

    if (launch->dry_run)
        return print_command(launch, &command);
    for (size_t i = 0; i < launch->added_variables.count; i++)
        putenv(launch->added_variables.items[i]);
    execvp(command.items[0], command.items);
    return exit_error(EXIT_STOPPED, "execvp(%s) failed: %s", launch->starter_path, strerror(errno));
}

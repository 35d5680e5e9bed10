#include "core/runtime/command.h"

#include "core/runtime/text.h"
#include "core/util/os/file.h"
#include "core/util/os/process.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

struct arguments arguments_of(char **items)
{
    struct arguments arguments = {items};

    while (items[arguments.count])
        arguments.count++;
    return arguments;
}

void arguments_add(struct arena *arena, struct arguments *arguments, const char *argument)
{
    size_t slots = arguments->count + 1;

    if (!arguments->items)
        arguments->items = ARENA_NEW(arena, char *, 1);
    *ARENA_PUSH(arena, arguments->items, slots) = NULL;
    arguments->items[arguments->count++] = (char *)argument;
}

void arguments_add_all(struct arena *arena, struct arguments *arguments, char *const *items, size_t count)
{
    for (size_t i = 0; i < count; i++)
        arguments_add(arena, arguments, items[i]);
}

const char *shell_quote(struct arena *arena, const char *argument)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%";
    struct text quoted = text_new(arena);

    if (*argument && *argument != '=' && argument[strspn(argument, plain)] == '\0')
        return argument;
    text_add(&quoted, "'");
    for (; *argument; argument++)
        text_add(&quoted, *argument == '\'' ? "%c\\''" : "%c", *argument);
    text_add(&quoted, "'");
    return quoted.string;
}

/* The output goes to a file, since a pipe could fill up, or be held open by a grandchild. */
void command_start(struct command *command, const struct arguments *arguments)
{
    const int fd = memfd_create("comm-tune-output", MFD_CLOEXEC);
    const struct process process = {.arguments = arguments->items, .fds = {FD_NULL, fd, fd}, .fd_count = 3};
    struct error ignored;

    *command = (struct command){.pid = fd < 0 ? 0 : process_start(&process, &ignored), .output_fd = fd};
}

void command_finish(struct arena *arena, struct command *command, int64_t deadline)
{
    enum { MAX_OUTPUT = 16 * 1024 * 1024 };
    struct error ignored;
    int status = 0;
    const bool ended = command->pid > 0 && process_reap(command->pid, deadline, &status);
    char *output =
        lseek(command->output_fd, 0, SEEK_SET) == 0 ? read_fd(command->output_fd, MAX_OUTPUT, NULL, &ignored) : NULL;

    command->pid = 0;
    command->status = ended && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    command->output = arena_copy(arena, output ? output : "");
    free(output);
    close_fd(&command->output_fd);
}

struct command command_run(struct arena *arena, const struct arguments *arguments, int64_t deadline)
{
    struct command command;

    command_start(&command, arguments);
    command_finish(arena, &command, deadline);
    return command;
}

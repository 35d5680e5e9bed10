#include "core/runtime/command.h"

#include "core/runtime/text.h"
#include "core/util/clock.h"
#include "core/util/os/file.h"
#include "core/util/os/process.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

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

const char *shell_quote(struct arena *arena, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=/.,:@%";
    struct text quoted = text_new(arena);

    if (*word && *word != '=' && word[strspn(word, plain)] == '\0')
        return word;
    text_add(&quoted, "'");
    for (; *word; word++)
        text_add(&quoted, *word == '\'' ? "%c\\''" : "%c", *word);
    text_add(&quoted, "'");
    return quoted.string;
}

/* The output goes to a file, which a child can neither fill up nor keep open against us. */
void command_start(struct command *command, const struct arguments *arguments)
{
    posix_spawn_file_actions_t actions;

    *command = (struct command){.output_fd = memfd_create("comm-tune-output", MFD_CLOEXEC), .status = -1, .output = ""};
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, command->output_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, command->output_fd, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (command->output_fd < 0 ||
        posix_spawnp(&command->pid, arguments->items[0], &actions, NULL, arguments->items, environ) != 0)
        command->pid = 0;
    posix_spawn_file_actions_destroy(&actions);
}

void command_finish(struct arena *arena, struct command *command, int64_t deadline)
{
    enum { MAX_OUTPUT = 1024 * 1024 };
    struct error ignored;
    int status = 0;

    if (command->pid > 0 && reap_or_kill(command->pid, deadline, &status) && WIFEXITED(status))
        command->status = WEXITSTATUS(status);
    char *output =
        lseek(command->output_fd, 0, SEEK_SET) == 0 ? read_fd(command->output_fd, MAX_OUTPUT, NULL, &ignored) : NULL;
    if (output)
        command->output = arena_copy(arena, output);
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

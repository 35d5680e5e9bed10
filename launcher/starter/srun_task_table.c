/* srun --multi-prog reads its programs from a file. It gets a copy in which each has the wrapper in front. */
#include "launcher/starter/starter.h"

#include "core/runtime/text.h"
#include "core/util/os/file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

/* A line is "RANKS PROGRAM ARGUMENT...". */
static void add_line(const struct launch *launch, struct text *table, const char *line, bool continues)
{
    const char *ranks = line + strspn(line, " \t");
    const char *program = ranks + strcspn(ranks, " \t\r");

    if (continues || *ranks == '#' || program[strspn(program, " \t\r")] == '\0')
        text_add(table, "%s\n", line);
    else
        text_add(table, "%.*s %s task --%s\n", (int)(program - line), line, shell_quote(launch->arena, launch->self),
                 program);
}

bool wrap_task_table(struct launch *launch, const char *path, struct error *error)
{
    enum { MAX_TABLE = 1024 * 1024 };
    struct text table = text_new(launch->arena);
    char *text = read_file(path, MAX_TABLE, NULL, error);
    bool continues = false;

    if (!text)
        return FAIL(error, "cannot read the file of --multi-prog, %.300s: %.300s", path, error->text);
    for (char *rest = text; !is_empty(rest);) {
        const char *line = strsep(&rest, "\n");

        add_line(launch, &table, line, continues);
        continues = *line && line[strlen(line) - 1] == '\\';
    }
    free(text);

    const int fd = memfd_create("comm-tune-tasks", 0);
    launch->task_table = arena_format(launch->arena, "/proc/self/fd/%d", fd);
    return write_all(fd, table.string, table.length) ||
           FAIL(error, "cannot copy %.300s: memfd_create or write failed: %s", path, strerror(errno));
}

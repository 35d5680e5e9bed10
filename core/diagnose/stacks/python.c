/* Python frames, through py-spy where it is installed. */
#include "core/diagnose/stacks/stacks.h"

#include "core/diagnose/sample/proc.h"
#include "core/runtime/command.h"
#include "core/runtime/text.h"
#include "core/util/os/file.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

const char *parse_py_spy(struct arena *arena, const char *json, uint32_t pid)
{
    enum { MOST_FRAMES = 5 };
    json_t *threads = json_loads(json, 0, NULL);
    const json_t *frames = NULL;
    struct text text = text_new(arena);

    /* Without pausing the process, py-spy may not learn the threads' ids. Python lists its main thread last. */
    for (size_t i = 0; i < json_array_size(threads); i++) {
        const json_t *thread = json_array_get(threads, i);

        frames = json_object_get(thread, "frames");
        if (json_get_number(thread, "os_thread_id", UINT32_MAX) == pid ||
            streq(json_get_text(arena, thread, "thread_name", ""), "MainThread"))
            break;
    }
    for (size_t i = 0; i < SMALLER(json_array_size(frames), MOST_FRAMES); i++) {
        const json_t *frame = json_array_get(frames, i);

        text_add(&text, "%s%.40s (%.40s:%u)", i ? " < " : "", json_get_text(arena, frame, "name", "?"),
                 path_name(json_get_text(arena, frame, "filename", "?")),
                 (unsigned)json_get_number(frame, "line", UINT32_MAX));
    }
    json_decref(threads);
    return text.length > 0 ? text.string : NULL;
}

static bool find_py_spy(const struct environment *variables, char path[PATH_MAX])
{
    const char *folders = environment_get(variables, "PATH");

    return folders && find_in_path(folders, "py-spy", X_OK, path, PATH_MAX);
}

/* The rank's PATH leads to its virtual environment, and that of `why` to a py-spy that was installed later. */
const char *read_python_frames(struct arena *arena, uint32_t pid)
{
    enum { TIMEOUT_MS = 1000 };
    const struct environment variables = read_process_environment(arena, pid);
    const char *maps = read_process_file(arena, pid, "maps", NULL);
    struct arguments arguments = {0};
    char path[PATH_MAX];

    if (!maps || !strstr(maps, "python") || !(find_py_spy(&variables, path) || find_py_spy(&process_environment, path)))
        return NULL;
    ARGUMENTS_ADD(arena, &arguments, path, "dump", "--nonblocking", "--json", "--pid", arena_format(arena, "%u", pid));
    return parse_py_spy(arena, command_run(arena, &arguments, now_ms() + TIMEOUT_MS).output, pid);
}

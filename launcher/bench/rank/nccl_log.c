#include "launcher/bench/rank/rank.h"

#include "core/runtime/text.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int log_fd = -1;
static bool user_wants_log;

void capture_nccl_log(void)
{
    const char *level = getenv("NCCL_DEBUG");
    char path[32];

    log_fd = memfd_create("nccl-log", MFD_CLOEXEC);
    user_wants_log = same_word(level, "INFO") || same_word(level, "TRACE");
    snprintf(path, sizeof path, "/proc/self/fd/%d", log_fd);
    setenv("NCCL_DEBUG_FILE", path, 1);
    setenv("NCCL_DEBUG", "INFO", !user_wants_log);
    setenv("NCCL_DEBUG_SUBSYS", "INIT,NET,P2P,SHM", !user_wants_log);
}

/* From "NET/Socket : Using [0]eth0:10.0.0.1<0> [1]..." or "NET/IB : Using [0]mlx5_0:1/IB [RO]; OOB ...". */
static const char *devices_of(struct arena *arena, const char *log, const char *transport)
{
    const char *line = strstr(log, arena_format(arena, "%s : Using", transport));
    struct text names = text_new(arena);
    char field[128];

    if (line)
        line = arena_format(arena, "%.*s", (int)strcspn(line, ";\n"), line);
    while (list_next(&line, " ", field, sizeof field)) {
        char *name = strrchr(field, ']') && *field == '[' ? strrchr(field, ']') + 1 : field;

        /* The devices of a merged NIC are separated from their numbers by a blank. */
        if (strchr(name, ':') > name && (name != field || strchr(name, '/')))
            text_item(&names, ",", strsep(&name, ":"));
    }
    return names.length ? arena_format(arena, " on %s", names.string) : "";
}

/* Each connection has a line such as "Channel 00/0 : 0[0] -> 1[0] [send] via NET/IB/0/GDRDMA". */
struct strings find_transports(struct arena *arena, const char *log)
{
    struct strings seen = {0}, transports = {0};

    for (const char *at = log; at && (at = strstr(at, " via "));) {
        char path[128];

        at += strlen(" via ");
        /* A plugin's name may hold blanks. */
        if (!list_next(&at, starts_with(at, "NET/") ? "\n" : " \n", path, sizeof path) ||
            !starts_with_any(path, (const char *const[]){"NET/", "P2P/", "SHM", "COLLNET/"}, 4) ||
            strings_have(&seen, path))
            continue;
        strings_add(arena, &seen, arena_copy(arena, path));

        const bool on_net = starts_with(path, "NET/"), direct = strstr(path, "GDRDMA");
        if (on_net)
            path[strlen("NET/") + strcspn(path + strlen("NET/"), "/")] = '\0';
        strings_add(arena, &transports,
                    arena_format(arena, "%s%s%s", path, on_net ? devices_of(arena, log, path) : "",
                                 direct ? " with GPUDirect" : ""));
    }
    return transports;
}

void report_transports(void)
{
    enum { LONGEST_LOG = 256 * 1024 * 1024 };
    struct arena arena = {0};
    struct error ignored;
    char *log = read_fd(log_fd, LONGEST_LOG, NULL, &ignored);
    const struct strings transports = find_transports(&arena, log);

    for (size_t i = 0; i < transports.count; i++)
        send_to_bench("transport", transports.items[i], NULL);
    if (log && user_wants_log)
        write_all(STDERR_FILENO, log, strlen(log));
    free(log);
    arena_free(&arena);
}

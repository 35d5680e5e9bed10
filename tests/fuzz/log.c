/* The system log, to which any user can write. */
#include "tests/fuzz/fuzz.h"

#include "launcher/stats/stats.h"
#include "launcher/stats/timestamp.h"

static void check_printable(const char *output)
{
    for (char *rest = arena_copy(&arena, output); rest;) {
        const char *line = strsep(&rest, "\n");

        assert(streq(line, printable(&arena, line)));
    }
}

/* The first line is the value of --since. */
TARGET(log)
{
    enum { NOW = 1800000000 };
    struct stats *stats = ARENA_NEW(&arena, struct stats, 1);
    int64_t since = 0;

    stats_open(stats, NOW, parse_since(next_line(&text), NOW, &since, &error) ? since : 0);
    while (text) {
        char *line = next_line(&text);

        stats_add_text(stats, line, strlen(line));
    }
    find_suspects_in_log(stats);
    assert(stats->own_lines + stats->damaged_lines <= stats->lines);
    check_printable(stats_text(stats));
    check_printable(stats_prometheus(stats));
    assert(!strchr(stats_prometheus(stats), '\\') && *json_compact(&arena, stats_json(stats)) == '{');
    stats_close(stats);
}

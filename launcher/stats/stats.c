/* comm-tune stats */
#include "launcher/stats/stats.h"

#include "core/util/os/file.h"
#include "launcher/commands.h"
#include "launcher/stats/timestamp.h"

#include <fcntl.h>
#include <limits.h>
#include <time.h>
#include <unistd.h>

static struct {
    bool json, prometheus;
    int64_t since;
} choices;

static bool take_since(const char *value, struct error *error)
{
    return parse_since(value, time(NULL), &choices.since, error);
}

static bool read_log(struct stats *stats, const char *path, struct error *error)
{
    int fd = streq(path, "-") ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC);
    const bool is_read = fd >= 0 ? stats_read(stats, fd, error) : FAIL_CALL(error, "open");

    close_fd(&fd);
    return is_read || FAIL(error, "cannot read %.500s: %s", streq(path, "-") ? "standard input" : path, error->text);
}

static int run_stats(char **operands)
{
    static struct stats stats;
    struct error error;

    if (choices.json && choices.prometheus)
        return usage_error("--json and --prometheus exclude each other");
    if (!*operands && isatty(STDIN_FILENO))
        return usage_error("name a log file, or try: journalctl -t comm-tune | comm-tune stats");
    stats_open(&stats, time(NULL), choices.since);
    for (char *const *path = *operands ? operands : (char *[]){"-", NULL}; *path; path++)
        if (!read_log(&stats, *path, &error))
            return exit_error(EXIT_FAILED, "%s", error.text);
    find_suspects_in_log(&stats);
    if (choices.json)
        return print_result(json_pretty(&stats.arena, stats_json(&stats)));
    return print_result(choices.prometheus ? stats_prometheus(&stats) : stats_text(&stats));
}

static const struct command_option options[] = {
    {"json", 0, NULL, "print JSON", .flag = &choices.json},
    {"prometheus", 0, NULL, "print metrics for node_exporter's textfile collector", .flag = &choices.prometheus},
    {"since", 0, "TIME", "skip earlier lines: 7d, 12h, yesterday, 2026-03-01 or '2026-03-01 14:00'",
     .parse = take_since},
    {0},
};

const struct subcommand stats_command = {
    .name = "stats",
    .usage = "stats [--json | --prometheus] [--since TIME] [FILE]...",
    .summary = "Count the launches, repairs and stops in a system log, and name suspect nodes.",
    .options = options,
    .notes = "\nWithout FILE, or for -, it reads standard input: journalctl -t comm-tune | comm-tune stats\n",
    .max_operands = INT_MAX,
    .run = run_stats,
};

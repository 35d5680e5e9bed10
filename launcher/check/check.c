/* comm-tune check */
#include "launcher/commands.h"

#include "core/report/check/check.h"
#include "core/util/os/file.h"
#include "core/util/string.h"
#include "launcher/check/run.h"

#include <stdlib.h>
#include <unistd.h>

static struct {
    struct step_options step;
    uint32_t depth;
    const char *page;
    bool json;
} choices = {.depth = DEPTH_FULL};

static bool is_color_terminal(int fd)
{
    return isatty(fd) && is_empty(getenv("NO_COLOR")) && !streq(getenv("TERM"), "dumb");
}

static int publish(struct arena *arena, const struct verdict *verdict)
{
    struct error error;
    int status = verdict->conclusion == CHECK_IS_PASSED ? 0 : EXIT_FAILED;

    if (choices.page && !write_file(choices.page, check_page(arena, verdict), &error))
        status = exit_error(EXIT_FAILED, "cannot write %s: %s", choices.page, error.text);

    const char *result = choices.json ? json_pretty(arena, check_json(arena, verdict))
                                      : check_text(arena, verdict, is_color_terminal(STDOUT_FILENO));
    return print_result(result) == 0 ? status : EXIT_FAILED;
}

static int run_check(char **operands)
{
    static struct check_run run;
    struct error error;

    if (choices.page && !can_write_file(choices.page, &error))
        return usage_error("cannot write %.300s: %.300s", choices.page, error.text);
    if (!take_srun_options(&choices.step, operands, &error))
        return usage_error("%s", error.text);
    run.shows_progress = is_color_terminal(STDERR_FILENO) && choices.depth != DEPTH_QUICK;
    check_run(&run, &choices.step, (enum depth)choices.depth);

    const int status =
        run.is_usage_error ? usage_error("%s", run.verdict.failure) : publish(&run.coordinator.arena, &run.verdict);
    coordinator_close(&run.coordinator);
    return status;
}

static const struct command_option options[] = {
    {"quick", 0, NULL, "run only a launch's probes, and measure no bandwidth", .number = &choices.depth, DEPTH_QUICK},
    {"all-pairs", 0, NULL, "measure every pair of nodes, not a sample", .number = &choices.depth, DEPTH_ALL_PAIRS},
    {"json", 0, NULL, "print JSON", .flag = &choices.json},
    {"html", 0, "FILE", "also write an HTML report", .text = &choices.page},
    {"tune", 0, "OPTION,...", "job options, as listed by comm-tune --help", .list = &choices.step.tunes},
    {0},
};

const struct subcommand check_command = {
    .name = "check",
    .usage = "check [OPTION]... [-- SRUN-OPTION...]",
    .summary = "Measure the links between nodes, and name a slow node, a slow link or a split fabric.",
    .options = options,
    .forwards_operands = true,
    .run = run_check,
};

/* comm-tune check */
#include "launcher/commands.h"

#include "core/report/check/check.h"
#include "core/util/message.h"
#include "core/util/os/file.h"
#include "core/util/string.h"
#include "launcher/check/partners.h"

#include <stdlib.h>
#include <unistd.h>

static struct {
    struct step_options step;
    uint32_t depth;
    const char *node, *page;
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

static struct check_run *new_run(struct arena *arena)
{
    struct check_run *run = ARENA_NEW(arena, struct check_run, 1);

    run->node = choices.node;
    run->shows_progress = is_color_terminal(STDERR_FILENO) && choices.depth != DEPTH_QUICK;
    return run;
}

/* A bad partner can hide a network of the node, so the test is repeated without it. */
static struct check_run *check_node(struct arena *arena)
{
    enum { MAX_ATTEMPTS = 3 };
    struct partners partners = {choices.node};
    struct check_run *run = new_run(arena);
    struct error error;

    if (!find_partners(arena, &choices.step, &partners, &error) ||
        !(partners.candidates.count > 0 ||
          FAIL(&error, "there is no idle node to test %s against; name partners with -- -w NODES", choices.node))) {
        run->is_usage_error = partners.is_usage_error;
        check_give_up(run, error.text);
        return run;
    }
    for (int attempt = 1;; attempt++) {
        const struct step_options step = partner_options(arena, &choices.step, &partners);
        const struct strings *bad = &run->verdict.bad_partners;

        check_run(run, &step, (enum depth)choices.depth);
        drop_partners(&partners, bad);
        if (bad->count == 0 || partners.candidates.count == 0 || attempt == MAX_ATTEMPTS || is_interrupted())
            return run;
        say("note", "testing again without %s: %s", hostlist_brief(arena, bad), first_fault(arena, &run->verdict));
        coordinator_close(&run->coordinator);
        run = new_run(arena);
    }
}

static struct check_run *check_all(struct arena *arena)
{
    struct check_run *run = new_run(arena);

    check_run(run, &choices.step, (enum depth)choices.depth);
    return run;
}

static int run_check(char **operands)
{
    static struct arena arena;
    struct error error;

    if (choices.page && !can_write_file(choices.page, &error))
        return usage_error("cannot write %.300s: %.300s", choices.page, error.text);
    if ((*operands || !choices.node) && !take_srun_options(&choices.step, operands, &error))
        return usage_error("%s", error.text);

    struct check_run *run = choices.node ? check_node(&arena) : check_all(&arena);
    const int status = run->is_usage_error ? usage_error("%s", run->verdict.failure) : publish(&arena, &run->verdict);
    coordinator_close(&run->coordinator);
    return status;
}

static const struct command_option options[] = {
    {"quick", 0, NULL, "run only a launch's probes, and measure no bandwidth", .number = &choices.depth, DEPTH_QUICK},
    {"all-pairs", 0, NULL, "measure every pair of nodes, not a sample", .number = &choices.depth, DEPTH_ALL_PAIRS},
    {"node", 0, "NAME", "test this node, also a drained one, against idle partners", .text = &choices.node},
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

/* comm-tune check */
#include "launcher/commands.h"

#include "core/report/check/check.h"
#include "core/util/message.h"
#include "core/util/os/file.h"
#include "core/util/string.h"
#include "launcher/check/run.h"

#include <getopt.h>
#include <stdlib.h>
#include <unistd.h>

struct choices {
    struct step_options step;
    enum depth depth;
    const char *page;
    bool json, help;
};

static bool parse_choices(struct arena *arena, int argc, char **argv, struct choices *choices, struct error *error)
{
    static const struct option options[] = {
        {"quick", no_argument, NULL, 'Q'},
        {"all-pairs", no_argument, NULL, 'A'},
        {"json", no_argument, NULL, 'J'},
        {"html", required_argument, NULL, 'H'},
        {"tune", required_argument, NULL, 'T'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };

    for (int option = 0; (option = getopt_long(argc, argv, "+:h", options, NULL)) != -1;) {
        if (option == '?' || option == ':')
            return refuse_option(argv, option, error) || FAIL(error, "%s; srun's go behind --", error->text);
        if (option == 'Q' || option == 'A')
            choices->depth = option == 'Q' ? DEPTH_QUICK : DEPTH_ALL_PAIRS;
        if (option == 'H' && streq(optarg, "--"))
            return FAIL(error, "--html takes a file's name");
        if (option == 'H')
            choices->page = optarg;
        if (option == 'T')
            arguments_add(arena, &choices->step.tunes, optarg);
        choices->json |= option == 'J';
        choices->help |= option == 'h';
    }
    if (choices->page && !can_write_file(choices->page, error))
        return FAIL(error, "cannot write %.300s: %.300s", choices->page, error->text);
    return choices->help || take_srun_options(arena, &choices->step, argc, argv, error);
}

static bool is_fancy(int fd)
{
    return isatty(fd) && is_empty(getenv("NO_COLOR")) && !streq(getenv("TERM"), "dumb");
}

static int publish(struct arena *arena, const struct choices *choices, const struct verdict *verdict)
{
    struct error error;
    int status = verdict->conclusion == CHECK_IS_PASSED ? 0 : EXIT_FAILED;

    if (choices->page && !write_file(choices->page, check_page(arena, verdict), &error)) {
        say("error", "cannot write %s: %s", choices->page, error.text);
        status = EXIT_FAILED;
    }
    const char *result = choices->json ? json_pretty(arena, check_json(arena, verdict))
                                       : check_text(arena, verdict, is_fancy(STDOUT_FILENO));
    return print_result(result) == 0 ? status : EXIT_FAILED;
}

int command_check(int argc, char **argv)
{
    static struct check_run run;
    struct arena *arena = &run.coordinator.arena;
    struct choices choices = {.depth = DEPTH_FULL};
    struct error error;

    if (!parse_choices(arena, argc, argv, &choices, &error))
        return usage_error("%s", error.text);
    if (choices.help)
        return print_help();
    run.shows_progress = is_fancy(STDERR_FILENO) && choices.depth != DEPTH_QUICK;
    check_run(&run, &choices.step, choices.depth);

    const int status = run.is_misused ? usage_error("%s", run.verdict.failure) : publish(arena, &choices, &run.verdict);
    check_run_close(&run);
    return status;
}

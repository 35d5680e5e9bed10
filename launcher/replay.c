/* comm-tune replay */
#include "launcher/commands.h"

#include "core/capture/capture.h"
#include "core/plan/plan.h"
#include "core/report/report.h"
#include "core/util/message.h"
#include "core/util/os/file.h"

#include <stdlib.h>

static bool as_json;

static void compare(struct arena *arena, const struct capture *capture, const struct plan *plan)
{
    static const char *const parts[] = {"verdict", "findings", "variables"};
    json_t *decision = decision_json(&capture->step, plan);
    struct text differing = text_new(arena);

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (!json_equal(json_object_get(decision, parts[i]), json_object_get(capture->decision, parts[i])))
            text_item(&differing, ", ", parts[i]);
    if (differing.length > 0)
        say("note", "this differs from what release %.40s decided at the launch, in its %s", capture->release,
            differing.string);
    json_decref(decision);
}

static int run_replay(char **operands)
{
    static struct arena arena;
    static struct capture capture;
    struct error error;
    size_t size = 0;

    if (!operands[0])
        return usage_error("replay needs a file that capture=FILE wrote");
    char *text = read_file(operands[0], MAX_CAPTURE_SIZE, &size, &error);
    const bool is_read = text && capture_parse(&arena, text, size, &capture, &error);

    free(text);
    if (!is_read)
        return exit_error(EXIT_FAILED, "cannot replay %s: %s", operands[0], error.text);

    const struct step *step = &capture.step;
    const struct targets targets = find_targets(&arena, step);
    const struct plan plan = make_plan(&arena, step, &targets);
    const int status = print_result(
        as_json ? json_pretty(&arena, report_json(step, &plan))
                : arena_format(&arena, "%s%s", report_plan(&arena, step, &plan), report_message(&arena, step, &plan)));

    compare(&arena, &capture, &plan);
    return status;
}

static const struct command_option options[] = {
    {"json", 0, NULL, "print the JSON of report=FILE", .flag = &as_json},
    {0},
};

const struct subcommand replay_command = {
    .name = "replay",
    .usage = "replay [--json] FILE",
    .summary = "Repeat the decision of a launch that capture=FILE recorded, without a cluster.",
    .options = options,
    .max_operands = 1,
    .run = run_replay,
};

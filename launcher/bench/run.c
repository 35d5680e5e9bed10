/* Starts the ranks through the launcher, and collects their messages. */
#include "launcher/bench/bench.h"

#include "core/runtime/text.h"
#include "core/util/clock.h"
#include "core/util/os/file.h"
#include "core/util/string.h"
#include "launcher/commands.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum { RESULT_TIMEOUT_S = 600, END_MS = 10000 };

static struct arguments rank_command(struct bench *bench, const struct workload *workload)
{
    struct arena *arena = &bench->arena;
    const char *self = own_path(arena);
    struct arguments command = {0};

    arguments_add(arena, &command, self);
    /* A task is bound near one GPU, and its ranks would have to share those CPUs. */
    if (workload->gpus_per_task > 1)
        arguments_add(arena, &command, "--tune=bind=none");
    for (size_t i = 0; i < bench->step.tunes.count; i++)
        arguments_add(arena, &command, arena_format(arena, "--tune=%s", bench->step.tunes.items[i]));
    arguments_add(arena, &command, "srun");
    add_srun_options(arena, &command, &bench->step);
    /* Also under `off` and `observe`, where the launcher would add none. */
    if (bench->mpi_option)
        arguments_add(arena, &command, bench->mpi_option);
    /* The candidate settings are passed in srun's environment. */
    if (bench->sweeps)
        arguments_add(arena, &command, "--export=ALL");
    ARGUMENTS_ADD(arena, &command, "--kill-on-bad-exit=1", "--", self, "rank",
                  json_compact(arena, record_to_json(workload_fields, workload)));
    return command;
}

static void fail(struct run *run, const char *cause)
{
    run->failure = run->failure ? run->failure : cause;
}

static void take_row(struct bench *bench, const struct run_options *options, struct run *run, const json_t *message)
{
    struct error ignored;
    struct row row;

    if (!record_from_json(&bench->arena, row_fields, message, &row, &ignored) || row.collective >= COLLECTIVES ||
        run->ranks == 0 || !run->backend)
        return;
    *ARENA_PUSH(&bench->arena, run->rows, run->row_count) = row;
    if (row.out_of_place.wrong + row.in_place.wrong > 0)
        fail(run, arena_format(&bench->arena, "%s gave wrong values at %" PRIu64 " bytes",
                               collective_names[row.collective], row.size));
    if (options->changed)
        options->changed(bench, run);
}

bool take_rank_message(struct bench *bench, const struct run_options *options, struct run *run, int ranks_input,
                       const json_t *message)
{
    struct arena *arena = &bench->arena;
    const char *type = json_get_text(arena, message, "type", ""),
               *text = printable(arena, json_get_text(arena, message, "text", ""));

    if (streq(type, "relay")) {
        write_all(ranks_input, text, strlen(text));
    } else if (streq(type, "backend") && run->backend && !streq(run->backend, text)) {
        fail(run, "some tasks have a GPU and others have none; --backend mpi measures them all");
        return false;
    } else if (streq(type, "backend")) {
        run->backend = text;
    } else if (streq(type, "ready")) {
        run->version = text;
        run->ranks = (uint32_t)json_get_number(message, "ranks", UINT32_MAX);
    } else if (streq(type, "transport") || streq(type, "note")) {
        struct strings *list = streq(type, "note") ? &run->notes : &run->transports;

        if (!strings_have(list, text))
            strings_add(arena, list, text);
    } else if (streq(type, "row")) {
        take_row(bench, options, run, message);
    } else if (streq(type, "error")) {
        fail(run, text);
        return false;
    }
    return true;
}

/* True where the step has ended by itself. */
static bool follow(struct bench *bench, const struct run_options *options, struct run *run, struct srun_child *srun)
{
    int64_t deadline = now_ms() + (options->limit_ms ? options->limit_ms : RESULT_TIMEOUT_S * 1000);
    bool going = true;

    for (const char *line = NULL; going && (line = srun_read_line(&bench->arena, srun, deadline));) {
        const char *mark = strstr(line, MESSAGE_PREFIX);
        json_t *message = mark ? json_loads(mark + strlen(MESSAGE_PREFIX), 0, NULL) : NULL;

        if (message)
            going = take_rank_message(bench, options, run, srun->input, message);
        else if (!options->quiet)
            write_all(STDERR_FILENO, arena_format(&bench->arena, "%s\n", line), strlen(line) + 1);
        json_decref(message);
        if (!options->limit_ms)
            deadline = now_ms() + RESULT_TIMEOUT_S * 1000;
    }
    if (is_interrupted())
        fail(run, "it was interrupted");
    else if (now_ms() >= deadline)
        fail(run, arena_format(&bench->arena, "the ranks hung: there was no result in %u s",
                               options->limit_ms ? options->limit_ms / 1000 : RESULT_TIMEOUT_S));
    return going && !is_interrupted() && now_ms() < deadline;
}

struct run run_ranks(struct bench *bench, const struct run_options *options)
{
    struct arena *arena = &bench->arena;
    const struct arguments command = rank_command(bench, options->workload);
    const int64_t started = now_ms();
    struct run run = {0};
    struct srun_child srun;
    struct error error;

    if (!srun_start(&srun, &command, options->variables, options->quiet, &error)) {
        run.failure = arena_copy(arena, error.text);
        return run;
    }
    const bool ended = follow(bench, options, &run, &srun);
    const int status = srun_finish(arena, &srun, ended ? END_MS : 0);
    const char *output = srun.command.output;
    const char *errors =
        printable(arena, arena_format(arena, "%.*s", (int)SMALLER(strcspn(output, "\n"), 200), output));
    if (status == EXIT_STOPPED)
        fail(&run, "the launch was stopped");
    if (status != 0)
        fail(&run, arena_format(arena, "the ranks ended with status %d%s%s", status, *errors ? ": " : "", errors));
    if (run.row_count == 0)
        fail(&run, "no size was measured: each is too small for this many ranks, or too large for their memory");
    run.took_ms = now_ms() - started;
    return run;
}

struct bandwidths summarize_rows(const struct run *run, enum collective only)
{
    struct bandwidths result = {0};

    for (const struct row *row = run->rows; row && row < run->rows + run->row_count; row++) {
        const double first = bus_bandwidth(row, &row->out_of_place, run->ranks),
                     second = bus_bandwidth(row, &row->in_place, run->ranks);

        if (only != COLLECTIVES && row->collective != only)
            continue;
        result.mean += first + second;
        result.peak = LARGER(result.peak, LARGER(first, second));
        result.count += 1 + (row->in_place.ns > 0);
    }
    result.mean /= (double)LARGER(result.count, 1);
    return result;
}

/* Starts the ranks through the launcher, and collects their notes. */
#include "launcher/bench/bench.h"

#include "core/runtime/text.h"
#include "core/util/clock.h"
#include "core/util/os/file.h"
#include "core/util/string.h"
#include "launcher/commands.h"

#include <inttypes.h>
#include <string.h>
#include <unistd.h>

enum { LONGEST_SILENCE_S = 600, END_MS = 10000 };

static struct arguments rank_command(struct bench *bench, const struct workload *workload)
{
    struct arena *arena = &bench->arena;
    const char *self = own_path(arena);
    struct arguments command = {0};

    arguments_add(arena, &command, self);
    /* A task is bound beside one GPU, and its ranks would have to share those CPUs. */
    if (workload->gpus_a_task > 1)
        arguments_add(arena, &command, "--tune=bind=none");
    for (size_t i = 0; i < bench->step.tunes.count; i++)
        arguments_add(arena, &command, arena_format(arena, "--tune=%s", bench->step.tunes.items[i]));
    arguments_add(arena, &command, "srun");
    add_srun_options(arena, &command, &bench->step);
    /* Also under `off` and `observe`, where the launcher would add none. */
    if (bench->mpi_option)
        arguments_add(arena, &command, bench->mpi_option);
    /* The candidates travel in srun's environment. */
    if (bench->sweeps)
        arguments_add(arena, &command, "--export=ALL");
    ARGUMENTS_ADD(arena, &command, "--kill-on-bad-exit=1", "--", self, "rank",
                  json_compact(arena, record_to_json(workload_fields, workload)));
    return command;
}

static void add_once(struct arena *arena, struct strings *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++)
        if (streq(list->items[i], text))
            return;
    strings_add(arena, list, text);
}

static void fail(struct run *run, const char *cause)
{
    run->failure = run->failure ? run->failure : cause;
}

static void take_row(struct bench *bench, const struct run_terms *terms, struct run *run, const json_t *note)
{
    struct error ignored;
    struct row row;

    if (!record_from_json(&bench->arena, row_fields, note, &row, &ignored) || row.collective >= COLLECTIVES ||
        run->ranks == 0)
        return;
    *ARENA_PUSH(&bench->arena, run->rows, run->row_count) = row;
    if (row.out_of_place.wrong + row.in_place.wrong > 0)
        fail(run, arena_format(&bench->arena, "%s gave wrong values at %" PRIu64 " bytes",
                               collective_names[row.collective], row.size));
    if (terms->changed)
        terms->changed(bench, run);
}

/* False once there is no point in waiting for more. */
static bool take_note(struct bench *bench, const struct run_terms *terms, struct run *run,
                      const struct srun_child *srun, const json_t *note)
{
    struct arena *arena = &bench->arena;
    const char *type = json_get_text(arena, note, "type", ""),
               *text = printable(arena, json_get_text(arena, note, "text", ""));

    if (streq(type, "relay")) {
        write_all(srun->input, text, strlen(text));
    } else if (streq(type, "backend") && run->backend && !streq(run->backend, text)) {
        fail(run, "some tasks have a GPU and others have none; --backend mpi measures them all");
        return false;
    } else if (streq(type, "backend")) {
        run->backend = text;
    } else if (streq(type, "met")) {
        run->version = text;
        run->ranks = (uint32_t)json_get_number(note, "ranks", UINT32_MAX);
    } else if (streq(type, "transport") || streq(type, "note")) {
        add_once(arena, streq(type, "note") ? &run->notes : &run->transports, text);
    } else if (streq(type, "row")) {
        take_row(bench, terms, run, note);
    } else if (streq(type, "error")) {
        fail(run, text);
        return false;
    }
    return true;
}

/* True where the step has ended by itself. */
static bool follow(struct bench *bench, const struct run_terms *terms, struct run *run, struct srun_child *srun)
{
    int64_t deadline = now_ms() + (terms->limit_ms ? terms->limit_ms : LONGEST_SILENCE_S * 1000);
    bool going = true;

    for (const char *line = NULL; going && (line = srun_read_line(&bench->arena, srun, deadline));) {
        const char *mark = strstr(line, NOTE_MARK);
        json_t *note = mark ? json_loads(mark + strlen(NOTE_MARK), 0, NULL) : NULL;

        if (note)
            going = take_note(bench, terms, run, srun, note);
        else if (!terms->quiet)
            write_all(STDERR_FILENO, arena_format(&bench->arena, "%s\n", line), strlen(line) + 1);
        json_decref(note);
        if (!terms->limit_ms)
            deadline = now_ms() + LONGEST_SILENCE_S * 1000;
    }
    if (is_interrupted())
        fail(run, "it was interrupted");
    else if (now_ms() >= deadline)
        fail(run, arena_format(&bench->arena, "the ranks hung: there was no result in %u s",
                               terms->limit_ms ? terms->limit_ms / 1000 : LONGEST_SILENCE_S));
    return going && !is_interrupted() && now_ms() < deadline;
}

struct run run_ranks(struct bench *bench, const struct run_terms *terms)
{
    struct arena *arena = &bench->arena;
    const struct arguments command = rank_command(bench, terms->workload);
    const int64_t started = now_ms();
    struct run run = {0};
    struct srun_child srun;
    struct error error;

    if (!srun_start(&srun, &command, terms->variables, terms->quiet, &error)) {
        run.failure = arena_copy(arena, error.text);
        return run;
    }
    const bool ended = follow(bench, terms, &run, &srun);
    const int status = srun_finish(arena, &srun, ended ? END_MS : 0);
    const char *errors = srun.command.output;
    if (status != 0)
        fail(&run,
             status == EXIT_STOPPED
                 ? "the launch was stopped"
                 : arena_format(arena, "the ranks ended with status %d%s%s", status, *errors ? ": " : "",
                                printable(arena, arena_format(arena, "%.*s", (int)SMALLER(strcspn(errors, "\n"), 200),
                                                              errors))));
    if (run.row_count == 0)
        fail(&run, "no size was measured: each is too small for this many ranks, or too large for their memory");
    run.took_ms = now_ms() - started;
    return run;
}

double mean_bus_bandwidth(const struct run *run, enum collective only)
{
    double sum = 0;
    size_t count = 0;

    for (size_t i = 0; i < run->row_count; i++) {
        const struct row *row = &run->rows[i];

        if (only == COLLECTIVES || row->collective == only) {
            sum += bus_bandwidth(row, &row->out_of_place, run->ranks) + bus_bandwidth(row, &row->in_place, run->ranks);
            count += 1 + (row->in_place.ns > 0);
        }
    }
    return count ? sum / (double)count : 0;
}

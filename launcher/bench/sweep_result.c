/* A sweep's results: its table, and a profile where a gain was confirmed. */
#include "launcher/bench/sweep.h"

#include "core/runtime/text.h"
#include "core/util/message.h"
#include "core/util/os/file.h"
#include "core/util/string.h"
#include "launcher/commands.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

static struct tm *local_now(void)
{
    return localtime(&(const time_t){time(NULL)});
}

/* Before the work, so that its result cannot be lost. */
bool prepare_profile_folder(struct bench *bench, struct error *error)
{
    char path[PATH_MAX];

    if (!bench->profile_name) {
        strftime(path, sizeof path, "sweep-%Y%m%d-%H%M%S", local_now());
        bench->profile_name = arena_copy(&bench->arena, path);
    }
    if (!profile_path(bench->profile_name, path, sizeof path))
        return FAIL(error, "there is no home folder for the profile: name a file with --save");
    for (char *slash = path; !strchr(bench->profile_name, '/') && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0777);
    }
    return can_write_file(path, error) || FAIL(error, "cannot write the profile %.300s: %.300s", path, error->text);
}

static const char *describe_method(const struct sweep *sweep)
{
    const struct workload *workload = &sweep->workload;
    struct text text = text_new(&sweep->bench->arena);

    for (enum collective collective = 0; collective < COLLECTIVES; collective++)
        if (workload->collectives >> collective & 1)
            text_item(&text, ",", collective_names[collective]);
    text_add(&text, " of %" PRIu64, workload->first_size);
    if (workload->last_size > workload->first_size)
        text_add(&text, " to %" PRIu64, workload->last_size);
    text_add(&text, " bytes, %u iterations, %u ranks of %s %s", workload->iterations, sweep->first_run.ranks,
             sweep->first_run.backend, sweep->first_run.version);
    for (size_t i = 0; i < sweep->first_run.transports.count; i++)
        text_add(&text, "%s%.200s", i ? " and " : " over ", sweep->first_run.transports.items[i]);
    return text.string;
}

static const char *describe_gain(const struct sweep *sweep)
{
    const struct gain *gain = &sweep->gain;

    return arena_format(&sweep->bench->arena, "%+.1f%% bus bandwidth (from %+.1f%% to %+.1f%%), in %zu pairs of runs",
                        100 * (gain->ratio - 1), 100 * (gain->low - 1), 100 * (gain->high - 1), gain->pairs);
}

static void add_record(struct text *file, const char *key, const char *value)
{
    char *copy = is_empty(value) ? NULL : make_printable(arena_format(file->arena, "%.*s", MAX_ENTRY_VALUE, value));

    for (char *quote = copy; quote && (quote = strchr(quote, '"'));)
        *quote = '\'';
    if (copy)
        text_add(file, "%s = \"%s\"\n", key, copy);
}

static const char *profile_text(const struct sweep *sweep)
{
    struct bench *bench = sweep->bench;
    const char *name = path_name(bench->profile_name);
    const bool on_gpus = streq(sweep->first_run.backend, "NCCL");
    struct text file = text_new(&bench->arena);
    char setting[256], date[64];

    text_add(&file,
             "# Written by comm-tune bench --sweep. A site can copy both sections into comm-tune.conf.\n[profile %s]\n",
             name);
    for (const char *cursor = sweep->finalist->settings; list_next(&cursor, " ", setting, sizeof setting);)
        text_add(&file, "%s\n", setting);
    text_add(&file, "\n[measured %s]\n", name);
    for (enum trait trait = 0; trait < TRAITS; trait++)
        add_record(&file, trait_name(trait),
                   trait != TRAIT_NCCL ? bench->platform.traits[trait]
                   : on_gpus           ? sweep->first_run.version
                                       : NULL);
    strftime(date, sizeof date, "%F %R %Z", local_now());
    add_record(&file, "date", date);
    add_record(&file, "nodes", bench->platform.nodes);
    add_record(&file, "method", describe_method(sweep));
    add_record(&file, "result", describe_gain(sweep));
    return file.string;
}

/* NULL where the sweep came to an answer. */
static const char *why_unfinished(const struct sweep *sweep)
{
    if (is_interrupted())
        return "it was interrupted";
    if (sweep->baseline.run_count == 0)
        return "the defaults failed";
    for (const struct candidate *candidate = sweep->candidates; candidate->settings; candidate++)
        if (candidate->run_count == 0 && !candidate->failure && !gain_is_significant(&sweep->gain))
            return "the budget was too short to try every candidate: raise --budget";
    if (sweep->finalist && !sweep->finalist->failure && sweep->gain.pairs < MIN_PAIRS)
        return "the budget was too short to tell a gain from noise: raise --budget";
    return NULL;
}

static const char *summarise(const struct sweep *sweep, const char *path)
{
    struct arena *arena = &sweep->bench->arena;

    if (why_unfinished(sweep))
        return why_unfinished(sweep);
    if (path)
        return arena_format(arena, "%s gives %s", sweep->finalist->settings, describe_gain(sweep));
    if (sweep->candidate_count == 0)
        return "the defaults are best: there is no setting to try on this transport";
    if (sweep->gain.pairs == 0)
        return "the defaults are best: no candidate that works was faster";
    return arena_format(arena, "the defaults are best: %s gave %s, which is within the noise",
                        sweep->finalist->settings, describe_gain(sweep));
}

static void add_line(struct text *table, const struct sweep *sweep, const struct candidate *candidate)
{
    const char *name = *candidate->settings ? candidate->settings : "the defaults";
    const double rate = median_rate(candidate);

    if (rate > 0)
        text_add(table, "%6zu  %8.3g  %+6.1f%%  %s\n", candidate->run_count, rate,
                 100 * (rate / median_rate(&sweep->baseline) - 1), name);
    else
        text_add(table, "%6zu  %8s  %7s  %s (%s)\n", candidate->run_count, "-", "-", name,
                 candidate->failure     ? candidate->failure
                 : *candidate->settings ? "not tried"
                                        : "failed");
}

static const char *as_text(const struct sweep *sweep, const char *path)
{
    struct text table = text_new(&sweep->bench->arena);

    text_add(&table, "# %s\n# runs     busbw     gain  setting (the median, in GB/s)\n", describe_method(sweep));
    add_line(&table, sweep, &sweep->baseline);
    for (size_t i = 0; i < sweep->candidate_count; i++)
        add_line(&table, sweep, &sweep->candidates[i]);
    text_add(&table, "result: %s\n", summarise(sweep, path));
    if (path)
        text_add(&table, "wrote %s; use it with --comm-tune=profile=%s\n", printable(table.arena, path),
                 printable(table.arena, sweep->bench->profile_name));
    return table.string;
}

static json_t *candidate_json(const struct candidate *candidate)
{
    json_t *rates = json_array();

    for (size_t i = 0; i < candidate->run_count; i++)
        json_array_append_new(rates, json_real(candidate->rates[i]));
    return json_pack("{ss so so}", "settings", candidate->settings, "busbw", rates, "error",
                     json_text(candidate->failure));
}

static json_t *as_json(const struct sweep *sweep, const char *path)
{
    const struct gain *gain = &sweep->gain;
    json_t *candidates = json_array();

    for (size_t i = 0; i < sweep->candidate_count; i++)
        json_array_append_new(candidates, candidate_json(&sweep->candidates[i]));
    return json_pack("{ss si so so so so so so so}", "format", "comm-tune sweep", "version", 1, "summary",
                     json_text(summarise(sweep, path)), "method", json_text(describe_method(sweep)), "profile",
                     json_text(path ? sweep->bench->profile_name : NULL), "file", json_text(path), "gain",
                     gain->pairs < MIN_PAIRS
                         ? json_null()
                         : json_pack("{ss sf sf sf si}", "settings", sweep->finalist->settings, "ratio", gain->ratio,
                                     "low", gain->low, "high", gain->high, "pairs", (int)gain->pairs),
                     "baseline", candidate_json(&sweep->baseline), "candidates", candidates);
}

int conclude_sweep(struct sweep *sweep)
{
    struct bench *bench = sweep->bench;
    const bool gains = gain_is_significant(&sweep->gain);
    struct error error;
    char path[PATH_MAX];

    profile_path(bench->profile_name, path, sizeof path);
    if (gains && !write_file(path, profile_text(sweep), &error))
        return exit_error(EXIT_FAILED, "%s gives %s, but %s cannot be written: %s", sweep->finalist->settings,
                          describe_gain(sweep), path, error.text);

    const char *written = gains ? path : NULL;
    const char *result = bench->json ? json_pretty(&bench->arena, as_json(sweep, written)) : as_text(sweep, written);
    return print_result(result) != 0 || why_unfinished(sweep) ? EXIT_FAILED : 0;
}

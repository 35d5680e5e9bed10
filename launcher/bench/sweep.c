/*
 * Screens the candidates in turn with the baseline, and then tries the best of them again in fresh pairs. Only those
 * pairs decide, since among many candidates one always looks good by chance.
 */
#include "launcher/bench/sweep.h"

#include "core/inventory/inventory.h"
#include "core/runtime/text.h"
#include "core/util/clock.h"
#include "core/util/message.h"
#include "core/util/os/environment.h"
#include "core/util/string.h"
#include "launcher/commands.h"

#include <stdlib.h>
#include <string.h>

enum {
    DEFAULT_BUDGET_S = 180,
    SCREENING_PERCENT = 55,
    SCREENING_ROUNDS = 3,
    CANDIDATES_PER_BASELINE = 3,
    BASELINE_TRIES = 3
};

static int compare_rates(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

double median_rate(const struct candidate *candidate)
{
    const size_t count = candidate->run_count;

    if (count == 0 || candidate->failure)
        return 0;
    qsort(candidate->rates, count, sizeof *candidate->rates, compare_rates);
    return (candidate->rates[(count - 1) / 2] + candidate->rates[count / 2]) / 2;
}

/* Returns its rate, or 0 where it failed. */
static double try_candidate(struct sweep *sweep, struct candidate *candidate)
{
    enum { TIMEOUT_FACTOR = 4, TIMEOUT_SLACK_MS = 5000 };
    struct arena *arena = &sweep->bench->arena;
    struct arguments variables = {0};
    char setting[256];

    for (const char *cursor = candidate->settings; list_next(&cursor, " ", setting, sizeof setting);)
        arguments_add(arena, &variables, arena_copy(arena, setting));

    const struct run run = run_ranks(
        sweep->bench, &(const struct run_options){&sweep->workload, &variables,
                                                  (uint32_t)(TIMEOUT_FACTOR * sweep->run_ms + TIMEOUT_SLACK_MS), true});
    const double rate = run.failure ? 0 : summarize_rows(&run, COLLECTIVES).mean;
    if (is_interrupted())
        return 0;
    if (rate > 0)
        *ARENA_PUSH(arena, candidate->rates, candidate->run_count) = rate;
    if (rate > 0 && candidate == &sweep->baseline)
        sweep->run_ms = (sweep->run_ms + run.took_ms) / 2;
    if (candidate != &sweep->baseline)
        candidate->failure = run.failure;
    say("sweep", "%s: %s", *candidate->settings ? candidate->settings : "the defaults",
        run.failure ? run.failure : arena_format(arena, "%.3g GB/s", rate));
    return rate;
}

/* A library can crash now and then by itself. */
static bool try_baseline(struct sweep *sweep)
{
    for (int tries = 0; tries < BASELINE_TRIES && !is_interrupted(); tries++)
        if (try_candidate(sweep, &sweep->baseline) > 0)
            return true;
    return false;
}

static bool has_time(const struct sweep *sweep, int64_t until)
{
    return !is_interrupted() && now_ms() + sweep->run_ms <= until;
}

static unsigned transports_in_use(const struct sweep *sweep)
{
    const struct run *first_run = &sweep->first_run;
    const struct platform *platform = &sweep->bench->platform;
    const bool tunes_tcp = platform->link_rate > 0 && strstr(first_run->version, "Open MPI");
    unsigned used = NCCL_ON_ANY;

    if (!streq(first_run->backend, "NCCL"))
        return platform->has_rdma ? MPI_ON_RDMA : tunes_tcp ? MPI_ON_TCP : 0;
    for (size_t i = 0; i < first_run->transports.count; i++)
        used |= starts_with(first_run->transports.items[i], "NET/Socket") ? NCCL_ON_SOCKETS
                : starts_with(first_run->transports.items[i], "NET/IB")   ? NCCL_ON_RDMA
                                                                          : 0;
    return used;
}

/* The job's own setting would override the profile's. */
static bool is_set_already(const struct inventory *own, const char *settings)
{
    for (char setting[256]; list_next(&settings, " ", setting, sizeof setting);) {
        setting[strcspn(setting, "=")] = '\0';
        if (inventory_setting(own, setting))
            return true;
    }
    return false;
}

static void choose_candidates(struct sweep *sweep)
{
    struct arena *arena = &sweep->bench->arena;
    const unsigned used = transports_in_use(sweep);
    struct inventory own = {0};
    struct error ignored;

    inventory_read_settings(arena, &own, &process_environment, &ignored);
    sweep->candidates = ARENA_NEW(arena, struct candidate, tunable_count + 2);
    for (const struct tunable *tunable = tunables; tunable < tunables + tunable_count; tunable++)
        if ((tunable->transport & used) && !is_set_already(&own, tunable->settings))
            sweep->candidates[sweep->candidate_count++] = (struct candidate){tunable->family, tunable->settings};
}

static size_t count_better(const struct sweep *sweep, const struct candidate *candidate, bool in_family)
{
    size_t count = 0;

    for (const struct candidate *other = sweep->candidates; other->settings; other++)
        count += (!in_family || streq(other->family, candidate->family)) && median_rate(other) > median_rate(candidate);
    return count;
}

/* The best of each family that has gained, as one more candidate. */
static void combine_winners(struct sweep *sweep)
{
    struct text settings = text_new(&sweep->bench->arena);
    size_t families = 0;

    for (const struct candidate *candidate = sweep->candidates; candidate->settings; candidate++) {
        if (count_better(sweep, candidate, true) == 0 &&
            median_rate(candidate) > 1.03 * median_rate(&sweep->baseline)) {
            text_item(&settings, " ", candidate->settings);
            families++;
        }
    }
    if (families < 2)
        return;
    memmove(sweep->candidates + 1, sweep->candidates, sweep->candidate_count++ * sizeof *sweep->candidates);
    sweep->candidates[0] = (struct candidate){"all", settings.string};
}

/* Each later round leaves the worse half out. */
static void screen(struct sweep *sweep, int64_t until)
{
    for (size_t round = 0, runs = 0; round < SCREENING_ROUNDS; round++) {
        const size_t places = LARGER(sweep->candidate_count >> round, 2);

        for (struct candidate *candidate = sweep->candidates; candidate->settings; candidate++) {
            if (candidate->failure || (candidate->run_count > 0 && count_better(sweep, candidate, false) >= places))
                continue;
            /* Trying each candidate once has priority over confirming one. */
            if (has_time(sweep, round == 0 ? sweep->ends_ms : until))
                try_candidate(sweep, candidate);
            if (++runs % CANDIDATES_PER_BASELINE == 0 && has_time(sweep, until))
                try_candidate(sweep, &sweep->baseline);
        }
        if (round == 0)
            combine_winners(sweep);
    }
}

/* NULL where none that works is ahead of the baseline. */
static struct candidate *find_leader(struct sweep *sweep)
{
    struct candidate *best = NULL;

    for (struct candidate *candidate = sweep->candidates; candidate->settings; candidate++)
        if (median_rate(candidate) > median_rate(best ? best : &sweep->baseline))
            best = candidate;
    return best;
}

/* The number of pairs is fixed before the first, since stopping after a good result would bias the test. */
static void confirm(struct sweep *sweep, struct candidate *finalist)
{
    const size_t planned = (size_t)SMALLER(LARGER(sweep->ends_ms - now_ms(), 0) / (2 * sweep->run_ms + 1), MAX_PAIRS);
    double baselines[MAX_PAIRS] = {0}, candidates[MAX_PAIRS] = {0};
    size_t pairs = 0;

    sweep->finalist = finalist;
    for (size_t turn = 0;
         planned >= MIN_PAIRS && turn < planned && !finalist->failure && has_time(sweep, sweep->ends_ms); turn++) {
        for (size_t half = 0; half < 2 && !is_interrupted(); half++) {
            const bool is_baseline = (turn + half) % 2 == 0;

            (is_baseline ? baselines : candidates)[pairs] =
                try_candidate(sweep, is_baseline ? &sweep->baseline : finalist);
        }
        pairs += !is_interrupted() && baselines[pairs] > 0 && candidates[pairs] > 0;
    }
    if (!finalist->failure && !is_interrupted())
        sweep->gain = estimate_gain(baselines, candidates, pairs);
}

/* Without sizes from the user, it takes the first at which an operation is long enough to show bandwidth. */
static bool run_first(struct sweep *sweep)
{
    struct workload *workload = &sweep->workload;
    const struct run *first_run = &sweep->first_run;

    sweep->first_run = run_ranks(sweep->bench, &(const struct run_options){workload});
    if (first_run->failure)
        return false;
    sweep->run_ms = first_run->took_ms;
    if (workload->ends_when_slow)
        workload->first_size = workload->last_size = first_run->rows[first_run->row_count - 1].size;
    workload->ends_when_slow = false;
    return true;
}

int sweep(struct bench *bench)
{
    const int64_t budget_ms = 1000 * (int64_t)(bench->budget_s ? bench->budget_s : DEFAULT_BUDGET_S),
                  started = now_ms();
    struct sweep sweep = {bench, bench->workload, .ends_ms = started + budget_ms, .baseline.settings = ""};

    sweep.workload.skips_in_place = true;
    if (!run_first(&sweep) || sweep.first_run.ranks < 2)
        return exit_error(EXIT_FAILED, "%s",
                          sweep.first_run.failure ? sweep.first_run.failure : "a sweep needs two ranks or more");
    choose_candidates(&sweep);
    if (try_baseline(&sweep))
        screen(&sweep, started + budget_ms * SCREENING_PERCENT / 100);
    for (struct candidate *leader = NULL;
         (!sweep.finalist || sweep.finalist->failure) && (leader = find_leader(&sweep));)
        confirm(&sweep, leader);
    return conclude_sweep(&sweep);
}

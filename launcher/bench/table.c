/* A run's results in nccl-tests' columns, and as JSON. docs/bench.md describes both. */
#include "launcher/bench/bench.h"

#include "core/runtime/text.h"
#include "launcher/commands.h"

#include <inttypes.h>
#include <signal.h>

static bool is_checked(const struct row *row, const struct timing *timing)
{
    return row->collective != ALL_TO_ALL || timing == &row->out_of_place;
}

static void add_timing(struct text *text, const struct run *run, const struct row *row, const struct timing *timing)
{
    const double us = (double)timing->ns / 1e3, algorithm = algorithm_bandwidth(row, timing);
    const int decimals = algorithm < 0.1 ? 4 : algorithm < 10 ? 3 : 2;

    text_add(text, "  %7.*f  %6.*f  %6.*f  %6s", us < 100 ? 2 : us < 10000, us, decimals, algorithm, decimals,
             bus_bandwidth(row, timing, run->ranks),
             is_checked(row, timing) ? arena_format(text->arena, "%" PRIu64, timing->wrong) : "N/A");
}

static void add_heading(struct text *text, enum collective collective)
{
    text_add(text, "#\n# %-52s %-32s %s\n", collective_names[collective], "         out-of-place",
             "           in-place");
    text_add(text, "# %10s  %12s  %8s  %6s  %6s", "size", "count", "type", "redop", "root");
    for (int half = 0; half < 2; half++)
        text_add(text, "  %7s  %6s  %6s  %6s", "time", "algbw", "busbw", "#wrong");
    text_add(text, "\n# %10s  %12s  %24s", "(B)", "(elements)", "");
    text_add(text, "  %7s  %6s  %6s  %6s  %7s  %6s  %6s\n", "(us)", "(GB/s)", "(GB/s)", "", "(us)", "(GB/s)", "(GB/s)");
}

void print_last_row(struct bench *bench, const struct run *run)
{
    const struct row *row = &run->rows[run->row_count - 1];
    const bool reduces = row->collective == ALL_REDUCE || row->collective == REDUCE_SCATTER;
    struct text text = text_new(&bench->arena);

    if (run->row_count == 1)
        text_add(&text, "# %s %s, %u rank%s on %s; %u iterations after %u to warm up\n", run->backend, run->version,
                 run->ranks, run->ranks == 1 ? "" : "s", bench->platform.nodes, bench->workload.iterations,
                 bench->workload.warm_ups);
    if (run->row_count == 1 || row[-1].collective != row->collective)
        add_heading(&text, row->collective);
    text_add(&text, "%12" PRIu64 "  %12" PRIu64 "  %8s  %6s  %6d", row->size, row->count, "float",
             reduces ? "sum" : "none", row->collective == BROADCAST ? 0 : -1);
    add_timing(&text, run, row, &row->out_of_place);
    add_timing(&text, run, row, &row->in_place);
    text_add(&text, "\n");
    /* The reader has closed the pipe, so end as if interrupted. */
    if (!is_interrupted() && print_result(text.string) != 0)
        raise(SIGTERM);
}

const char *table_ending(struct bench *bench, const struct run *run)
{
    const struct platform *platform = &bench->platform;
    struct text text = text_new(&bench->arena);

    text_add(&text, "%s", run->row_count ? "#\n" : "");
    if (run->ranks == 1)
        text_add(&text, "# Note: one rank sends nothing; ask srun for more tasks\n");
    if (platform->left_out)
        text_add(&text, "# Note: the plan leaves %s out as faulty or slow; comm-tune check says why\n",
                 platform->left_out);
    for (size_t i = 0; i < run->notes.count; i++)
        text_add(&text, "# Note: %s\n", run->notes.items[i]);
    for (size_t i = 0; i < run->transports.count; i++)
        text_add(&text, "# Transport: %s\n", run->transports.items[i]);
    if (run->row_count > 0 && platform->link_rate > 0)
        text_add(&text, "# Tested links: %s, %.3g GB/s a node (%s)\n", platform->links, platform->link_rate,
                 platform->rate_is_declared ? "link speed, since one stream cannot fill them" : "measured");
    for (enum collective collective = 0; collective < COLLECTIVES; collective++) {
        const struct bandwidths bus = summarize_rows(run, collective);

        if (bus.count == 0)
            continue;
        text_add(&text, "# %-14s  avg bus bandwidth %6.3g GB/s, peak %6.3g", collective_names[collective], bus.mean,
                 bus.peak);
        if (platform->link_rate > 0)
            text_add(&text, ": %3.0f%% of the tested links' rate", 100 * bus.peak / platform->link_rate);
        text_add(&text, "\n");
    }
    return text.string;
}

static json_t *timing_json(const struct run *run, const struct row *row, const struct timing *timing)
{
    return json_pack("{sf sf sf so}", "time_us", (double)timing->ns / 1e3, "algbw", algorithm_bandwidth(row, timing),
                     "busbw", bus_bandwidth(row, timing, run->ranks), "wrong",
                     is_checked(row, timing) ? json_integer((json_int_t)timing->wrong) : json_null());
}

static json_t *collective_json(const struct bench *bench, const struct run *run, enum collective collective)
{
    const struct bandwidths bus = summarize_rows(run, collective);
    const double links = bench->platform.link_rate;
    json_t *sizes = json_array();

    for (const struct row *row = run->rows; row < run->rows + run->row_count; row++)
        if (row->collective == collective)
            json_array_append_new(sizes, json_pack("{sI sI so so}", "size", (json_int_t)row->size, "count",
                                                   (json_int_t)row->count, "out_of_place",
                                                   timing_json(run, row, &row->out_of_place), "in_place",
                                                   timing_json(run, row, &row->in_place)));
    return json_pack("{ss sf sf so so}", "name", collective_names[collective], "avg_busbw", bus.mean, "peak_busbw",
                     bus.peak, "share_of_links", links > 0 ? json_real(bus.peak / links) : json_null(), "sizes", sizes);
}

json_t *run_json(struct bench *bench, const struct run *run)
{
    const struct platform *platform = &bench->platform;
    json_t *collectives = json_array();

    for (enum collective collective = 0; collective < COLLECTIVES; collective++)
        if (summarize_rows(run, collective).count > 0)
            json_array_append_new(collectives, collective_json(bench, run, collective));
    return json_pack("{ss si so so so si so so so so so so}", "format", "comm-tune bench", "version", 1, "error",
                     json_text(run->failure), "backend", json_text(run->backend), "library", json_text(run->version),
                     "ranks", (int)run->ranks, "nodes", json_text(platform->nodes), "transports",
                     json_texts(run->transports.items, run->transports.count), "links", json_text(platform->links),
                     "link_rate", platform->link_rate > 0 ? json_real(platform->link_rate) : json_null(), "notes",
                     json_texts(run->notes.items, run->notes.count), "collectives", collectives);
}

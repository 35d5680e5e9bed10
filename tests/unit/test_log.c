/* What the log's writer makes of findings, as `comm-tune stats` reads it back. */
#include "tests/unit/fixture.h"

#include "launcher/stats/stats.h"

#include <string.h>

static struct stats stats;

static const char *read_back(struct finding **findings, size_t count, const struct launch_summary *summary)
{
    struct log_text line =
        format_log_entry(&(const struct log_entry){LOG_LAUNCH, 7, 0, OUTCOME_PLAN, findings, count, summary});
    const char *written = arena_copy(&arena, line.text);

    stats_close(&stats);
    stats_open(&stats, 0, 0);
    stats_add_text(&stats, line.text, strlen(line.text));
    find_suspects_in_log(&stats);
    assert_int_equal(stats.total.launches, 1);
    return written;
}

static void long_lists_are_cut_between_names(void **state)
{
    struct finding finding = {FINDING_RAIL_LOST, SEVERITY_WARNING}, *findings[40];
    struct launch_summary summary = {&(const struct options){MODE_REPAIR}};

    (void)state;
    for (size_t i = 0; i < 3000; i++) {
        strings_add(&arena, &finding.nodes, arena_format(&arena, "node%zu", 10001 + 3 * i));
        strings_add(&arena, &summary.passed, arena_format(&arena, "node%zu", 10002 + 3 * i));
        strings_add(&arena, &summary.variables, arena_format(&arena, "NAME%zu=value", i));
        *ARENA_PUSH(&arena, finding.pairs, finding.pair_count) = (struct node_pair){finding.nodes.items[i], "other"};
    }
    summary.reasons = summary.variables;
    finding.summary = FACT(FAILURE, .device = "mlx5_0:1", .error.text = hostlist_compress(&arena, &finding.nodes));
    for (size_t i = 0; i < COUNT_OF(findings); i++)
        findings[i] = &finding;
    read_back(findings, COUNT_OF(findings), &summary);
    assert_true(stats.suspect_count > 200);
    for (size_t i = 0; i < stats.suspect_count; i++)
        assert_true(strings_have(&finding.nodes, stats.suspects[i]->name));
}

static void a_users_text_cannot_start_a_field(void **state)
{
    const char *forged = "x\" nodes=n9 also=gpu-missing:n9 \\\"\ncomm-tune[1]: job=1";
    struct finding finding = {FINDING_NOT_CHECKED, SEVERITY_WARNING, .summary = FACT(FAILURE, .error.text = forged)};
    const struct strings texts = {&forged, 1};

    (void)state;
    assert_null(strchr(read_back(&(struct finding *){&finding}, 1,
                                 &(const struct launch_summary){&(const struct options){MODE_OBSERVE},
                                                                .variables = texts, .reasons = texts}),
                       '\n'));
    assert_int_equal(stats.nodes.count, 0);
}

static void only_evidence_makes_a_suspect(void **state)
{
    static const struct {
        enum finding_kind kind;
        enum fact_kind summary;
        bool on_all_nodes;
        size_t suspects, pairs;
    } cases[] = {
        {FINDING_RAIL_LOST, FACT_NONE, false, 2, 0},        {FINDING_RAIL_LOST, FACT_NONE, true, 0, 1},
        {FINDING_LINK_LOST, FACT_LINK_LOST, false, 2, 0},   {FINDING_LINK_LOST, FACT_PATH_LOST, false, 0, 1},
        {FINDING_RANK_DIED, FACT_RANK_FAILED, false, 0, 0}, {FINDING_RANK_DIED, FACT_RANK_GPU_FAILED, false, 2, 0},
        {FINDING_GPU_MISSING, FACT_NONE, true, 2, 0},       {FINDING_SMALL_SHM, FACT_NONE, false, 0, 0},
        {FINDING_NOT_CHECKED, FACT_NONE, false, 0, 0},      {FINDING_VERSION_MISMATCH, FACT_NONE, false, 0, 0},
    };
    struct fact details[] = {FACT(FAILED_PATH, .node = "n1", .peer = "n2"),
                             FACT(FAILED_PATH, .node = "n2", .peer = "n1")};

    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct finding finding = {cases[i].kind,         SEVERITY_ERROR,     {(const char *[]){"n1", "n2"}, 2},
                                  cases[i].on_all_nodes, {cases[i].summary}, details,
                                  COUNT_OF(details)};

        read_back(&(struct finding *){&finding}, 1, NULL);
        assert_int_equal(stats.suspect_count, cases[i].suspects);
        assert_int_equal(stats.unexplained_count, cases[i].pairs);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(long_lists_are_cut_between_names),
        cmocka_unit_test(a_users_text_cannot_start_a_field),
        cmocka_unit_test(only_evidence_makes_a_suspect),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* `check` against a simulated fabric. */
#include "tests/unit/fixture.h"

#include "core/check/verdict.h"
#include "core/report/check/check.h"
#include "core/runtime/text.h"

#include <stdlib.h>

enum { GOOD_KBPS = 100000000, SLOW_KBPS = 20000000 };

struct fabric {
    uint32_t (*rate)(size_t from, size_t to); /* of nodes that count from 1; 0 where nothing passes */
    unsigned noisy_percent;                   /* of the measurements, which a busy machine cuts down */
    unsigned seed;
};

static bool measure(void *context, struct check *check, const struct slot *slot)
{
    struct fabric *fabric = context;
    struct arena scratch = {0};
    bool *busy = ARENA_NEW(&scratch, bool, check->step->node_count);

    for (size_t i = 0; i < slot->count; i++) {
        const struct link *link = slot->links[i];
        const bool noisy = (unsigned)rand_r(&fabric->seed) % 100 < fabric->noisy_percent;
        const uint32_t kbps = fabric->rate(link->from + 1, link->to + 1) / (noisy ? 5 : 1);

        assert_false(busy[link->from] || busy[link->to]);
        busy[link->from] = busy[link->to] = true;
        slot->measurements[i] = (struct measurement){kbps ? MEASUREMENT_TAKEN : MEASUREMENT_FAILED, kbps, 20000};
    }
    arena_free(&scratch);
    return true;
}

static struct verdict *check(size_t nodes, size_t rounds, struct fabric fabric)
{
    struct step *step = new_step(nodes, "on");
    struct plan *plan = ARENA_NEW(&arena, struct plan, 1);
    struct check *check = ARENA_NEW(&arena, struct check, 1);
    struct verdict *verdict = ARENA_NEW(&arena, struct verdict, 1);

    add_address(step, EVERY, "ib0", "fd00::#/64", 100000);
    *plan = plan_for(step);
    *check = plan_check(&arena, step, plan, rounds);
    check->measure = measure;
    check->context = &fabric;
    check_links_fully(check);
    check->context = NULL;
    *verdict = (struct verdict){step, plan, check};
    reach_verdict(&arena, verdict, &(const struct failed_nodes){0});
    return verdict;
}

static const char *suspects(const struct verdict *verdict)
{
    struct text text = text_new(&arena);

    for (size_t i = 0; i < verdict->suspect_count; i++)
        text_add(&text, "%s%s %s", i ? ", " : "", suspect_kind_name(verdict->suspects[i].kind),
                 hostlist_compress(&arena, &verdict->suspects[i].nodes));
    return text.string;
}

static uint32_t healthy(size_t from, size_t to)
{
    return GOOD_KBPS - (uint32_t)((from + to) % 7) * (GOOD_KBPS / 50);
}

static uint32_t two_slow_nodes(size_t from, size_t to)
{
    return from == 2 || to == 2 || to == 5 ? SLOW_KBPS : healthy(from, to);
}

static uint32_t node_and_link(size_t from, size_t to)
{
    return from == 1 ? SLOW_KBPS : from == 3 && to == 7 ? 0 : healthy(from, to);
}

static uint32_t slow_uplink(size_t from, size_t to)
{
    return (from > 192) != (to > 192) ? SLOW_KBPS : healthy(from, to);
}

TEST(the_rounds_cover_each_pair_once_for_any_number_of_nodes)
{
    for (size_t nodes = 2; nodes <= 33; nodes++) {
        const struct tested_network *network = check(nodes, SIZE_MAX, (struct fabric){healthy})->check->networks;
        uint8_t *seen = ARENA_NEW(&arena, uint8_t, nodes * nodes);

        for (const struct link *link = network->links; link < network->links + network->link_count; link++)
            seen[link->from * nodes + link->to] += link->best.result == MEASUREMENT_TAKEN;
        for (size_t i = 0; i < nodes * nodes; i++)
            assert_int_equal(seen[i], i / nodes != i % nodes);
    }
}

TEST(noise_names_nobody_and_hides_nobody)
{
    for (unsigned seed = 0; seed < 100; seed++) {
        assert_string_equal(suspects(check(8, SIZE_MAX, (struct fabric){healthy, 15, seed})), "");
        assert_string_equal(suspects(check(8, SIZE_MAX, (struct fabric){two_slow_nodes, 15, seed})),
                            "node n2, node n5");
    }
}

TEST(a_slow_node_and_a_blocked_link_are_told_apart)
{
    const struct verdict *verdict = check(9, SIZE_MAX, (struct fabric){node_and_link});

    assert_string_equal(suspects(verdict), "node n1, link n[3,7]");
    assert_int_equal(verdict->suspects[0].direction, DIRECTION_SEND);
    assert_string_equal(verdict->exclude, "n[1,7]");
}

TEST(a_sample_says_so_and_still_finds_nodes_and_splits)
{
    const struct verdict *verdict = check(256, SAMPLED_ROUNDS, (struct fabric){two_slow_nodes, 5});

    assert_string_equal(suspects(verdict), "node n2, node n5");
    assert_contains(check_coverage(&arena, verdict), "a sample: 32 of each node's 255 partners");
    assert_string_equal(suspects(check(256, SAMPLED_ROUNDS, (struct fabric){slow_uplink, 5})), "split n[193-256]");
}

static const struct verdict *about(const char *node, const struct verdict *of_all)
{
    struct verdict *verdict = ARENA_NEW(&arena, struct verdict, 1);

    *verdict = (struct verdict){of_all->step, of_all->plan, of_all->check, .node = node};
    reach_verdict(&arena, verdict, &(const struct failed_nodes){0});
    return verdict;
}

static uint32_t two_halves(size_t from, size_t to)
{
    return (from > 2) != (to > 2) ? 0 : healthy(from, to);
}

TEST(one_node_is_excluded_only_for_its_own_fault)
{
    const struct verdict *slow = check(4, SIZE_MAX, (struct fabric){two_slow_nodes}),
                         *split = about("n3", check(4, SIZE_MAX, (struct fabric){two_halves}));

    assert_string_equal(about("n2", slow)->exclude, "n2");
    assert_string_equal(about("n1", slow)->exclude, "");
    assert_string_equal(hostlist_compress(&arena, &about("n1", slow)->bad_partners), "n2");
    assert_int_equal(about("n1", slow)->conclusion, CHECK_IS_INCOMPLETE);
    assert_string_equal(split->exclude, "");
    assert_string_equal(hostlist_compress(&arena, &split->bad_partners), "n4");
    assert_int_equal(about("n1", check(1, SIZE_MAX, (struct fabric){healthy}))->conclusion, CHECK_IS_INCOMPLETE);
}

TEST(one_node_whose_agent_failed_is_untested_and_not_excluded)
{
    const struct verdict *others = check(3, SIZE_MAX, (struct fabric){healthy});
    struct verdict verdict = {others->step, others->plan, others->check, .node = "n4"};

    reach_verdict(&arena, &verdict, &(const struct failed_nodes){&(struct failed_node){"n4", "another version"}, 1});
    assert_int_equal(verdict.conclusion, CHECK_IS_INCOMPLETE);
    assert_string_equal(verdict.exclude, "");
}

TEST(a_host_name_stays_text)
{
    struct verdict *verdict = check(8, SIZE_MAX, (struct fabric){two_slow_nodes});

    verdict->step->nodes[1].inventory.name = "<script>\033[2J";
    *verdict = (struct verdict){verdict->step, verdict->plan, verdict->check};
    reach_verdict(&arena, verdict, &(const struct failed_nodes){0});
    assert_contains(check_page(&arena, verdict), "&#60;script&#62;");
    assert_null(strstr(check_page(&arena, verdict), "<script"));
    assert_null(strchr(check_text(&arena, verdict, false), '\033'));
}

RUN(CASE(the_rounds_cover_each_pair_once_for_any_number_of_nodes), CASE(noise_names_nobody_and_hides_nobody),
    CASE(a_slow_node_and_a_blocked_link_are_told_apart), CASE(a_sample_says_so_and_still_finds_nodes_and_splits),
    CASE(one_node_is_excluded_only_for_its_own_fault), CASE(one_node_whose_agent_failed_is_untested_and_not_excluded),
    CASE(a_host_name_stays_text))

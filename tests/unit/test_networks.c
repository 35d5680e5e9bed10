/* Ranking, second addresses, and who is blamed. */
#include "tests/unit/fixture.h"

#include "core/report/report.h"

#define NCCL "NCCL_SOCKET_IFNAME"
#define BANDWIDTH "OMPI_MCA_btl_tcp_bandwidth"

static struct step *two_networks(size_t nodes, uint32_t first_speed, uint32_t second_speed)
{
    struct step *step = new_step(nodes, "on");

    add_address(step, EVERY, "eth0", "10.0.0.#/24", first_speed);
    add_address(step, EVERY, "eth1", "10.1.0.#/24", second_speed);
    for (size_t node = 0; node < nodes; node++)
        step->nodes[node].inventory.own_name = step->nodes[node].inventory.endpoints[1].address;
    return step;
}

static void add_rate(struct step *step, size_t from, struct rate rate)
{
    struct probe_results *results = &step->nodes[from].probe_results;

    *ARENA_PUSH(&arena, results->rates, results->rate_count) = rate;
}

TEST(a_somewhat_slower_network_stays_with_the_libraries_that_split_their_traffic)
{
    struct step *step = two_networks(2, 10000, 25000);
    struct plan plan = plan_for(step);

    assert_string_equal(planned(&plan, 0, NCCL), "=eth1,eth0");
    assert_string_equal(planned(&plan, 0, "GLOO_SOCKET_IFNAME"), "eth1");
    assert_string_equal(planned(&plan, 0, BANDWIDTH), "unset");
    add_address(step, EVERY, "eth2", "10.2.0.#/24", 1000);
    plan = plan_for(step);
    assert_string_equal(planned(&plan, 0, BANDWIDTH "_eth1"), "1000000000");
    assert_string_equal(planned(&plan, 0, BANDWIDTH "_eth0"), "400000000");
    assert_string_equal(planned(&plan, 0, BANDWIDTH "_eth2"), "4");
}

TEST(an_equal_network_is_not_added_to_a_librarys_own_choice)
{
    struct step *step = two_networks(2, 10000, 10000);

    add_address(step, EVERY, "ib0", "10.2.0.#/24", 10000);
    const struct plan plan = plan_for(step);
    assert_string_equal(planned(&plan, 0, NCCL), "=ib0");
    assert_string_equal(planned(&plan, 0, "GLOO_SOCKET_IFNAME"), "eth0");
}

TEST(a_lossy_network_is_kept_only_if_the_other_is_slower)
{
    for (uint32_t speed = 1000; speed <= 100000; speed *= 100) {
        struct step *step = two_networks(3, speed, 100000);

        add_rate(step, 0, (struct rate){2, .loss_percent = 10, .lossy_end = LOSSY_END_SENDER});
        add_rate(step, 1, (struct rate){2});
        const struct plan plan = plan_for(step);
        assert_string_equal(planned(&plan, 0, NCCL), speed == 1000 ? "=eth1" : "=eth0");
        assert_contains(finding_summary(plan.findings[0]).text, "eth1 loses packets on n1");
    }
}

RUN(CASE(a_somewhat_slower_network_stays_with_the_libraries_that_split_their_traffic),
    CASE(an_equal_network_is_not_added_to_a_librarys_own_choice),
    CASE(a_lossy_network_is_kept_only_if_the_other_is_slower))

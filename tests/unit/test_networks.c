/* Ranking, second addresses, and who is blamed. */
#include "tests/unit/fixture.h"

#include "core/inventory/inventory.h"
#include "core/report/report.h"

#include <stdlib.h>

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

TEST(only_a_confirmed_measurement_outranks_a_link_speed)
{
    for (int is_confirmed = 0; is_confirmed <= 1; is_confirmed++) {
        struct step *step = two_networks(2, 10000, 100000);

        add_rate(step, 0, (struct rate){1, 9000});
        add_rate(step, 0, (struct rate){2, 500, is_confirmed});
        const struct plan plan = plan_for(step);
        assert_string_equal(planned(&plan, 0, NCCL), is_confirmed ? "=eth0" : "=eth1");
    }
}

TEST(the_node_whose_route_differs_from_most_is_named)
{
    for (size_t odd = 0; odd < 3; odd++) {
        struct step *step = new_step(3, "on");

        add_address(step, EVERY, "eth0", "10.0.0.#/24", 10000);
        add_address(step, EVERY, "eth1", "10.0.0.1#/24", 10000);
        for (size_t node = 0; node < 3; node++)
            step->nodes[node].inventory.endpoints[node == odd ? 1 : 2].shadowed = true;
        const struct plan plan = plan_for(step);
        assert_string_equal(finding_names(&plan, SEVERITY_WARNING), "route-order");
        assert_int_equal(plan.findings[0]->nodes.count, 1);
        assert_string_equal(plan.findings[0]->nodes.items[0], step->nodes[odd].inventory.name);
    }
}

TEST(a_line_of_nccl_conf_that_is_not_read_as_it_looks_has_its_cause_named)
{
    static const struct {
        const char *line;
        enum fact_kind cause;
    } cases[] = {{NCCL "=eth1\r", FACT_CARRIAGE_RETURN},
                 {NCCL "=\u201ceth1\u201d", FACT_CURLY_QUOTES},
                 {NCCL "=\"eth1\"", FACT_QUOTES},
                 {NCCL "=eth1 # the fast one", FACT_TRAILING_COMMENT},
                 {"export " NCCL "=eth1", FACT_NAME_PREFIX},
                 {"  NCCL_DEBUG=INFO", FACT_NAME_PREFIX},
                 {BYTE_ORDER_MARK NCCL "=eth1", FACT_BYTE_ORDER_MARK},
                 {"NCCL_DEBUG=" NO_BREAK_SPACE "INFO", FACT_NO_BREAK_SPACE}};

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct step *step = two_networks(2, 10000, 10000);
        struct error error;

        setenv("NCCL_CONF_FILE", scratch_file("nccl.conf", cases[i].line), 1);
        for (size_t node = 0; node < 2; node++)
            assert_true(inventory_read_settings(&arena, &step->nodes[node].inventory, &process_environment, &error));
        const struct plan plan = plan_for(step);
        assert_true(plan.finding_count > 0);
        assert_int_equal(plan.findings[0]->cause, cases[i].cause);
        assert_int_equal(plan.findings[0]->summary.setting->line, 1);
    }
}

RUN(CASE(only_a_confirmed_measurement_outranks_a_link_speed), CASE(the_node_whose_route_differs_from_most_is_named),
    CASE(a_line_of_nccl_conf_that_is_not_read_as_it_looks_has_its_cause_named),
    CASE(a_somewhat_slower_network_stays_with_the_libraries_that_split_their_traffic),
    CASE(an_equal_network_is_not_added_to_a_librarys_own_choice),
    CASE(a_lossy_network_is_kept_only_if_the_other_is_slower))

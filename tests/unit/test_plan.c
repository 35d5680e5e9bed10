#include "tests/unit/fixture.h"

#include "core/report/report.h"

#define NCCL "NCCL_SOCKET_IFNAME"
#define INCLUDE "OMPI_MCA_btl_tcp_if_include"
#define BANDWIDTH "OMPI_MCA_btl_tcp_bandwidth"

#define EXCLUDE "OMPI_MCA_btl_tcp_if_exclude"

/* eth0 is slow, eth1 is dead and eth10 is fast. */
static struct step *three_networks(size_t nodes, const char *options)
{
    struct step *step = new_step(nodes, options);

    add_address(step, EVERY, "eth0", "10.0.0.#/24", 1000);
    add_address(step, EVERY, "eth1", "10.1.0.#/24", 1000);
    add_address(step, EVERY, "eth10", "10.2.0.#/24", 100000);
    add_failure(step, EVERY, EVERY, "eth1", RESULT_SILENT);
    return step;
}

static struct plan plan_with(const char *name, const char *value)
{
    struct step *step = three_networks(2, "on");

    add_setting(step, EVERY, name, value, NULL);
    return plan_for(step);
}

TEST(the_fastest_passed_network_wins_in_silence)
{
    const struct plan plan = plan_for(three_networks(3, "strict"));

    assert_int_equal(plan.outcome, OUTCOME_PLAN);
    assert_string_equal(planned(&plan, 2, NCCL), "=eth10");
    assert_string_equal(planned(&plan, 2, BANDWIDTH "_eth10"), "1000000000");
    assert_string_equal(planned(&plan, 2, BANDWIDTH "_eth0"), "4");
    assert_string_equal(planned(&plan, 2, BANDWIDTH), "2");
    assert_string_equal(planned(&plan, 2, INCLUDE), "unset");
    assert_string_equal(finding_names(&plan, SEVERITY_NOTE), "");
    assert_in_range(plan.wait_ms, 1, 100);
}

TEST(each_library_has_its_own_list_grammar)
{
    static const char *const cases[][3] = {
        {NCCL, "=eth10", ""},
        {NCCL, "eth1", "setting-unreachable"},
        {NCCL, "=eth1,eth10", "setting-unreachable"},
        {NCCL, "=eth", "setting-no-interface"},
        {NCCL, "ib0,eth10", ""},
        {NCCL, "=eth10:1", ""},
        {NCCL, "lo", "setting-unreachable"},
        {NCCL, "eth0", "setting-slower"},
        {NCCL, "^eth,lo", "setting-no-interface"},
        {INCLUDE, "10.2.0.0/16", ""},
        {INCLUDE, "eth10,ib0", "setting-no-interface"},
        {INCLUDE, "10.2.0.1", "setting-no-interface"},
        {"FI_TCP_IFACE", "eth9", "setting-syntax"},
        {"NCCL_COMM_ID", "10.1.0.1:4000", "setting-unreachable"},
        {"NCCL_COMM_ID", "10.2.0.1:4000", ""},
        {INCLUDE, "eth10,lo", "setting-doubtful"},
        {INCLUDE, "10.0.0.0/8", "setting-unreachable"},
        {EXCLUDE, "lo,eth0,10.2.0.0/24", "setting-unreachable"},
        {"GLOO_SOCKET_IFNAME", "=eth10", "setting-no-interface,setting-syntax"},
        {"GLOO_SOCKET_IFNAME", "eth10,eth0", ""},
        {"UCX_NET_DEVICES", "mlx5_0:1,eth10", ""},
        {"UCX_NET_DEVICES", "eth1,eth10", "setting-doubtful"},
        {"UCX_NET_DEVICES", "all", ""},
        {"FI_TCP_IFACE", "eth1", "setting-unreachable"},
        {"NCCL_SOCKET_FAMILY", "AF_INET6", "setting-unreachable"},
    };

    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct plan plan = plan_with(cases[i][0], cases[i][1]);

        if (!streq(finding_names(&plan, SEVERITY_NOTE), cases[i][2]))
            fail_msg("%s=%s gives '%s'", cases[i][0], cases[i][1], finding_names(&plan, SEVERITY_NOTE));
    }
}

TEST(a_dead_bridge_that_only_some_nodes_share_is_reported_for_a_list_that_selects_it)
{
    struct step *step = three_networks(3, "on");

    add_address(step, 0, "virbr0", "172.17.0.1/16", 0);
    add_address(step, 1, "virbr0", "172.17.0.1/16", 0);
    add_setting(step, EVERY, INCLUDE, "eth10,172.17.0.0/16", NULL);
    const struct plan plan = plan_for(step);
    assert_string_equal(finding_names(&plan, SEVERITY_WARNING), "setting-unreachable");
}

TEST(probes_get_their_time_even_where_their_failure_is_ignored)
{
    struct step *step = new_step(2, "ignore=no-network");

    add_address(step, EVERY, "eth0", "10.0.0.#/24", 1000);
    add_failure(step, EVERY, EVERY, "eth0", RESULT_SILENT);
    assert_int_equal(plan_for(step).wait_ms, step->timeout_ms);
}

TEST(a_driver_that_is_slow_is_no_evidence_against_a_port)
{
    struct step *step = three_networks(2, "on");

    add_setting(step, EVERY, "UCX_NET_DEVICES", "mlx5_0:1", NULL);
    step->nodes[0].inventory.rdma.untested = step->nodes[1].inventory.rdma.untested = "a driver did not answer in time";
    assert_int_equal(plan_for(step).outcome, OUTCOME_PLAN);
}

TEST(a_range_that_open_mpi_ignores_stops_no_healthy_job)
{
    struct step *step = new_step(2, "on");

    add_address(step, EVERY, "eth0", "10.0.0.#/24", 1000);
    add_setting(step, EVERY, INCLUDE, "\"eth0\"", "mca-params.conf");

    const struct plan plan = plan_for(step);
    assert_int_equal(plan.outcome, OUTCOME_PLAN);
    assert_contains(finding_summary(plan.findings[0]).text, "is ignored, since it matches no interface on n1,n2");
}

TEST(ucx_and_mpich_get_only_what_each_of_their_releases_can_take)
{
    struct step *step = three_networks(2, "on");

    add_setting(step, EVERY, "UCX_NET_DEVICES", "^docker0", NULL);
    add_setting(step, EVERY, "MPICH_INTERFACE_HOSTNAME", "10.0.0.1", NULL);
    step->nodes[1].inventory.interfaces[inventory_find_interface(&step->nodes[1].inventory, "eth10")].bridge = true;

    const struct plan plan = plan_for(step);
    assert_string_equal(planned(&plan, 0, "UCX_NET_DEVICES"), "eth10");
    assert_string_equal(planned(&plan, 0, "UCX_TCP_BRIDGE_ENABLE"), "unset");
    assert_string_equal(planned(&plan, 1, "UCX_TCP_BRIDGE_ENABLE"), "y");
    assert_string_equal(planned(&plan, 0, "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE"), "unset");
}

TEST(exclusions_grow_unless_a_prefix_would_take_the_good_interface)
{
    struct plan plan = plan_with(NCCL, "^=docker0");

    assert_string_equal(planned(&plan, 0, NCCL), "^=docker0,lo,eth0,eth1");
    plan = plan_with(NCCL, "^docker0");
    assert_string_equal(planned(&plan, 0, NCCL), "=eth10");
    plan = plan_with(NCCL, "^=eth10,lo");
    assert_string_equal(planned(&plan, 0, NCCL), "^=eth10,lo,eth1");
    plan = plan_with(NCCL, "e");
    assert_string_equal(planned(&plan, 0, NCCL), "=eth10");
}

TEST(open_mpi_never_gets_both_lists)
{
    struct step *step = new_step(2, "on");

    add_address(step, EVERY, "eth0", "10.0.0.#/24", 1000);
    add_address(step, EVERY, "docker0", "172.17.0.1/16", 10000);
    add_setting(step, EVERY, EXCLUDE, "", "/etc/openmpi/openmpi-mca-params.conf");
    step->nodes[0].resources.program.is_compiled = true;
    struct plan plan = plan_for(step);
    assert_string_equal(planned(&plan, 0, INCLUDE), "unset");
    assert_string_equal(planned(&plan, 0, EXCLUDE), "127.0.0.1/8,docker0");
    assert_string_equal(planned(&plan, 1, EXCLUDE), "unset"); /* a script could set an include list */

    step = three_networks(2, "on");
    add_setting(step, EVERY, INCLUDE, "eth10", NULL);
    add_setting(step, EVERY, EXCLUDE, "lo", "/site.conf");
    plan = plan_for(step);
    assert_contains(report_message(&arena, step, &plan), "btl_tcp_if_exclude=lo (from /site.conf)");
}

TEST(a_setting_of_a_transport_that_is_off_stops_nothing)
{
    struct step *step = three_networks(2, "strict");

    add_setting(step, EVERY, INCLUDE, "ib0", "/site.conf");
    add_setting(step, EVERY, "OMPI_MCA_btl", "^tcp,openib", NULL);
    step->nodes[0].inventory.has_slingshot = step->nodes[1].inventory.has_slingshot = true;
    assert_int_equal(plan_for(step).outcome, OUTCOME_PLAN);
}

TEST(nodes_without_a_setting_follow_the_one_that_has_it)
{
    struct step *step = three_networks(2, "on");

    add_setting(step, 0, NCCL, "eth0", "/etc/nccl.conf");
    const struct plan plan = plan_for(step);
    assert_string_equal(planned(&plan, 0, NCCL), "unset");
    assert_string_equal(planned(&plan, 1, NCCL), "=eth0");
}

TEST(an_empty_variable_uncovers_the_file)
{
    struct step *step = three_networks(2, "on");

    add_setting(step, EVERY, NCCL, "", NULL);
    add_setting(step, EVERY, NCCL, "=eth10", "/etc/nccl.conf");
    const struct plan plan = plan_for(step);
    assert_string_equal(planned(&plan, 0, NCCL), "removed");
}

TEST(rdma_is_never_switched_off)
{
    struct step *step = three_networks(2, "on");
    struct inventory *inventory = &step->nodes[0].inventory;

    *ARENA_PUSH(&arena, inventory->rdma.ports, inventory->rdma.port_count) = (struct rdma_port){"mlx5_0", 1, ""};
    const struct plan plan = plan_for(step);
    assert_string_equal(planned(&plan, 0, "UCX_NET_DEVICES"), "eth10,mlx5_0:1");
}

TEST(only_a_repeated_gap_demotes_a_network)
{
    for (int repeated = 0; repeated <= 1; repeated++) {
        struct step *step = new_step(2, "on");
        struct rate rates[] = {{1, 900, repeated}, {2, 9000, false}};

        add_address(step, EVERY, "eth0", "10.0.0.#/24", 0);
        add_address(step, EVERY, "eth1", "10.1.0.#/24", 0);
        step->nodes[0].probe_results = (struct probe_results){.rates = rates, .rate_count = 2};
        const struct plan plan = plan_for(step);
        assert_string_equal(planned(&plan, 1, NCCL), repeated ? "=eth1" : "=eth0,eth1");
        assert_string_equal(planned(&plan, 1, BANDWIDTH "_eth1"), repeated ? "1000000000" : "unset");
    }
}

TEST(nodes_that_share_neither_subnet_nor_name_still_run)
{
    struct step *step = new_step(2, "strict");

    add_address(step, 0, "eth0", "10.0.0.1/32", 0);
    add_address(step, 1, "ens5", "10.9.0.2/32", 0);
    const struct plan plan = plan_for(step);
    assert_int_equal(plan.outcome, OUTCOME_PLAN);
    assert_string_equal(planned(&plan, 1, NCCL), "=ens5");
}

TEST(a_stop_waits_its_full_time_unless_no_probe_can_change_it)
{
    assert_int_equal(plan_with(NCCL, "=eth1").wait_ms, 2000);
    assert_int_equal(plan_with(NCCL, "=ib0").wait_ms, 0);
}

TEST(a_fault_on_many_nodes_is_one_short_message)
{
    struct step *step = new_step(2000, "on");
    size_t lines = 0;

    for (int rail = 0; rail < 8; rail++) {
        const char *name = arena_format(&arena, "rail%d", rail);

        add_address(step, EVERY, name, arena_format(&arena, "fd00:%d::#/64", rail), 400000);
        for (size_t from = 0; from < 2000; from++) {
            size_t peers[MAX_PEERS];
            struct probe_results *probe_results = &step->nodes[from].probe_results;

            for (size_t i = choose_peers(from, 2000, peers); i-- > 0;)
                if (peers[i] >= 1000)
                    *ARENA_PUSH(&arena, probe_results->failures, probe_results->failure_count) =
                        (struct probe_failure){(uint32_t)peers[i], (uint32_t)rail + 1, PATH_ROUTED, RESULT_SILENT};
        }
    }
    const struct plan plan = plan_for(step);
    const char *message = report_message(&arena, step, &plan);
    assert_contains(message, "n[1001-2000] cannot be reached on any network");
    for (; *message; message++)
        lines += *message == '\n';
    assert_in_range(lines, 3, MAX_MESSAGE_LINES);
}

RUN(CASE(the_fastest_passed_network_wins_in_silence), CASE(each_library_has_its_own_list_grammar),
    CASE(a_dead_bridge_that_only_some_nodes_share_is_reported_for_a_list_that_selects_it),
    CASE(probes_get_their_time_even_where_their_failure_is_ignored),
    CASE(a_driver_that_is_slow_is_no_evidence_against_a_port), CASE(a_range_that_open_mpi_ignores_stops_no_healthy_job),
    CASE(ucx_and_mpich_get_only_what_each_of_their_releases_can_take),
    CASE(exclusions_grow_unless_a_prefix_would_take_the_good_interface), CASE(open_mpi_never_gets_both_lists),
    CASE(a_setting_of_a_transport_that_is_off_stops_nothing), CASE(nodes_without_a_setting_follow_the_one_that_has_it),
    CASE(an_empty_variable_uncovers_the_file), CASE(rdma_is_never_switched_off),
    CASE(only_a_repeated_gap_demotes_a_network), CASE(nodes_that_share_neither_subnet_nor_name_still_run),
    CASE(a_stop_waits_its_full_time_unless_no_probe_can_change_it), CASE(a_fault_on_many_nodes_is_one_short_message))

/* Fabrics that the guests cannot have. Their sysfs trees are constructed, and go through the real survey. */
#include "tests/unit/fixture.h"

#include "core/libraries/nccl_net.h"
#include "core/report/report.h"

#define IPV4_GID(last) "0000:0000:0000:0000:0000:ffff:0a05:00" last
#define HCA "NCCL_IB_HCA"

static void put(size_t node, const char *device, const char *file, const char *value)
{
    scratch_file(arena_format(&arena, "n%zu/sys/class/infiniband/%s/%s", node, device, file), value);
}

static void add_gid(size_t node, const char *device, int index, const char *gid, const char *type)
{
    put(node, device, arena_format(&arena, "ports/1/gids/%d", index), gid);
    put(node, device, arena_format(&arena, "ports/1/gid_attrs/types/%d", index), type);
}

static void add_port(size_t node, const char *device, const char *layer, const char *rate)
{
    put(node, device, "ports/1/state", "4: ACTIVE\n");
    put(node, device, "ports/1/link_layer", layer);
    put(node, device, "ports/1/rate", arena_format(&arena, "%s Gb/sec (4X NDR)\n", rate));
    add_gid(node, device, 0, "fe80:0000:0000:0000:0000:0000:0000:0001\n", "IB/RoCE v1\n");
}

static void add_adapters(size_t nodes, size_t count)
{
    for (size_t node = 0; node < nodes; node++)
        for (size_t i = 0; i < count; i++)
            add_port(node, arena_format(&arena, "mlx5_%zu", i), "InfiniBand\n", "400");
}

static struct step *listed(size_t nodes)
{
    struct step *step = new_step(nodes, "on");

    add_address(step, EVERY, "eth0", "10.0.0.#/24", 1000);
    for (size_t node = 0; node < nodes; node++)
        inventory_read_rdma(&arena, &step->nodes[node].inventory.rdma,
                            arena_format(&arena, "%s/n%zu", scratch_folder(), node));
    return step;
}

static void rdma_probe(struct step *step, size_t low, struct rdma_end from, size_t high, struct rdma_end to,
                       enum rdma_result result)
{
    struct probe_results *probe_results = &step->nodes[low].probe_results;

    *ARENA_PUSH(&arena, probe_results->rdma_outcomes, probe_results->rdma_outcome_count) =
        (struct rdma_outcome){(uint32_t)high, from, to, result};
}

#define PORT(number) ((struct rdma_end){number, 0})

static const char *message(const struct step *step)
{
    const struct plan plan = plan_for(step);

    return report_message(&arena, step, &plan);
}

TEST(twelve_adapters_get_an_exact_list_and_a_loose_prefix_a_warning)
{
    add_adapters(2, 12);
    struct step *step = listed(2);
    rdma_probe(step, 0, PORT(10), 1, PORT(10), RDMA_SILENT);
    struct plan plan = plan_for(step);
    assert_contains(planned(&plan, 1, HCA), "=mlx5_0:1,mlx5_1:1,mlx5_2:1,");
    assert_contains(planned(&plan, 1, HCA), "mlx5_9:1,mlx5_11:1");

    add_setting(step, EVERY, HCA, "mlx5_1", NULL);
    plan = plan_for(step);
    assert_int_equal(plan.outcome, OUTCOME_PLAN);
    assert_string_equal(planned(&plan, 1, HCA), "unset");
    assert_contains(message(step), "is a prefix that also matches a bad port");
    step->nodes[0].inventory.settings[0].value = step->nodes[1].inventory.settings[0].value = "=mlx5_1,mlx5_10";
    assert_int_equal(plan_for(step).outcome, OUTCOME_PLAN); /* its one GPU may be next to mlx5_1 */
    assert_contains(message(step), "selects a port that does not work");
    step->nodes[0].resources.gpus = step->nodes[1].resources.gpus = 2;
    assert_int_equal(plan_for(step).outcome, OUTCOME_STOP);
    step->nodes[0].inventory.settings[0].value = step->nodes[1].inventory.settings[0].value = "^=mlx5_0";
    plan = plan_for(step);
    assert_string_equal(planned(&plan, 0, HCA), "^=mlx5_0,mlx5_10:1");
}

TEST(down_slower_and_other_link_layers_are_left_out_in_silence)
{
    add_adapters(2, 2);
    for (size_t node = 0; node < 2; node++) {
        add_port(node, "mlx5_2", "InfiniBand\n", "100");
        add_port(node, "mlx5_3", "Ethernet\n", "400");
        add_port(node, "mlx5_4", "InfiniBand\n", "400");
        put(node, "mlx5_4", "ports/1/state", "1: DOWN\n");
    }
    const struct plan plan = plan_for(listed(2));
    assert_string_equal(planned(&plan, 0, HCA), "=mlx5_0:1,mlx5_1:1");
    assert_string_equal(planned(&plan, 0, "UCX_NET_DEVICES"), "eth0,mlx5_0:1,mlx5_1:1");
    assert_string_equal(finding_names(&plan, SEVERITY_NOTE), "");
}

TEST(rails_are_matched_by_results_where_names_and_order_mislead)
{
    add_adapters(2, 2);
    add_port(2, "ibp1s0", "InfiniBand\n", "400");
    add_port(2, "ibp2s0", "InfiniBand\n", "400");
    add_port(2, "ibp3s0", "InfiniBand\n", "400");
    put(0, "mlx5_2", "ports/1/state", "1: DOWN\n");
    struct step *step = listed(3);
    /* On n3 the first port is for storage, and the rails are on the other two. */
    for (size_t low = 0; low < 2; low++) {
        for (uint32_t port = 0; port < 2; port++) {
            rdma_probe(step, low, PORT(port), 2, PORT(port), RDMA_SILENT);
            rdma_probe(step, low, PORT(port), 2, PORT(port + 1), RDMA_PASSED);
        }
    }
    const struct plan plan = plan_for(step);
    assert_string_equal(planned(&plan, 1, HCA), "=mlx5_0:1,mlx5_1:1");
    assert_string_equal(planned(&plan, 2, HCA), "=ibp2s0:1,ibp3s0:1");
    assert_string_equal(finding_names(&plan, SEVERITY_NOTE), "");
}

TEST(one_node_without_a_working_port_sends_every_node_to_tcp)
{
    add_adapters(3, 1);
    put(1, "mlx5_0", "ports/1/state", "2: INIT\n");
    struct step *step = listed(3);
    const struct plan plan = plan_for(step);
    assert_string_equal(planned(&plan, 2, "NCCL_IB_DISABLE"), "1");
    assert_string_equal(planned(&plan, 2, "UCX_NET_DEVICES"), "eth0");
    assert_contains(message(step), "does not work on n2; falling back to TCP");
    assert_contains(message(step), "n2 mlx5_0:1  the port is INIT");
    add_setting(step, EVERY, "NCCL_NET", "IB", NULL);
    assert_int_equal(plan_for(step).outcome, OUTCOME_STOP);
}

TEST(a_table_with_holes_or_ipv6_alone_gets_a_passed_gid)
{
    for (size_t node = 0; node < 2; node++) {
        add_port(node, "mlx5_0", "Ethernet\n", "200");
        add_gid(node, "mlx5_0", 1, "0000:0000:0000:0000:0000:0000:0000:0000\n", "");
        add_gid(node, "mlx5_0", 5 + (int)node, "fd00:0000:0000:0000:0000:0000:0000:0002\n", "RoCE v2\n");
    }
    struct step *step = listed(2);
    rdma_probe(step, 0, PORT(0), 1, PORT(0), RDMA_SILENT);
    rdma_probe(step, 0, (struct rdma_end){0, 5}, 1, (struct rdma_end){0, 6}, RDMA_PASSED);
    struct plan plan = plan_for(step);
    assert_string_equal(planned(&plan, 1, "NCCL_IB_GID_INDEX"), "6");

    add_gid(0, "mlx5_0", 9, IPV4_GID("01"), "RoCE v2\n");
    add_gid(1, "mlx5_0", 3, IPV4_GID("02"), "RoCE v2\n");
    plan = plan_for(listed(2));
    assert_string_equal(planned(&plan, 1, HCA), "=mlx5_0:1");
    assert_string_equal(planned(&plan, 1, "NCCL_IB_GID_INDEX"), "unset");

    step = listed(2);
    const struct inventory *inventory = &step->nodes[0].inventory;
    assert_int_equal(nccl_gid(inventory, inventory->rdma.ports), 9);
    step->nodes[0].inventory.nccl_version = "2.20.5";
    assert_int_equal(nccl_gid(inventory, inventory->rdma.ports), 0);
    add_setting(step, EVERY, "NCCL_IB_GID_INDEX", "0x5", NULL);
    assert_int_equal(nccl_gid(inventory, inventory->rdma.ports), 5);
}

TEST(a_port_at_half_rate_or_on_a_narrow_pcie_link_is_named)
{
    add_adapters(3, 2);
    put(2, "mlx5_1", "ports/1/rate", "200 Gb/sec (2X NDR)\n");
    for (size_t node = 0; node < 3; node++)
        put(node, "mlx5_0", "device/current_link_width", node == 1 ? "4\n" : "16\n");
    const char *text = message(listed(3));
    assert_contains(text, "n3 mlx5_1:1 runs at 200 Gb/s, and its peers at 400");
    assert_contains(text, "n2 mlx5_0:1 has a PCIe link of x4, and not x16");
}

static void assert_left_alone(const struct step *step, const char *findings)
{
    const struct plan plan = plan_for(step);

    assert_int_equal(plan.rdma, CHECK_NOT_TESTED);
    assert_string_equal(planned(&plan, 0, HCA), "unset");
    assert_string_equal(planned(&plan, 0, "NCCL_IB_DISABLE"), "unset");
    assert_contains(planned(&plan, 0, "UCX_NET_DEVICES"), "mlx5_0:1");
    assert_string_equal(finding_names(&plan, SEVERITY_INFO), findings);
}

TEST(what_cannot_be_tested_is_left_alone)
{
    add_adapters(2, 1);
    struct step *step = listed(2);
    add_setting(step, EVERY, "NCCL_NET", "AWS Libfabric", NULL);
    assert_left_alone(step, "rdma-untested");

    step = listed(2);
    rdma_probe(step, 0, PORT(0), 1, PORT(0), RDMA_UNTESTED);
    assert_left_alone(step, "rdma-untested");

    step = listed(2);
    step->nodes[1].inventory.rdma.lacks_verbs = true;
    step->nodes[1].inventory.rdma.untested = "no library";
    assert_left_alone(step, "no-verbs");

    put(1, "mlx5_0", "ports/1/state", "\xff garbage");
    assert_left_alone(listed(2), "rdma-untested");
    add_port(1, "mlx5_0", "Unspecified\n", "-nan");
    assert_left_alone(listed(2), "rdma-untested");
}

RUN(CASE(twelve_adapters_get_an_exact_list_and_a_loose_prefix_a_warning),
    CASE(down_slower_and_other_link_layers_are_left_out_in_silence),
    CASE(rails_are_matched_by_results_where_names_and_order_mislead),
    CASE(one_node_without_a_working_port_sends_every_node_to_tcp),
    CASE(a_table_with_holes_or_ipv6_alone_gets_a_passed_gid),
    CASE(a_port_at_half_rate_or_on_a_narrow_pcie_link_is_named), CASE(what_cannot_be_tested_is_left_alone))

/*
 * Random machines under the real RDMA prober and planner. Only the link tests are simulated.
 * SEED picks the first machine, and a failure prints the seed of its own.
 */
#include "tests/unit/fixture.h"

#include "core/libraries/library.h"
#include "core/probe/prober.h"
#include "core/report/report.h"

#include <stdio.h>
#include <stdlib.h>

enum { MOST_NODES = 40, MOST_PORTS = 16, STORAGE_FABRIC = 100, FIRST_LOCAL_FABRIC = 200 };

enum purpose_of_port { COMPUTE, STORAGE, MANAGEMENT };

/* One kind of port, which every node has. */
struct port_design {
    enum purpose_of_port purpose;
    enum link_layer link_layer;
    uint32_t rate, fabric, gpu;
    bool has_fault; /* on some node */
};

enum health { HEALTHY, DOWN, MISSING, DEAD };

static struct machine_design {
    size_t node_count, port_count, compute_count, fault_count;
    struct port_design ports[MOST_PORTS];
    enum health health[MOST_NODES][MOST_PORTS];
    size_t design_of[MOST_NODES][MOST_PORTS]; /* by node, then by its inventory's port */
    bool node_has_fault[MOST_NODES], has_gpus, has_two_makes, storage_is_evident;
} design;

static unsigned short random_state[3];

static uint32_t below(size_t limit)
{
    return (uint32_t)((size_t)nrand48(random_state) % LARGER(limit, 1));
}

static void shuffle(size_t *items, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const size_t other = below(i + 1);

        items[i] = items[other];
        items[other] = i;
    }
}

/* Where sysfs shows no GPU next to a port, only their number and bandwidth tell compute ports from others. */
static void design_ports(void)
{
    const uint32_t rate = 100000U << below(3), storage_rate = 100000U << below(3);
    const size_t compute = design.compute_count = 1 + below(MOST_PORTS);
    const uint32_t wirings[] = {1, 1, (uint32_t)compute, compute % 2 ? 1 : 2}, planes = wirings[below(4)];
    const bool has_gpus = design.has_gpus = below(2), is_mixed = below(4) == 0 && (has_gpus || planes == 1);
    const enum link_layer layer = LINK_INFINIBAND + below(2), storage_layer = LINK_INFINIBAND + below(2);
    uint64_t total = 0;

    for (uint32_t i = 0; i < compute; i++) {
        design.ports[i] =
            (struct port_design){COMPUTE, layer, rate >> (is_mixed && below(2)), 1 + i % planes, has_gpus ? i + 1 : 0};
        total += design.ports[i].rate;
    }
    design.port_count = compute;
    for (size_t storage = below(3), i = 0; i < storage && design.port_count < MOST_PORTS; i++)
        if (has_gpus ? 2 * total >= storage * storage_rate && compute >= storage
                     : total > storage * storage_rate && compute >= 4 * storage)
            design.ports[design.port_count++] =
                (struct port_design){STORAGE, storage_layer, storage_rate, STORAGE_FABRIC};
    design.storage_is_evident = has_gpus || planes == 1;
    for (size_t i = below(3); i > 0 && design.port_count < MOST_PORTS; i--)
        design.ports[design.port_count++] =
            (struct port_design){MANAGEMENT, LINK_INFINIBAND + below(2), 10000, below(2) ? 0 : STORAGE_FABRIC + 1};
}

static void break_port(size_t node, size_t port, enum health health)
{
    design.health[node][port] = health;
    design.node_has_fault[node] = design.ports[port].has_fault = true;
}

static void add_fault(void)
{
    const size_t node = below(design.node_count), port = below(design.port_count), kind = below(12);

    for (size_t i = 0; kind == 0 && i < design.compute_count; i++)
        break_port(node, i, DEAD); /* a node is cut off */
    for (size_t i = 0; kind == 1 && i < design.node_count; i++)
        break_port(i, port, DEAD); /* a rail's switch has failed */
    if (kind > 1)
        break_port(node, port, DOWN + below(3));
}

/* Nodes of another make have other PCI addresses, and their storage and management ports in other slots. */
static void lay_out_slots(size_t slots[MOST_PORTS])
{
    size_t next_compute = 0;

    shuffle(slots, design.port_count);
    for (size_t i = 0; i < design.port_count; i++)
        slots[i] = slots[i] < design.compute_count ? next_compute++ : slots[i];
}

static void add_ports(struct step *step, size_t node, const size_t *slots, size_t domain)
{
    struct rdma_inventory *rdma = &step->nodes[node].inventory.rdma;
    size_t names[MOST_PORTS] = {0};

    shuffle(names, design.port_count);
    for (size_t slot = 0; slot < design.port_count; slot++) {
        const struct port_design *port = &design.ports[slots[slot]];
        const enum health health = design.health[node][slots[slot]];
        struct gid *gid = ARENA_NEW(&arena, struct gid, 1);

        if (health == MISSING)
            continue;
        *gid = (struct gid){3, {AF_INET, {10, 1, (uint8_t)slots[slot], (uint8_t)node}, 32}, true, ""};
        design.design_of[node][rdma->port_count] = slots[slot];
        *ARENA_PUSH(&arena, rdma->ports, rdma->port_count) =
            (struct rdma_port){.device = arena_format(&arena, "mlx5_%zu", names[slot]),
                               .number = 1,
                               .state = health == DOWN ? "DOWN" : "ACTIVE",
                               .link_layer = port->link_layer,
                               .rate = health == DOWN ? 0 : port->rate,
                               .gids = gid,
                               .gid_count = health != DOWN,
                               .pci = arena_format(&arena, "%04zx:%02zx:00.0", domain, slot),
                               .gpu = port->gpu};
    }
}

static struct step *generate(unsigned long seed)
{
    size_t slots[2][MOST_PORTS] = {0};

    memcpy(random_state, &(uint64_t){(seed + 1) * 0x9e3779b97f4a7c15 >> 16}, sizeof random_state);
    design = (struct machine_design){.node_count = below(100) ? 2 + below(5) : MOST_NODES};
    design_ports();
    for (size_t faults = design.fault_count = below(3); faults > 0; faults--)
        add_fault();
    struct step *step = new_step(design.node_count, "on");

    /* Separate rails in another PCI order, with no GPU to tell them apart, are the same as swapped cables. */
    design.has_two_makes = below(4) == 0 && design.storage_is_evident;
    add_address(step, EVERY, "eth0", "10.0.0.#/24", 1000);
    lay_out_slots(slots[0]);
    lay_out_slots(slots[1]);
    for (size_t node = 0; node < design.node_count; node++) {
        const size_t make = design.has_two_makes ? below(2) : 0;

        add_ports(step, node, slots[make], make);
    }
    return step;
}

/* A dead port, and a management port that leads nowhere, each have a fabric to themselves. */
static size_t fabric_of(size_t node, size_t port)
{
    const size_t kind = design.design_of[node][port];
    const bool is_alone = design.health[node][kind] != HEALTHY || design.ports[kind].fabric == 0;

    return 2 * (is_alone ? FIRST_LOCAL_FABRIC + node * MOST_PORTS + port : design.ports[kind].fabric) +
           (design.ports[kind].link_layer == LINK_ETHERNET);
}

static struct link_test **running;
static size_t running_count;

void __wrap_link_test_start(
    struct link_test *test) /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
{
    *ARENA_PUSH(&arena, running, running_count) = test;
}

static void probe_from(struct step *step, const struct peer_info *nodes, size_t node)
{
    static const struct link_tester tester = {.settings.ping_ms = 60000};
    struct peer_info peers[MAX_PEERS];
    size_t numbers[MAX_PEERS];
    struct prober prober = {.arena = &arena,
                            .self = &nodes[node],
                            .peers = peers,
                            .peer_count = choose_peers(node, step->node_count, numbers),
                            .tester = &tester};

    for (size_t i = 0; i < prober.peer_count; i++)
        peers[i] = nodes[numbers[i]];
    running = NULL;
    running_count = 0;
    rail_prober_start(&prober);
    for (size_t i = 0; i < prober.peer_count; i++)
        rail_prober_add_path(&prober, &(struct destination){(uint32_t)node, peers[i].node, .port = 1});
    /* The tests end in a random order, and now and then the retry timer fires. */
    for (size_t ended = 0; ended < running_count; ended++) {
        const size_t next = ended + below(running_count - ended);
        struct link_test *test = running[next];
        const struct link_test_request *request = &test->request;

        running[next] = running[ended];
        test->link.result.status =
            fabric_of(node, request->from.port) == fabric_of(request->destination.to, request->to.port)
                ? TRANSPORT_PASSED
                : TRANSPORT_NO_REPLY;
        test->ended(test);
        if (below(50) == 0)
            rail_prober_run(&prober, true);
    }
    rail_prober_results(&prober.rails, &arena, &step->nodes[node].probe_results);
}

static struct plan probe_and_plan(struct step *step)
{
    const struct targets targets = find_targets(&arena, step);
    struct peer_info *nodes = ARENA_NEW(&arena, struct peer_info, step->node_count);

    for (size_t node = 0; node < step->node_count; node++)
        nodes[node] = targets_peer_info(&arena, step, &targets, node);
    for (size_t node = 0; node < step->node_count; node++)
        probe_from(step, nodes, node);
    return make_plan(&arena, step, &targets);
}

/* The ports that NCCL would take on a node, in its order. */
static size_t given_ports(const struct step *step, const struct plan *plan, size_t node, size_t ports[MOST_PORTS])
{
    const struct rdma_inventory *rdma = &step->nodes[node].inventory.rdma;
    const char *list = planned(plan, node, "NCCL_IB_HCA");
    size_t count = 0;

    for (size_t i = 0; !streq(planned(plan, node, "NCCL_NET"), "Socket") && i < rdma->port_count; i++)
        if (port_is_active(&rdma->ports[i]) &&
            (streq(list, "unset") || nccl_list_matches(list, rdma->ports[i].device, 1)))
            ports[count++] = i;
    return count;
}

/* Between nodes of two makes that show no GPU, any port of the compute fabric is as good a counterpart as another. */
static bool lacks_healthy_rail(const bool *is_given)
{
    size_t missing = 0, substitutes = 0;

    for (size_t i = 0; i < design.compute_count; i++) {
        missing += !design.ports[i].has_fault && !is_given[i];
        substitutes += design.ports[i].has_fault && is_given[i];
    }
    return missing > (design.has_two_makes && !design.has_gpus ? substitutes : 0);
}

static const char *check_node(const struct step *step, const struct plan *plan, size_t node, bool is_silent)
{
    size_t first[MOST_PORTS], own[MOST_PORTS];
    const size_t count = given_ports(step, plan, node, own);
    bool is_given[MOST_PORTS] = {false};

    if (count != given_ports(step, plan, 0, first))
        return "the nodes have unequal numbers of ports";
    for (size_t i = 0; i < count; i++) {
        is_given[design.design_of[node][own[i]]] = true;
        if (fabric_of(node, own[i]) != fabric_of(0, first[i]))
            return "a port that NCCL gets does not reach its counterpart";
        if (fabric_of(node, own[i]) != fabric_of(0, first[0]) && !streq(planned(plan, node, "NCCL_CROSS_NIC"), "0"))
            return "NCCL may cross between rails that are not connected";
    }
    if (lacks_healthy_rail(is_given))
        return "a healthy compute rail is lost";
    /* After two faults, what is left of a rail can look like some node's extra port. */
    for (size_t i = 0; is_silent && design.fault_count < 2 && i < design.compute_count; i++)
        if (design.health[node][i] == HEALTHY && !is_given[i])
            return "a working compute port is left out in silence";
    for (size_t i = design.compute_count; i < design.port_count; i++)
        if (design.fault_count == 0 && design.storage_is_evident && is_given[i])
            return "a storage or management port is used as a rail";
    for (size_t i = 0; i < plan->finding_count; i++)
        if (!design.node_has_fault[node] && strings_have(&plan->findings[i]->nodes, step->nodes[node].inventory.name))
            return "a healthy node is blamed";
    return NULL;
}

static double reported_cost(const struct plan *plan)
{
    double cost = 0;

    for (size_t i = 0; i < plan->finding_count; i++)
        for (size_t j = 0; j < plan->findings[i]->detail_count; j++)
            if (plan->findings[i]->details[j].kind == FACT_RDMA_COST ||
                plan->findings[i]->details[j].kind == FACT_PORT_UNUSED)
                cost += plan->findings[i]->details[j].measured;
    return cost;
}

/* The bandwidth of a node's active ports that NCCL does not get. */
static double removed_rate(const struct step *step, const struct plan *plan, size_t node)
{
    const struct rdma_inventory *rdma = &step->nodes[node].inventory.rdma;
    size_t given[MOST_PORTS];
    double rate = 0;

    for (size_t i = 0; i < rdma->port_count; i++)
        rate += rdma->ports[i].rate;
    for (size_t i = given_ports(step, plan, node, given); i-- > 0;)
        rate -= rdma->ports[given[i]].rate;
    return rate;
}

static const char *check_plan(const struct step *step, const struct plan *plan)
{
    const bool is_silent = !*report_message(&arena, step, plan);
    const char *broken = NULL;

    if (plan->outcome != OUTCOME_PLAN || plan->awaits_rdma)
        return "the job does not start";
    if (design.fault_count == 0 && !is_silent)
        return "a healthy machine gives a message";
    for (size_t node = 0; !broken && node < step->node_count; node++)
        broken = removed_rate(step, plan, node) > reported_cost(plan) ? "a removal is not reported with its cost"
                                                                      : check_node(step, plan, node, is_silent);
    return broken;
}

static void print_machine(const struct step *step, const struct plan *plan)
{
    fprintf(stderr, "ports in PCI order, as NAME/Gb/s/GPU/FABRIC; odd fabrics are RoCE\n");
    for (size_t node = 0; node < step->node_count; node++) {
        const struct rdma_inventory *rdma = &step->nodes[node].inventory.rdma;

        fprintf(stderr, "n%zu", node + 1);
        for (size_t i = 0; i < rdma->port_count; i++)
            fprintf(stderr, " %s/%u/%u/%zu", rdma->ports[i].device, rdma->ports[i].rate / 1000, rdma->ports[i].gpu,
                    fabric_of(node, i));
        fprintf(stderr, "\n");
    }
    fprintf(stderr, "%s%s", report_message(&arena, step, plan), report_plan(&arena, step, plan));
}

TEST(random_machines_get_all_their_working_rails_and_only_those)
{
    const unsigned long first = environment_number(&process_environment, "SEED", UINT32_MAX, 1);

    for (unsigned long seed = first; seed < first + (getenv("SOAK") ? 10000 : 500); seed++) {
        struct step *step = generate(seed);
        const struct plan plan = probe_and_plan(step);
        const char *broken = check_plan(step, &plan);

        if (broken) {
            print_machine(step, &plan);
            fail_msg("SEED=%lu: %s", seed, broken);
        }
        arena_free(&arena);
    }
}

RUN(CASE(random_machines_get_all_their_working_rails_and_only_those))

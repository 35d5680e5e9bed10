/* The rendezvous address of a PyTorch or JAX job. Each task adds its own rank when it applies the plan. */
#include "core/plan/planner.h"

#include "core/util/string.h"

struct rendezvous {
    struct address address;
    size_t endpoint; /* of the first node; NONE where the step is on one host */
    uint16_t port;
    const char *host; /* the address as text, or the job's own MASTER_ADDR */
};

/* The `torch` option is the evidence that the rendezvous is used, unless the program sets that variable itself. */
static struct finding *add_setting_finding(struct planner *planner, enum finding_kind kind, struct fact summary)
{
    struct finding *finding = add_finding(planner, kind, summary);

    blame(planner, finding, 0);
    limit_by_use(planner, finding,
                 program_names(node_program(planner, 0), summary.setting->name) ? USE_POSSIBLE : USE_CERTAIN);
    return finding;
}

static const char *number(struct planner *planner, size_t value)
{
    return arena_format(planner->arena, "%zu", value);
}

/* torchrun knows its server by comparing the address with its host name's, so that one comes first. Then IPv4. */
static const struct network *rendezvous_network(const struct planner *planner, const struct network_set *chosen)
{
    const struct inventory *first = node_inventory(planner, 0);
    const struct network *best = chosen->networks[0];

    for (size_t i = 0; i < chosen->count; i++)
        if (address_equal(&first->endpoints[chosen->networks[i]->endpoints[0]].address, &first->own_name))
            return chosen->networks[i];
    for (size_t i = 0; best->family != AF_INET && i < planner->plan.network_count; i++) {
        const struct network *network = &planner->plan.networks[i];

        if (network->passed && network->wanted && network->family == AF_INET)
            best = network;
    }
    return best;
}

static size_t holder_of(const struct planner *planner, const struct address *address)
{
    for (size_t node = 0; node < planner->step->node_count; node++)
        if (inventory_find_endpoint(node_inventory(planner, node), address) != NONE)
            return node;
    return NONE;
}

/* Why the job's MASTER_ADDR cannot work from a node, if so. An address of no node here may be an outside server's. */
static struct fact master_fault(struct planner *planner, size_t node, struct rendezvous *rendezvous)
{
    const struct inventory *inventory = node_inventory(planner, node), *first = node_inventory(planner, 0);
    const size_t endpoint = inventory_find_endpoint(first, &inventory->master_name);

    if (inventory->master_name.family == AF_UNSPEC || streq(inventory->host_id, first->host_id))
        return FACT(NONE);
    if (address_is_loopback(&inventory->master_name))
        return FACT(MASTER_IS_LOOPBACK, .node = inventory->name,
                    .address = arena_copy(planner->arena, address_host(&inventory->master_name).text));
    if (endpoint == NONE || is_untested(&planner->targets->endpoints[0][endpoint]))
        return FACT(NONE);
    rendezvous->endpoint = endpoint;
    return endpoint_passed(planner, 0, endpoint, PATH_ROUTED) ? FACT(NONE)
                                                              : endpoint_failure(planner, 0, endpoint, PATH_ROUTED);
}

static void check_master_addr(struct planner *planner, const struct setting *setting, struct rendezvous *rendezvous)
{
    const size_t last = planner->step->node_count - 1;
    const size_t holder = holder_of(planner, &node_inventory(planner, last)->master_name);
    struct fact fault = FACT(NONE);

    rendezvous->host = setting->value;
    rendezvous->endpoint = NONE;
    for (size_t node = 1; node <= last && !fault.kind; node++)
        fault = master_fault(planner, node, rendezvous);
    /* torchrun can put its server on any node, but only with one task a node. */
    if (!fault.kind && holder != NONE && holder != 0 && planner->step->nodes[0].tasks > 1)
        fault = FACT(MASTER_ON_OTHER_NODE, .node = node_name(planner, 0), .peer = node_name(planner, holder));
    if (!fault.kind)
        return;

    struct finding *finding =
        add_setting_finding(planner, FINDING_MASTER_UNREACHABLE, FACT(MASTER_UNREACHABLE, .setting = setting));

    add_detail(planner, finding, fault);
    finding->provisional = rendezvous->endpoint != NONE;
}

static void check_master_port(struct planner *planner, struct rendezvous *rendezvous)
{
    enum { BLOCKED_PORT_TIMEOUT_MS = 300 };
    const struct inventory *first = node_inventory(planner, 0);
    const struct setting *setting = inventory_setting(first, "MASTER_PORT");
    const size_t endpoint = rendezvous->endpoint;
    const bool blocked = endpoint != NONE && endpoint_passed(planner, 0, endpoint, PATH_ROUTED) &&
                         !endpoint_passed(planner, 0, endpoint, PATH_MASTER);

    rendezvous->port = first->master_port;
    if (!setting && (blocked || first->master_port == 0)) {
        /* Behind a firewall, only the probes' own port is known to be open. */
        rendezvous->port = first->probe_port;
        extend_wait(planner, BLOCKED_PORT_TIMEOUT_MS);
    }
    if (!setting || (!blocked && !first->master_port_taken))
        return;

    struct finding *finding = add_setting_finding(
        planner, blocked ? FINDING_MASTER_UNREACHABLE : FINDING_MASTER_PORT_TAKEN,
        (struct fact){blocked ? FACT_MASTER_PORT_BLOCKED : FACT_MASTER_PORT_TAKEN, .setting = setting});

    if (blocked)
        add_detail(planner, finding, endpoint_failure(planner, 0, endpoint, PATH_MASTER));
    finding->provisional = blocked;
}

static void check_fixed_rank(struct planner *planner)
{
    const struct setting *rank = inventory_setting(node_inventory(planner, 0), "RANK");

    if (rank && (planner->step->node_count > 1 || planner->step->nodes[0].tasks > 1))
        add_finding(planner, FINDING_FIXED_RANK, FACT(FIXED_RANK, .setting = rank));
}

static bool check_names(struct planner *planner)
{
    struct finding *finding = NULL;

    for (size_t node = 0; node < planner->step->node_count; node++) {
        const struct probe_results *results = &planner->step->nodes[node].probe_results;

        for (const struct bad_name *bad = results->bad_names; bad < results->bad_names + results->bad_name_count;
             bad++) {
            if (bad->node >= planner->step->node_count)
                continue;
            add_detail(planner, note_node(planner, &finding, FINDING_HOST_NAME, bad->node, FACT(HOST_NAME)),
                       (struct fact){bad->resolved.family ? FACT_RESOLVES_TO : FACT_UNRESOLVED,
                                     node_name(planner, node), .name = bad->name,
                                     .address = arena_copy(planner->arena, address_host(&bad->resolved).text)});
        }
    }

    return finding != NULL;
}

static const char *bracketed(struct planner *planner, const char *host)
{
    struct address address;

    return address_parse(host, &address) && address.family == AF_INET6 ? arena_format(planner->arena, "[%s]", host)
                                                                       : host;
}

static void offer_to_torchrun(struct planner *planner, size_t node, const struct rendezvous *rendezvous,
                              const char *port)
{
    static const char *const reason = "for torchrun, with one task a node";

    offer_variable(planner, node, "PET_NNODES", number(planner, planner->step->node_count), reason);
    offer_variable(planner, node, "PET_NODE_RANK", number(planner, node), reason);
    offer_variable(planner, node, "PET_MASTER_ADDR", bracketed(planner, rendezvous->host), reason);
    offer_variable(planner, node, "PET_MASTER_PORT", port, reason);
    if (planner->step->nodes[node].resources.gpus > 0)
        offer_variable(planner, node, "PET_NPROC_PER_NODE", number(planner, planner->step->nodes[node].resources.gpus),
                       "one for each GPU");
    if (node == 0 && rendezvous->endpoint != NONE &&
        !address_equal(&node_inventory(planner, 0)->endpoints[rendezvous->endpoint].address,
                       &node_inventory(planner, 0)->own_name))
        offer_variable(planner, node, "PET_RDZV_CONF", "is_host=1", "torchrun would not know MASTER_ADDR as its own");
}

void plan_torch(struct planner *planner, const struct network_set *chosen)
{
    const struct step *step = planner->step;
    const struct inventory *first = node_inventory(planner, 0);
    const struct network *network = chosen->count > 0 ? rendezvous_network(planner, chosen) : NULL;
    struct rendezvous rendezvous = {.endpoint = NONE,
                                    .host = planner->targets->one_host ? "127.0.0.1" : first->hostname};
    bool one_task_a_node = true;

    if (network) {
        rendezvous.endpoint = network->endpoints[0];
        rendezvous.host = arena_copy(planner->arena, address_host(&first->endpoints[rendezvous.endpoint].address).text);
    }
    if (network && inventory_setting(first, "MASTER_ADDR"))
        check_master_addr(planner, inventory_setting(first, "MASTER_ADDR"), &rendezvous);
    check_master_port(planner, &rendezvous);
    check_fixed_rank(planner);

    const bool names_fail = network && check_names(planner);
    const char *given_port = inventory_value(first, "MASTER_PORT");
    const char *port = given_port ? given_port : number(planner, rendezvous.port);
    for (size_t node = 0; node < step->node_count; node++)
        one_task_a_node &= step->nodes[node].tasks == 1;
    for (size_t node = 0; node < step->node_count; node++) {
        offer_variable(planner, node, "MASTER_ADDR", rendezvous.host, "a reachable address of the first node");
        offer_variable(planner, node, "MASTER_PORT", port, "free on the first node");
        if (one_task_a_node)
            offer_to_torchrun(planner, node, &rendezvous, port);
        if (!names_fail)
            continue;
        const struct address *own = &node_inventory(planner, node)->endpoints[network->endpoints[node]].address;
        offer_variable(planner, node, "PET_LOCAL_ADDR", arena_copy(planner->arena, address_host(own).text),
                       "a host name fails");
        offer_variable(planner, node, "JAX_COORDINATOR_ADDRESS",
                       arena_format(planner->arena, "%s:%s", bracketed(planner, rendezvous.host), port),
                       "a host name fails");
    }
    planner->plan.torch = true;
}

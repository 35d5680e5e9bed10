/* Whether the rendezvous address leads every node to the server. */
#include "core/plan/rendezvous/rendezvous.h"

#include "core/plan/checks/checks.h"

struct owner {
    size_t node, endpoint; /* each may be NONE */
};

static bool is_any_address(const struct address *address)
{
    return address_equal(address, &(struct address){address->family});
}

/* A node that has the address itself only ever connects to itself. */
static struct owner find_owner(const struct rendezvous_plan *plan, size_t from, const struct address *address)
{
    const struct planner *planner = plan->planner;

    if (address_is_loopback(address) || is_any_address(address))
        return (struct owner){from, NONE};
    for (size_t i = 0; i < planner->step->node_count + 2; i++) {
        const size_t node = i == 0 ? from : i == 1 ? plan->server : i - 2;
        const size_t endpoint = node == NONE ? NONE : inventory_find_endpoint(node_inventory(planner, node), address);

        if (endpoint != NONE)
            return (struct owner){node, endpoint};
    }
    return (struct owner){NONE, NONE};
}

static struct rendezvous_fault test_outside(const struct rendezvous_plan *plan, size_t node, const char *address)
{
    const struct rendezvous *own = node_rendezvous(plan, node);
    const enum outside_host outside = streq(own->host, plan->first->host) ? plan->first->outside : own->outside;
    const bool is_server = own->server == SERVER_RANK_ZERO && rendezvous_rank(own) == 0;

    if (outside == OUTSIDE_PORT_OPEN || (!plan->is_complete && !is_server))
        return (struct rendezvous_fault){0};
    /* Without ranks, the server need not be part of the job. */
    const bool is_certain =
        outside == OUTSIDE_PORT_CLOSED || (outside == OUTSIDE_SEPARATE && own->server == SERVER_RANK_ZERO);

    return (struct rendezvous_fault){.detail = FACT(MASTER_OUTSIDE, .address = address),
                                     .use = is_certain ? USE_CERTAIN : USE_POSSIBLE};
}

static bool leads_to_other_server(const struct rendezvous_plan *plan, size_t node, size_t owner)
{
    const struct rendezvous *own = node_rendezvous(plan, node);
    const size_t rank = rendezvous_rank(node_rendezvous(plan, owner));

    if (plan->server == NONE || on_same_host(plan, owner, plan->server) || own->max_size == 1)
        return false;
    return plan->is_complete || (own->server == SERVER_RANK_ZERO && rank != NONE && rank != 0);
}

static struct rendezvous_fault test_path(struct rendezvous_plan *plan, struct owner owner)
{
    struct planner *planner = plan->planner;
    const struct endpoint_target *target = &planner->targets->endpoints[owner.node][owner.endpoint];
    const uint16_t port = node_inventory(planner, owner.node)->master_port;
    const bool is_port_probed = port && port == node_rendezvous(plan, owner.node)->port_number;

    if (!plan->network || is_untested(target) || endpoint_passed(planner, owner.node, owner.endpoint, PATH_ROUTED) ||
        (target->status == ENDPOINT_PROBED && is_port_probed &&
         planner->results[owner.node][owner.endpoint].paths[PATH_MASTER].count == 0))
        return (struct rendezvous_fault){0};
    const struct fact failure = endpoint_failure(planner, owner.node, owner.endpoint, PATH_ROUTED);
    /* A rendezvous sends only small packets, and a firewall may open its port alone. */
    const bool may_work = failure.kind == FACT_LARGE_PACKETS_LOST || failure.kind == FACT_DUPLICATE_ADDRESS ||
                          (!is_port_probed && (failure.kind == FACT_TIMED_OUT || failure.kind == FACT_REFUSED));

    return (struct rendezvous_fault){
        .detail = failure, .use = may_work ? USE_POSSIBLE : USE_CERTAIN, .provisional = true};
}

static struct rendezvous_fault test_address(struct rendezvous_plan *plan, size_t node, const struct address *address)
{
    struct planner *planner = plan->planner;
    const struct owner owner = find_owner(plan, node, address);
    const char *text = host_text(planner, address);

    if (owner.node == NONE)
        return test_outside(plan, node, text);
    if (leads_to_other_server(plan, node, owner.node))
        return (struct rendezvous_fault){
            .detail = owner.endpoint == NONE
                          ? FACT(MASTER_IS_LOOPBACK, .node = node_name(planner, node), .address = text)
                          : FACT(MASTER_ON_OTHER_NODE, .node = node_name(planner, plan->server),
                                 .peer = node_name(planner, owner.node)),
            .use = plan->first->min_size < plan->first->max_size
                       ? USE_POSSIBLE
                       : parameter_use(&node_rendezvous(plan, plan->server)->rank)};
    if (plan->server == NONE)
        plan->server = owner.node;
    if (on_same_host(plan, node, owner.node))
        return (struct rendezvous_fault){0};
    const struct rendezvous_fault fault = test_path(plan, owner);

    if (fault.use == USE_NONE && owner.node == plan->server)
        plan->endpoint = owner.endpoint;
    return fault;
}

/* Clients try each address of a name. */
static struct rendezvous_fault test_node(struct rendezvous_plan *plan, size_t node)
{
    const struct rendezvous *own = node_rendezvous(plan, node);
    struct rendezvous_fault least = {0};

    if (own->resolved_host.error)
        return (struct rendezvous_fault){.detail = FACT(MASTER_UNRESOLVED, .node = node_name(plan->planner, node),
                                                        .error = {"getaddrinfo", .text = own->resolved_host.error}),
                                         .use = USE_CERTAIN};
    for (size_t i = 0; i < own->resolved_host.count && (i == 0 || least.use != USE_NONE); i++) {
        const struct rendezvous_fault fault = test_address(plan, node, &own->resolved_host.items[i].address);

        if (i == 0 || fault.use < least.use)
            least = fault;
    }
    return least;
}

/* Where the step does not hold exactly one job, a loopback address is still wrong if one node's tasks are too few. */
static struct rendezvous_fault test_separate_servers(const struct rendezvous_plan *plan)
{
    const struct step *step = plan->planner->step;
    const size_t last = step->node_count - 1;

    if (plan->planner->targets->one_host || plan->first->max_size <= step->nodes[last].tasks)
        return (struct rendezvous_fault){0};
    for (size_t node = 0; node <= last; node++) {
        const struct resolved_name *name = &node_rendezvous(plan, node)->resolved_host;

        if (name->count == 0 || find_owner(plan, node, &name->items[0].address).node != node)
            return (struct rendezvous_fault){0};
    }
    return (struct rendezvous_fault){.detail = FACT(MASTER_ON_EACH_NODE),
                                     .use =
                                         plan->first->min_size > step->nodes[last].tasks ? USE_CERTAIN : USE_POSSIBLE};
}

static const char *corrected(const struct rendezvous_plan *plan, const struct rendezvous *own, const char *host)
{
    return streq(own->address.name, own->port.name) && own->port_number
               ? arena_format(plan->planner->arena, "%s:%u", bracketed(plan, host), own->port_number)
               : host;
}

static void report(struct rendezvous_plan *plan, size_t node, struct rendezvous_fault fault)
{
    const struct rendezvous *own = node_rendezvous(plan, node);
    const bool is_inside = plan->is_complete || plan->server != NONE;
    const size_t server = plan->server == NONE ? 0 : plan->server;
    const bool is_offered = plan->planner->step->options.torch && streq(own->address.name, "MASTER_ADDR");

    if (own->address.is_settable && plan->network && plan->server != NONE) {
        plan->replaces_address = true;
        return;
    }
    fault.kind = FINDING_MASTER_UNREACHABLE;
    fault.parameter = &own->address;
    fault.node = is_inside ? server : NONE;
    fault.summary = (struct fact){!is_inside                                     ? FACT_MASTER_NOT_FOUND
                                  : own->address.is_default && !own->is_launcher ? FACT_MASTER_NAME_FAILS
                                  : is_offered                                   ? FACT_MASTER_ADDR_UNREACHABLE
                                                                                 : FACT_MASTER_UNREACHABLE,
                                  .wanted = corrected(plan, own, working_address(plan, server))};
    add_fault(plan, fault);
}

void check_address(struct rendezvous_plan *plan)
{
    if (plan->first->server == SERVER_UNKNOWN)
        return;
    for (size_t node = 0; node < plan->planner->step->node_count; node++) {
        const struct rendezvous_fault fault = test_node(plan, node);

        if (fault.use != USE_NONE) {
            report(plan, node, fault);
            return;
        }
    }
    const struct rendezvous_fault fault = test_separate_servers(plan);

    if (fault.use != USE_NONE)
        report(plan, 0, fault);
}

/* Without ranks, torchrun is the server only where the address is that of its host name. */
void check_server_config(struct rendezvous_plan *plan)
{
    if (plan->first->server != SERVER_AT_ADDRESS || plan->server == NONE)
        return;
    const struct inventory *inventory = node_inventory(plan->planner, plan->server);
    const struct rendezvous *own = &inventory->rendezvous;
    const struct parameter *config = &own->server_config;
    bool is_recognised = !own->host || starts_with(own->host, inventory->hostname) || inventory->master_port_taken;

    for (size_t i = 0; i < own->resolved_host.count; i++)
        is_recognised |= address_is_loopback(&own->resolved_host.items[i].address) ||
                         address_equal(&own->resolved_host.items[i].address, &inventory->own_name);
    if (is_recognised || !config->name || inventory->own_name.family == AF_UNSPEC)
        return;
    if (config->is_settable && config->value && plan->planner->step->nodes[plan->server].tasks == 1)
        offer_variable(plan->planner, plan->server, config->name, config->value,
                       "torchrun would not know the address as its own");
    else
        add_fault(plan, (struct rendezvous_fault){
                            FINDING_MASTER_UNREACHABLE,
                            FACT(MASTER_NOT_RECOGNISED, .wanted = corrected(plan, own, inventory->hostname)),
                            FACT(RESOLVES_TO, .node = inventory->name, .name = inventory->hostname,
                                 .address = arena_copy(plan->planner->arena, address_host(&inventory->own_name).text)),
                            &own->address, plan->server, USE_POSSIBLE});
}

#include "core/plan/rendezvous/rendezvous.h"

#include "core/plan/checks/checks.h"

const struct rendezvous *node_rendezvous(const struct rendezvous_plan *plan, size_t node)
{
    return &node_inventory(plan->planner, node)->rendezvous;
}

bool on_same_host(const struct rendezvous_plan *plan, size_t node, size_t other)
{
    return streq(node_inventory(plan->planner, node)->host_id, node_inventory(plan->planner, other)->host_id);
}

enum use parameter_use(const struct parameter *parameter)
{
    return parameter->is_doubtful ? USE_POSSIBLE : USE_CERTAIN;
}

void add_fault(struct rendezvous_plan *plan, struct rendezvous_fault fault)
{
    if (plan->first->is_doubtful || (fault.parameter && fault.parameter->is_doubtful) ||
        finding_usual_severity(fault.kind) < SEVERITY_ERROR)
        fault.use = SMALLER(fault.use, USE_POSSIBLE);
    if (fault.use > plan->fault.use && !plan->planner->step->options.ignored[fault.kind])
        plan->fault = fault;
}

const char *working_address(const struct rendezvous_plan *plan, size_t node)
{
    const struct inventory *inventory = node_inventory(plan->planner, node);

    if (!plan->network)
        return inventory->hostname;
    return arena_copy(plan->planner->arena,
                      address_host(&inventory->endpoints[plan->network->endpoints[node]].address).text);
}

const char *bracketed(const struct rendezvous_plan *plan, const char *host)
{
    struct address address;

    return address_parse(host, &address) && address.family == AF_INET6
               ? arena_format(plan->planner->arena, "[%s]", host)
               : host;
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

static bool runs_one_framework(const struct rendezvous_plan *plan)
{
    for (size_t node = 0; node < plan->planner->step->node_count; node++)
        if (!streq(node_rendezvous(plan, node)->framework, plan->first->framework) ||
            node_rendezvous(plan, node)->server != plan->first->server)
            return false;
    return true;
}

static size_t find_rank_zero(const struct rendezvous_plan *plan)
{
    for (size_t node = 0; plan->first->server == SERVER_RANK_ZERO && node < plan->planner->step->node_count; node++)
        if (rendezvous_rank(node_rendezvous(plan, node)) == 0)
            return node;
    return NONE;
}

static void replace_defaults(struct rendezvous_plan *plan)
{
    struct planner *planner = plan->planner;
    const struct rendezvous *first = plan->first;
    const bool is_one_variable = streq(first->address.name, first->port.name);

    if (!plan->replaces_address && !plan->replaces_port)
        return;
    if (plan->replaces_address)
        plan->endpoint = plan->network->endpoints[plan->server];
    const char *host = plan->replaces_address ? working_address(plan, plan->server) : first->host;
    const char *port = arena_format(planner->arena, "%u", working_port(plan, plan->server, plan->endpoint));

    if (host && (is_one_variable || first->is_launcher))
        host = bracketed(plan, host);
    for (size_t node = 0; node < planner->step->node_count; node++) {
        if (is_one_variable && host)
            offer_variable(planner, node, first->address.name, arena_format(planner->arena, "%s:%s", host, port),
                           "a reachable address and port of rank 0");
        if (!is_one_variable && plan->replaces_address)
            offer_variable(planner, node, first->address.name, host, "the default is no reachable address of rank 0");
        if (!is_one_variable && plan->replaces_port)
            offer_variable(planner, node, first->port.name, port, "the default is taken or unreachable");
    }
}

static void report_fault(struct rendezvous_plan *plan)
{
    struct planner *planner = plan->planner;
    const struct rendezvous_fault *fault = &plan->fault;
    const struct parameter *parameter = fault->parameter;
    struct finding *finding = add_finding(planner, fault->kind, fault->summary);

    if (parameter && parameter->name && parameter->value) {
        struct setting *setting = ARENA_NEW(planner->arena, struct setting, 1);

        *setting = (struct setting){parameter->name, parameter->value, parameter->source};
        finding->summary.setting = setting;
        finding->summary.name = finding->summary.name ? finding->summary.name : parameter->name;
    }
    if (fault->node != NONE)
        blame(planner, finding, fault->node);
    if (fault->detail.kind != FACT_NONE)
        add_detail(planner, finding, fault->detail);
    finding->provisional = fault->provisional;
    limit_by_use(planner, finding, fault->use);
}

void plan_rendezvous(struct planner *planner, const struct network_set *chosen)
{
    static void (*const checks[])(struct rendezvous_plan *) = {
        check_tasks_per_node, check_node_ranks, check_address,       check_server_config,  check_port,
        check_node_count,     replace_defaults, check_own_addresses, check_loopback_names,
    };
    struct rendezvous_plan plan = {planner, &node_inventory(planner, 0)->rendezvous, .endpoint = NONE};

    if (!plan.first->framework && !planner->step->options.torch)
        return;
    plan.network = chosen->count > 0 ? rendezvous_network(planner, chosen) : NULL;
    plan.is_complete = plan.first->max_size == world_size(planner->step);
    plan.names_fail = plan.network && check_names(planner);
    plan.server = find_rank_zero(&plan);
    for (size_t i = 0, count = runs_one_framework(&plan) ? COUNT_OF(checks) : 0; i < count; i++)
        checks[i](&plan);
    if (plan.fault.use != USE_NONE)
        report_fault(&plan);
    if (planner->step->options.torch)
        set_torch_variables(&plan);
}

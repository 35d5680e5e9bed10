/*
 * The probes through libfabric, for fabrics such as EFA and Slingshot. Each node probes the next, device by device.
 * The results never change a setting.
 */
#include "core/plan/rdma/fabric.h"

static const struct libfabric_inventory *libfabric_of(const struct step *step, size_t node)
{
    return &step->nodes[node].inventory.rdma.libfabric;
}

/* A device is paired by its place in libfabric's list, and an IP interface by its subnet. 0 where it has no partner. */
static uint32_t domain_position(const struct step *step, size_t node, size_t index)
{
    const struct libfabric_inventory *first = libfabric_of(step, 0), *own = libfabric_of(step, node);

    if (own->domain_count != first->domain_count && !own->domains[index].subnet)
        return 0;
    for (size_t i = 0; i < first->domain_count; i++)
        if (own->domains[index].subnet ? streq(own->domains[index].subnet, first->domains[i].subnet) : i == index)
            return streq(own->domains[index].provider, first->domains[i].provider) ? (uint32_t)i + 1 : 0;
    return 0;
}

void libfabric_peer_info(struct arena *arena, const struct step *step, struct peer_info *peer_info)
{
    const struct libfabric_inventory *own = libfabric_of(step, peer_info->node);

    for (size_t i = 0; i < own->domain_count; i++)
        if (!net_list_has_name(&step->options.forbidden, own->domains[i].name))
            *ARENA_PUSH(arena, peer_info->domains, peer_info->domain_count) =
                (struct peer_port){(uint32_t)i, domain_position(step, peer_info->node, i)};
}

/* Of the IP interfaces, the job uses the one that it names, or else those that comm-tune has chosen. */
static bool job_uses(const struct planner *planner, size_t node, const struct libfabric_domain *domain)
{
    const struct inventory *inventory = node_inventory(planner, node);
    const size_t interface = inventory_find_interface(inventory, domain->name);

    if (interface == NONE || inventory_value(inventory, "FI_TCP_IFACE"))
        return true;
    for (size_t i = 0; i < planner->plan.network_count; i++)
        if (planner->plan.networks[i].chosen &&
            network_interface(planner, &planner->plan.networks[i], node) == interface)
            return true;
    return false;
}

static bool counts(const struct planner *planner, size_t node, const struct rdma_outcome *outcome)
{
    const struct step *step = planner->step;

    return outcome->result <= RDMA_CORRUPT && outcome->node < step->node_count &&
           outcome->from.port < libfabric_of(step, node)->domain_count &&
           outcome->to.port < libfabric_of(step, outcome->node)->domain_count &&
           job_uses(planner, node, &libfabric_of(step, node)->domains[outcome->from.port]);
}

/* The result from a node to the next, at one position. */
static enum rdma_result result_at(const struct planner *planner, size_t node, uint32_t position)
{
    const struct probe_results *results = &planner->step->nodes[node].probe_results;

    for (const struct rdma_outcome *seen = results->libfabric_outcomes;
         seen < results->libfabric_outcomes + results->libfabric_outcome_count; seen++)
        if (counts(planner, node, seen) && domain_position(planner->step, node, seen->from.port) == position)
            return seen->result;
    return RDMA_UNTESTED;
}

/* The node failed with both its neighbours, and each of them passed with its other one. */
static bool fails_alone(const struct planner *planner, size_t node, uint32_t position)
{
    const size_t count = planner->step->node_count;

    return count > 2 && result_at(planner, node, position) > RDMA_UNTESTED &&
           result_at(planner, (node + count - 1) % count, position) > RDMA_UNTESTED &&
           result_at(planner, (node + 1) % count, position) == RDMA_PASSED &&
           result_at(planner, (node + count - 2) % count, position) == RDMA_PASSED;
}

static void note_failure(struct planner *planner, struct finding **finding, size_t node,
                         const struct rdma_outcome *outcome)
{
    const struct libfabric_domain *domain = &libfabric_of(planner->step, node)->domains[outcome->from.port];
    struct fact fact = failure_fact(planner, node, outcome);

    if (!*finding)
        *finding = add_finding(planner, FINDING_LIBFABRIC_FAILED, FACT(LIBFABRIC_FAILED, .name = domain->provider));
    fact.device = domain->name;
    fact.peer_device = libfabric_of(planner->step, outcome->node)->domains[outcome->to.port].name;
    add_detail(planner, *finding, fact);
    (*finding)->provisional = true;
    if (fails_alone(planner, node, domain_position(planner->step, node, outcome->from.port)))
        blame(planner, *finding, node);
}

static struct fact why_untested(const struct planner *planner, size_t node)
{
    const struct libfabric_inventory *own = libfabric_of(planner->step, node);
    const struct probe_results *results = &planner->step->nodes[node].probe_results;
    struct fact fact = FACT(LIBFABRIC_UNTESTED, .node = node_name(planner, node), .error.text = own->untested);

    for (size_t i = 0; i < results->libfabric_outcome_count; i++)
        if (results->libfabric_outcomes[i].result == RDMA_UNTESTED &&
            counts(planner, node, &results->libfabric_outcomes[i]))
            fact.error = results->libfabric_outcomes[i].error.call
                             ? results->libfabric_outcomes[i].error
                             : (struct call_error){.text = "a probe did not finish"};
    if (!fact.error.text && !own->is_used)
        fact.error.text = "there is no such fabric";
    if (!fact.error.text && own->domain_count > 0 && !own->domains->subnet &&
        own->domain_count != libfabric_of(planner->step, 0)->domain_count)
        fact.error.text = "the number of devices is not the first node's";
    return fact.error.text ? fact : FACT(NONE);
}

void plan_libfabric(struct planner *planner)
{
    struct finding *finding = NULL;
    struct fact untested = FACT(NONE);
    bool is_used = false, any_passed = false;

    for (size_t node = 0; node < planner->step->node_count; node++) {
        const struct probe_results *results = &planner->step->nodes[node].probe_results;

        is_used |= libfabric_of(planner->step, node)->is_used;
        untested = untested.kind == FACT_NONE ? why_untested(planner, node) : untested;
        for (const struct rdma_outcome *seen = results->libfabric_outcomes;
             seen < results->libfabric_outcomes + results->libfabric_outcome_count; seen++) {
            if (!counts(planner, node, seen))
                continue;
            planner->plan.awaits_rdma |= seen->pending;
            any_passed |= seen->result == RDMA_PASSED;
            if (seen->result > RDMA_UNTESTED)
                note_failure(planner, &finding, node, seen);
        }
    }
    if (!is_used)
        return;
    if (untested.kind == FACT_NONE && !any_passed && !finding)
        untested = FACT(LIBFABRIC_UNTESTED, .node = node_name(planner, 0),
                        .error.text = "no device has a partner on the next node");
    planner->plan.libfabric = finding ? CHECK_FAILED : untested.kind == FACT_NONE ? CHECK_PASSED : CHECK_NOT_TESTED;
    if (planner->plan.libfabric == CHECK_NOT_TESTED)
        add_finding(planner, FINDING_RDMA_UNTESTED, untested);
}

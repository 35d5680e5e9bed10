/* `check` may guard a job that does not use comm-tune, so it also says where a library's own choice goes wrong. */
#include "core/plan/variables/library_plan.h"

/* The libraries whose own choice is known exactly, where that choice would carry a job's traffic. */
static bool is_worth_a_warning(const struct library_plan *library_plan, enum fact_kind problem)
{
    const struct planner *planner = library_plan->planner;
    const struct resources *first = &planner->step->nodes[0].resources;
    const bool has_rdma = planner->plan.rdma == CHECK_PASSED;

    if (library_plan->library == &library_nccl)
        return first->gpus > 0 && !(has_rdma && problem == FACT_UNTUNED_SLOWER);
    if (library_plan->library == &library_open_mpi)
        return first->host.open_mpi_version && !has_rdma;
    return library_plan->library == &library_gloo;
}

static bool is_slower(const struct library_plan *library_plan, size_t node, size_t interface)
{
    const struct planner *planner = library_plan->planner;

    for (size_t i = 0;
         !set_has_interface(planner, &library_plan->chosen, node, interface) && i < planner->plan.network_count; i++) {
        const struct network *network = &planner->plan.networks[i];

        if (network->passed && network_interface(planner, network, node) == interface &&
            (network->lossy || network_carries_less(network, library_plan->chosen.networks[0])))
            return true;
    }
    return false;
}

/* Open MPI passes over an interface that the other nodes have no counterpart of. */
static bool is_unreachable(const struct library_plan *library_plan, size_t node, size_t interface)
{
    size_t failed = NONE;

    if (interface_health(library_plan, node, interface, library_plan->given_family, &failed) != HEALTH_BAD)
        return false;
    const struct endpoint_target *target = &library_plan->planner->targets->endpoints[node][failed];

    return !library_plan->library->binds_source || target->network != NONE || target->status == ENDPOINT_DUPLICATE;
}

static struct fact find_problem(const struct library_plan *library_plan, size_t node)
{
    const struct inventory *inventory = node_inventory(library_plan->planner, node);
    const struct node_view *view = &library_plan->nodes[node];
    struct fact problem = FACT(NONE);

    if (view->role != ROLE_UNSET && view->role != ROLE_EXCLUSION)
        return problem;
    if (library_plan->library == &library_gloo && address_is_loopback(&inventory->own_name))
        return FACT(UNTUNED_HOST_NAME, .address = host_text(library_plan->planner, &inventory->own_name));
    for (size_t i = 0; i < inventory->interface_count; i++) {
        if (view->selection.interfaces[i] && is_unreachable(library_plan, node, i))
            return FACT(UNTUNED_FAILS, .device = inventory->interfaces[i].name);
        if (view->selection.interfaces[i] && is_slower(library_plan, node, i))
            problem = FACT(UNTUNED_SLOWER, .device = inventory->interfaces[i].name);
    }
    return problem;
}

void explain_untuned_job(const struct library_plan *library_plan)
{
    const struct library *library = library_plan->library;
    struct planner *planner = library_plan->planner;
    struct network_set best = library_plan->chosen;
    struct finding *findings[2] = {NULL, NULL}; /* a failure, and slowness */

    best.count = SMALLER(best.count, library->most_names ? library->most_names : SIZE_MAX);
    for (size_t node = 0; best.count > 0 && node < planner->step->node_count; node++) {
        struct fact problem = find_problem(library_plan, node);

        if (problem.kind == FACT_NONE || !is_worth_a_warning(library_plan, problem.kind))
            continue;
        problem.name = library->name;
        problem.alternative = interface_names(planner, &best, node);
        problem.wanted = arena_format(planner->arena, "%s=%s%s", library->variable,
                                      library->list_prefix ? library->list_prefix : "", problem.alternative);
        struct finding *finding =
            note_node(planner, &findings[problem.kind == FACT_UNTUNED_SLOWER], FINDING_UNTUNED_JOB, node, problem);

        finding->provisional = problem.kind == FACT_UNTUNED_FAILS;
        if (problem.kind == FACT_UNTUNED_HOST_NAME)
            add_detail(planner, finding,
                       FACT(RESOLVES_TO, .node = node_name(planner, node),
                            .name = node_inventory(planner, node)->hostname, .address = problem.address));
    }
}

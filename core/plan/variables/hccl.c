/* What HCCL needs beyond an interface: that interface's address, and a block of ports that is free on every node. */
#include "core/plan/variables/library_plan.h"

static const char *const port_range_variable = "HCCL_HOST_SOCKET_PORT_RANGE";

static void check_address(struct planner *planner, size_t node, const struct setting *setting, struct finding **finding)
{
    const struct inventory *inventory = node_inventory(planner, node);
    struct address address;
    const size_t endpoint =
        address_parse(setting->value, &address) ? inventory_find_endpoint(inventory, &address) : NONE;

    if (endpoint != NONE && endpoint_passed(planner, node, endpoint, PATH_ROUTED))
        return;
    add_detail(
        planner,
        note_node(planner, finding, FINDING_SETTING_UNREACHABLE, node, FACT(HCCL_ADDRESS_FAILED, .setting = setting)),
        endpoint == NONE ? FACT(ADDRESS_NOT_LOCAL, .node = inventory->name)
                         : endpoint_failure(planner, node, endpoint, PATH_ROUTED));
    (*finding)->provisional |= endpoint != NONE;
}

static void set_addresses(struct planner *planner)
{
    const struct library_plan library_plan = view_library(planner, &library_hccl);
    const bool needed = !planner->step->options.site_enabled || own_choice_is_worse(&library_plan);
    struct finding *finding = NULL;

    for (size_t node = 0; node < planner->step->node_count; node++) {
        const struct inventory *inventory = node_inventory(planner, node);
        const struct setting *given = inventory->hccl.active ? inventory_setting(inventory, "HCCL_IF_IP") : NULL;

        if (given)
            check_address(planner, node, given, &finding);
        /* The address would outrank the job's own choice of interface. */
        if (!needed || program_names(node_program(planner, node), library_hccl.variable) ||
            library_plan.nodes[node].role != ROLE_UNSET || library_plan.chosen.count == 0)
            continue;
        const struct address *address = &inventory->endpoints[library_plan.chosen.networks[0]->endpoints[node]].address;
        set_variable(planner, node, "HCCL_IF_IP", host_text(planner, address), "its address on that network");
        offer_variable(planner, node, "HCCL_SOCKET_FAMILY", address->family == AF_INET ? "AF_INET" : "AF_INET6",
                       "that address's family");
    }
}

/* HCCL then ignores the base port, and looks for free ports in the range itself. */
static bool has_port_range(const struct planner *planner)
{
    return inventory_setting(node_inventory(planner, 0), port_range_variable) != NULL;
}

static void set_ports(struct planner *planner)
{
    const struct step *step = planner->step;
    struct finding *finding = NULL;
    uint32_t taken = 0;

    for (size_t node = 0; node < step->node_count; node++) {
        const struct inventory *inventory = node_inventory(planner, node);

        taken |= inventory->hccl.taken_blocks;
        if (inventory->hccl.taken_port == 0 || program_names(node_program(planner, node), port_range_variable))
            continue;
        add_detail(planner,
                   note_node(planner, &finding, FINDING_HCCL_PORT_TAKEN, node,
                             FACT(HCCL_PORTS_TAKEN, .setting = inventory_setting(inventory, "HCCL_IF_BASE_PORT"))),
                   FACT(PORT_TAKEN, .node = inventory->name, .port = inventory->hccl.taken_port));
    }
    /* Steps that start together begin their search at different blocks. */
    for (uint32_t i = 0; i < HCCL_BLOCKS && (!step->options.site_enabled || step->options.hccl); i++) {
        const uint32_t block = (step->job_id * 7 + step->step_id + i) % HCCL_BLOCKS;

        if (taken >> block & 1)
            continue;
        for (size_t node = 0; node < step->node_count; node++)
            if (node_inventory(planner, node)->hccl.active)
                offer_variable(planner, node, "HCCL_IF_BASE_PORT",
                               arena_format(planner->arena, "%u", HCCL_FIRST_PORT + block * HCCL_BLOCK_SIZE),
                               "free on every node");
        return;
    }
}

void plan_hccl(struct planner *planner, const struct network_set *chosen)
{
    const size_t first = planner->plan.finding_count;

    if (chosen->count > 0)
        set_addresses(planner);
    if (!has_port_range(planner))
        set_ports(planner);
    /* A job that asks for the hccl profile uses HCCL. */
    if (!planner->step->options.hccl && planner->plan.finding_count > first)
        limit_findings_by_use(planner, first, step_use(planner, library_hccl.use));
}

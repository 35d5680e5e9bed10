/* NCCL's and UCX's RDMA variables, within what the job has set itself. */
#include "core/plan/rdma/fabric.h"

#include "core/libraries/library.h"
#include "core/util/string.h"

#include <string.h>
#include <strings.h>

static bool set_has_port(const struct rail_set *set, size_t node, size_t port)
{
    for (size_t i = 0; i < set->count; i++)
        if (set->rails[i]->ends[node].port == port)
            return true;
    return false;
}

/* Whether the job's index is the reason that NCCL is left with no rail. */
static bool check_gid_index(struct planner *planner, const struct rail_set *set, const struct rail_set *nccl)
{

    struct finding *finding = NULL;

    for (size_t node = 0; nccl->count == 0 && set->count > 0 && node < planner->step->node_count; node++) {
        const struct setting *setting = inventory_setting(node_inventory(planner, node), "NCCL_IB_GID_INDEX");
        const struct rdma_end end = set->rails[0]->ends[node];
        const struct rdma_port *port = rail_port(planner, set->rails[0], node);

        if (!setting || end.gid == planner->targets->rails.ports[node][end.port].own_gid || !port_gid(port, end.gid))
            continue;
        add_detail(planner,
                   note_node(planner, &finding, FINDING_GID_INDEX, node, FACT(GID_INDEX_FAILED, .setting = setting)),
                   FACT(WORKING_GID, .node = node_name(planner, node), .device = port_name(planner, port),
                        .found = arena_format(planner->arena, "%u", end.gid),
                        .address = arena_copy(planner->arena, address_host(&port_gid(port, end.gid)->address).text)));
        finding->provisional |= planner->targets->rails.ports[node][end.port].own_gid != NO_GID;
    }

    return finding != NULL;
}

static bool names_exactly(struct planner *planner, const char *list, const struct rdma_port *port)
{
    return nccl_list_matches(*list == '=' ? list : arena_format(planner->arena, "=%s", list), port->device,
                             port->number);
}

struct hca_findings {
    struct finding *dead, *doubtful, *empty;
    const struct setting *setting;
};

/* "mlx5_1" also matches mlx5_10. Such a match is an accident, and only a warning. */
static void check_hca_list(struct planner *planner, const struct rail_set *nccl, size_t node,
                           struct hca_findings *findings)
{
    const struct rdma_inventory *rdma = &node_inventory(planner, node)->rdma;
    const char *list = findings->setting->value;
    size_t selected = 0, named = 0;

    for (size_t i = 0; i < rdma->port_count; i++)
        named += names_exactly(planner, list, &rdma->ports[i]);
    for (size_t i = 0; i < rdma->port_count; i++) {
        const struct rdma_port *port = &rdma->ports[i];
        const bool exactly = names_exactly(planner, list, port), works = rail_of_port(planner, node, i) != NULL;

        if (!nccl_list_matches(list, port->device, port->number) || (!port_is_active(port) && (exactly || named == 0)))
            continue;
        selected += port_is_active(port);
        if (planner->targets->rails.ports[node][i].forbidden) {
            note_forbidden(planner, node, findings->setting, port->device);
            continue;
        }
        if (set_has_port(nccl, node, i) || (works && exactly))
            continue;
        const bool fatal = port_is_active(port) && !works && (exactly || nccl->count == 0);
        struct finding *finding =
            note_node(planner, fatal ? &findings->dead : &findings->doubtful,
                      fatal ? FINDING_SETTING_UNREACHABLE : FINDING_SETTING_DOUBTFUL, node,
                      (struct fact){fatal ? FACT_SELECTS_FAILED_PORT : FACT_PREFIX_MATCHES_BAD_PORT,
                                    .setting = findings->setting, .alternative = rail_names(planner, nccl, node)});
        if (works)
            add_detail(planner, finding,
                       FACT(PORT_SLOWER, .node = node_name(planner, node), .device = port_name(planner, port)));
        else
            explain_port(planner, finding, node, i);
    }
    if (selected == 0)
        note_node(planner, &findings->empty, FINDING_SETTING_NO_INTERFACE, node,
                  FACT(SELECTS_NO_PORT, .setting = findings->setting));
}

static void extend_exclusion(struct planner *planner, const struct rail_set *nccl, size_t node, const char *list)
{
    const struct rdma_inventory *rdma = &node_inventory(planner, node)->rdma;
    struct text longer = text_new(planner->arena);
    bool keeps_rails = true;

    text_add(&longer, "%s", list);
    for (size_t i = 0; i < rdma->port_count; i++)
        if (port_is_active(&rdma->ports[i]) && !set_has_port(nccl, node, i) &&
            nccl_list_matches(list, rdma->ports[i].device, rdma->ports[i].number))
            text_item(&longer, ",", port_name(planner, &rdma->ports[i]));
    for (size_t i = 0; i < rdma->port_count; i++)
        keeps_rails &= !set_has_port(nccl, node, i) ||
                       nccl_list_matches(longer.string, rdma->ports[i].device, rdma->ports[i].number);
    if (!streq(longer.string, list))
        set_variable(planner, node, "NCCL_IB_HCA",
                     keeps_rails ? longer.string : arena_format(planner->arena, "=%s", rail_names(planner, nccl, node)),
                     "the job's exclusion, and the ports that are unreachable or slower");
}

/* UCX takes RoCE v2 on IPv4, then on IPv6, by itself. */
static uint32_t ucx_gid(const struct rdma_port *port)
{
    const struct gid *best = NULL;

    for (const struct gid *gid = port->gids; gid < port->gids + port->gid_count; gid++)
        if (gid->routable && (!best || (best->address.family != AF_INET && gid->address.family == AF_INET)))
            best = gid;
    return best ? best->index : 0;
}

/* One index serves all of a process's ports. Where they differ, the set has only rails on IPv6. */
static void set_gids(struct planner *planner, const struct rail_set *set, size_t node, bool for_nccl)
{
    static const char *const reason = "its own choice of GID fails";
    const uint32_t index = set->rails[0]->ends[node].gid;
    const struct gid *gid = port_gid(rail_port(planner, set->rails[0], node), index);
    bool needed = false, common = true;

    for (size_t i = 0; gid && set->rails[0]->link_layer == LINK_ETHERNET && i < set->count; i++) {
        const struct rdma_end end = set->rails[i]->ends[node];

        needed |= end.gid != (for_nccl ? planner->targets->rails.ports[node][end.port].own_gid
                                       : ucx_gid(rail_port(planner, set->rails[i], node))) &&
                  (for_nccl || !set->rails[i]->own_gids);
        common &= end.gid == index;
    }
    if (needed && common)
        offer_variable(planner, node, for_nccl ? "NCCL_IB_GID_INDEX" : "UCX_IB_GID_INDEX",
                       arena_format(planner->arena, "%u", index), reason);
    else if (needed && for_nccl)
        offer_variable(planner, node, "NCCL_IB_ADDR_FAMILY", "AF_INET6", reason);
}

/* NCCL falls back by itself only on a node with no active port, and the others would then wait for it. */
static void keep_nccl_on_tcp(struct planner *planner, size_t node, struct finding **needs_rdma)
{
    static const char *const reason = "RDMA does not work between all nodes";
    const struct inventory *inventory = node_inventory(planner, node);
    const char *net = inventory_value(inventory, "NCCL_NET");

    if (net && strcasecmp(net, "IB") == 0)
        note_node(planner, needs_rdma, FINDING_SETTING_UNREACHABLE, node,
                  FACT(NEEDS_RDMA, .setting = inventory_setting(inventory, "NCCL_NET")))
            ->provisional = true;
    else if (inventory_value(inventory, "NCCL_IB_DISABLE"))
        offer_variable(planner, node, "NCCL_NET", "Socket", reason);
    else
        set_variable(planner, node, "NCCL_IB_DISABLE", "1", reason);
}

static bool nccl_is_kept_off(const struct inventory *inventory)
{
    const char *net = inventory_value(inventory, "NCCL_NET");

    return streq(inventory_value(inventory, "NCCL_IB_DISABLE"), "1") || (net && strcasecmp(net, "Socket") == 0);
}

/* Left to itself, NCCL takes every active port. */
static bool has_port_to_avoid(const struct planner *planner, const struct rail_set *set, size_t node)
{
    const struct rdma_inventory *rdma = &node_inventory(planner, node)->rdma;

    for (size_t i = 0; i < rdma->port_count; i++)
        if (port_is_active(&rdma->ports[i]) && !set_has_port(set, node, i))
            return true;
    return false;
}

static void set_nccl_variables(struct planner *planner, const struct rail_set *set)
{
    const struct rail_set nccl = best_rails(planner, true);
    struct hca_findings findings = {0};
    struct finding *needs_rdma = NULL;

    if (nccl_is_kept_off(node_inventory(planner, 0)) || check_gid_index(planner, set, &nccl))
        return;
    for (size_t node = 0; node < planner->step->node_count; node++) {
        const struct setting *setting = inventory_setting(node_inventory(planner, node), "NCCL_IB_HCA");

        if (setting && *setting->value != '^') {
            findings.setting = setting;
            check_hca_list(planner, &nccl, node, &findings);
        } else if (nccl.count == 0) {
            keep_nccl_on_tcp(planner, node, &needs_rdma);
        } else if (setting) {
            extend_exclusion(planner, &nccl, node, setting->value);
        } else if (!planner->step->options.site_enabled || has_port_to_avoid(planner, &nccl, node)) {
            set_variable(planner, node, "NCCL_IB_HCA",
                         arena_format(planner->arena, "=%s", rail_names(planner, &nccl, node)),
                         "the fastest rails that passed");
        }
        if (nccl.count > 0)
            set_gids(planner, &nccl, node, true);
    }
    /* With no port on any node, NCCL still runs, on TCP. */
    if (findings.empty && findings.empty->on_all_nodes)
        limit_severity(findings.empty, SEVERITY_WARNING);
}

bool ucx_list_allows_port(struct planner *planner, const char *list, const struct rdma_port *port)
{
    return list_allows(list, arena_format(planner->arena, "%s,%s", port->device, port_name(planner, port)));
}

static void check_ucx_list(struct planner *planner)
{

    struct finding *finding = NULL;

    for (size_t node = 0; node < planner->step->node_count; node++) {
        const struct inventory *inventory = node_inventory(planner, node);
        const struct setting *setting = inventory_setting(inventory, "UCX_NET_DEVICES");
        size_t dead = NONE, working = 0;

        for (size_t i = 0; setting && *setting->value != '^' && i < inventory->rdma.port_count; i++) {
            if (!port_is_active(&inventory->rdma.ports[i]) ||
                !ucx_list_allows_port(planner, setting->value, &inventory->rdma.ports[i]))
                continue;
            if (planner->targets->rails.ports[node][i].forbidden)
                note_forbidden(planner, node, setting, inventory->rdma.ports[i].device);
            else if (rail_of_port(planner, node, i))
                working++;
            else
                dead = i;
        }
        if (dead != NONE)
            explain_port(planner,
                         note_node(planner, &finding, working ? FINDING_SETTING_DOUBTFUL : FINDING_SETTING_UNREACHABLE,
                                   node, FACT(SELECTS_FAILED_PORT, .setting = setting)),
                         node, dead);
    }
}

void set_rdma_variables(struct planner *planner, const struct rail_set *set)
{
    size_t first = planner->plan.finding_count;

    set_nccl_variables(planner, set);
    limit_findings_by_use(planner, first, step_use(planner, library_nccl.use));
    first = planner->plan.finding_count;
    check_ucx_list(planner);
    limit_findings_by_use(planner, first, step_use(planner, library_ucx.use));
    for (size_t node = 0; node < planner->step->node_count; node++) {
        planner->plan.variables[node].ports = rail_names(planner, set, node);
        if (set->count > 0)
            set_gids(planner, set, node, false);
    }
}

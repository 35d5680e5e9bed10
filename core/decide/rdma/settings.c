/* NCCL's and UCX's RDMA variables, within what the job has set itself. */
#include "core/decide/rdma/fabric.h"

#include "core/base/string.h"
#include "core/decide/libraries/library.h"

#include <string.h>
#include <strings.h>

static bool in_class(const struct rail_class *class, size_t node, size_t port)
{
    for (size_t i = 0; i < class->count; i++)
        if (class->rails[i]->ends[node].port == port)
            return true;
    return false;
}

static void headline(struct decision *decision, struct finding *finding, const struct setting *setting,
                     const char *predicate)
{
    if (!finding)
        return;
    finding->headline = arena_format(decision->arena, "%s %s on %s", describe_setting(decision, setting), predicate,
                                     blamed(decision, finding));
    finding->advice = arena_format(decision->arena, "unset %s, and comm-tune sets what each node needs", setting->name);
}

/* Whether the job's index is the reason that NCCL is left with no rail. */
static bool check_gid_index(struct decision *decision, const struct rail_class *class, const struct rail_class *nccl)
{
    const struct setting *given = NULL;
    struct finding *finding = NULL;

    for (size_t node = 0; nccl->count == 0 && class->count > 0 && node < decision->step->node_count; node++) {
        const struct setting *setting = survey_setting(node_survey(decision, node), "NCCL_IB_GID_INDEX");
        const struct rdma_end end = class->rails[0]->ends[node];
        const struct rdma_port *port = rail_port(decision, class->rails[0], node);

        if (!setting || end.gid == decision->map->rails.spots[node][end.port].own_gid || !port_gid(port, end.gid))
            continue;
        given = setting;
        finding_detail(decision->arena, note_node(decision, &finding, FINDING_GID_INDEX, node),
                       "on %s, index %u works on %s (%s)", node_survey(decision, node)->name, end.gid,
                       port_name(decision, port), address_host(&port_gid(port, end.gid)->address).text);
        finding->provisional |= decision->map->rails.spots[node][end.port].own_gid != NO_GID;
    }
    headline(decision, finding, given, "does not work");
    return finding != NULL;
}

static bool names_exactly(struct decision *decision, const char *list, const struct rdma_port *port)
{
    return nccl_list_matches(*list == '=' ? list : arena_format(decision->arena, "=%s", list), port->device,
                             port->number);
}

struct verdicts {
    struct finding *dead, *doubtful, *empty;
    const struct setting *setting;
};

/* "mlx5_1" also means mlx5_10. Such a match is an accident, and a warning; a port that the list names outright is a
 * stop. */
static void check_hca_list(struct decision *decision, const struct rail_class *nccl, size_t node,
                           struct verdicts *verdicts)
{
    const struct rdma_survey *rdma = &node_survey(decision, node)->rdma;
    const char *list = verdicts->setting->value;
    size_t selected = 0, named = 0;

    for (size_t i = 0; i < rdma->port_count; i++)
        named += names_exactly(decision, list, &rdma->ports[i]);
    for (size_t i = 0; i < rdma->port_count; i++) {
        const struct rdma_port *port = &rdma->ports[i];
        const bool outright = names_exactly(decision, list, port), works = rail_of_port(decision, node, i) != NULL;

        if (!nccl_list_matches(list, port->device, port->number) || (!port_is_active(port) && (outright || named == 0)))
            continue;
        selected += port_is_active(port);
        if (decision->map->rails.spots[node][i].forbidden) {
            note_forbidden(decision, node, verdicts->setting, port->device);
            continue;
        }
        if (in_class(nccl, node, i) || (works && outright))
            continue;
        const bool fatal = port_is_active(port) && !works && (outright || nccl->count == 0);
        struct finding *finding = note_node(decision, fatal ? &verdicts->dead : &verdicts->doubtful,
                                            fatal ? FINDING_SETTING_UNREACHABLE : FINDING_SETTING_DOUBTFUL, node);
        if (works)
            finding_detail(decision->arena, finding, "%s %s  it is slower, or of another kind",
                           node_survey(decision, node)->name, port_name(decision, port));
        else
            explain_port(decision, finding, node, i);
    }
    if (selected == 0)
        note_node(decision, &verdicts->empty, FINDING_SETTING_NO_INTERFACE, node);
}

static void extend_exclusion(struct decision *decision, const struct rail_class *nccl, size_t node, const char *list)
{
    const struct rdma_survey *rdma = &node_survey(decision, node)->rdma;
    struct text longer = text_new(decision->arena);
    bool keeps_class = true;

    text_add(&longer, "%s", list);
    for (size_t i = 0; i < rdma->port_count; i++)
        if (port_is_active(&rdma->ports[i]) && !in_class(nccl, node, i) &&
            nccl_list_matches(list, rdma->ports[i].device, rdma->ports[i].number))
            text_item(&longer, ",", port_name(decision, &rdma->ports[i]));
    for (size_t i = 0; i < rdma->port_count; i++)
        keeps_class &=
            !in_class(nccl, node, i) || nccl_list_matches(longer.string, rdma->ports[i].device, rdma->ports[i].number);
    if (!streq(longer.string, list))
        set_variable(decision, node, "NCCL_IB_HCA",
                     keeps_class ? longer.string
                                 : arena_format(decision->arena, "=%s", rail_names(decision, nccl, node)),
                     "the job's exclusion, and the ports that are dead or slower");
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

/* One index serves all of a process's ports. Where they differ, the class has only rails on IPv6. */
static void set_gids(struct decision *decision, const struct rail_class *class, size_t node, bool for_nccl)
{
    static const char *const reason = "its own choice of GID fails";
    const uint32_t index = class->rails[0]->ends[node].gid;
    const struct gid *gid = port_gid(rail_port(decision, class->rails[0], node), index);
    bool needed = false, common = true;

    for (size_t i = 0; gid && class->rails[0]->link_layer == LINK_ETHERNET && i < class->count; i++) {
        const struct rdma_end end = class->rails[i]->ends[node];

        needed |= end.gid != (for_nccl ? decision->map->rails.spots[node][end.port].own_gid
                                       : ucx_gid(rail_port(decision, class->rails[i], node))) &&
                  (for_nccl || !class->rails[i]->own_gids);
        common &= end.gid == index;
    }
    if (needed && common)
        offer_variable(decision, node, for_nccl ? "NCCL_IB_GID_INDEX" : "UCX_IB_GID_INDEX",
                       arena_format(decision->arena, "%u", index), reason);
    else if (needed && for_nccl)
        offer_variable(decision, node, "NCCL_IB_ADDR_FAMILY", "AF_INET6", reason);
}

/* NCCL falls back by itself only on a node with no active port, and the others would then wait for it. */
static void keep_nccl_on_tcp(struct decision *decision, size_t node, struct finding **insists)
{
    static const char *const reason = "RDMA does not work between all nodes";
    const struct survey *survey = node_survey(decision, node);
    const char *net = survey_value(survey, "NCCL_NET");

    if (net && strcasecmp(net, "IB") == 0)
        note_node(decision, insists, FINDING_SETTING_UNREACHABLE, node)->provisional = true;
    else if (survey_value(survey, "NCCL_IB_DISABLE"))
        offer_variable(decision, node, "NCCL_NET", "Socket", reason);
    else
        set_variable(decision, node, "NCCL_IB_DISABLE", "1", reason);
}

static bool nccl_is_kept_off(const struct survey *survey)
{
    const char *net = survey_value(survey, "NCCL_NET");

    return streq(survey_value(survey, "NCCL_IB_DISABLE"), "1") || (net && strcasecmp(net, "Socket") == 0);
}

/* Left to itself, NCCL takes every active port. */
static bool has_port_to_avoid(const struct decision *decision, const struct rail_class *class, size_t node)
{
    const struct rdma_survey *rdma = &node_survey(decision, node)->rdma;

    for (size_t i = 0; i < rdma->port_count; i++)
        if (port_is_active(&rdma->ports[i]) && !in_class(class, node, i))
            return true;
    return false;
}

static void steer_nccl(struct decision *decision, const struct rail_class *class)
{
    const struct rail_class nccl = best_rails(decision, true);
    struct verdicts verdicts = {0};
    struct finding *insists = NULL;

    if (nccl_is_kept_off(node_survey(decision, 0)) || check_gid_index(decision, class, &nccl))
        return;
    for (size_t node = 0; node < decision->step->node_count; node++) {
        const struct setting *setting = survey_setting(node_survey(decision, node), "NCCL_IB_HCA");

        if (setting && *setting->value != '^') {
            verdicts.setting = setting;
            check_hca_list(decision, &nccl, node, &verdicts);
        } else if (nccl.count == 0) {
            keep_nccl_on_tcp(decision, node, &insists);
        } else if (setting) {
            extend_exclusion(decision, &nccl, node, setting->value);
        } else if (!decision->step->options.unasked || has_port_to_avoid(decision, &nccl, node)) {
            set_variable(decision, node, "NCCL_IB_HCA",
                         arena_format(decision->arena, "=%s", rail_names(decision, &nccl, node)),
                         "the fastest proven rails");
        }
        if (nccl.count > 0)
            set_gids(decision, &nccl, node, true);
    }
    /* With no port on any node, NCCL runs on TCP, only slower than the job's owner thinks. */
    if (verdicts.empty && verdicts.empty->nodes.count == decision->step->node_count)
        verdicts.empty->severity = SMALLER(verdicts.empty->severity, SEVERITY_WARNING);
    headline(decision, verdicts.dead, verdicts.setting, "selects a port that does not work");
    headline(decision, verdicts.empty, verdicts.setting, "selects no active port");
    headline(decision, verdicts.doubtful, verdicts.setting, "is a prefix that also matches a bad port");
    if (verdicts.doubtful && nccl.count > 0)
        verdicts.doubtful->advice =
            arena_format(decision->arena, "the exact form, NCCL_IB_HCA==%s", rail_names(decision, &nccl, 0));
    for (size_t node = 0; insists && node < decision->step->node_count; node++)
        if (survey_setting(node_survey(decision, node), "NCCL_NET"))
            headline(decision, insists, survey_setting(node_survey(decision, node), "NCCL_NET"),
                     "needs RDMA, which does not work");
}

bool ucx_list_allows_port(struct decision *decision, const char *list, const struct rdma_port *port)
{
    return list_allows(list, arena_format(decision->arena, "%s,%s", port->device, port_name(decision, port)));
}

static void check_ucx_list(struct decision *decision)
{
    const struct setting *given = NULL;
    struct finding *finding = NULL;

    for (size_t node = 0; node < decision->step->node_count; node++) {
        const struct survey *survey = node_survey(decision, node);
        const struct setting *setting = survey_setting(survey, "UCX_NET_DEVICES");
        size_t dead = NONE, working = 0;

        for (size_t i = 0; setting && *setting->value != '^' && i < survey->rdma.port_count; i++) {
            if (!port_is_active(&survey->rdma.ports[i]) ||
                !ucx_list_allows_port(decision, setting->value, &survey->rdma.ports[i]))
                continue;
            if (decision->map->rails.spots[node][i].forbidden)
                note_forbidden(decision, node, setting, survey->rdma.ports[i].device);
            else if (rail_of_port(decision, node, i))
                working++;
            else
                dead = i;
        }
        if (dead != NONE) {
            given = setting;
            explain_port(
                decision,
                note_node(decision, &finding, working ? FINDING_SETTING_DOUBTFUL : FINDING_SETTING_UNREACHABLE, node),
                node, dead);
        }
    }
    headline(decision, finding, given, "selects a port that does not work");
}

void steer_rdma(struct decision *decision, const struct rail_class *class)
{
    steer_nccl(decision, class);
    check_ucx_list(decision);
    for (size_t node = 0; node < decision->step->node_count; node++) {
        decision->plan.variables[node].ports = rail_names(decision, class, node);
        if (class->count > 0)
            set_gids(decision, class, node, false);
    }
}

/* Where the ranks of a PyTorch or JAX job meet. Each task adds its own rank when it applies the plan. */
#include "core/decide/decision.h"

#include "core/base/string.h"

struct rendezvous {
    struct address address;
    size_t endpoint; /* of the first node; NONE where the step is on one host */
    uint16_t port;
    const char *host; /* the address as text, or the job's own MASTER_ADDR */
};

static const char *number(struct decision *decision, size_t value)
{
    return arena_format(decision->arena, "%zu", value);
}

/* torchrun knows its server by comparing the address with its host name's, so that one comes first. Then IPv4. */
static const struct network *meeting_network(const struct decision *decision, const struct class *chosen)
{
    const struct survey *first = node_survey(decision, 0);
    const struct network *best = chosen->networks[0];

    for (size_t i = 0; i < chosen->count; i++)
        if (address_equal(&first->endpoints[chosen->networks[i]->endpoints[0]].address, &first->own_name))
            return chosen->networks[i];
    for (size_t i = 0; best->family != AF_INET && i < decision->plan.network_count; i++) {
        const struct network *network = &decision->plan.networks[i];

        if (network->proven && network->wanted && network->family == AF_INET)
            best = network;
    }
    return best;
}

static size_t holder_of(const struct decision *decision, const struct address *address)
{
    for (size_t node = 0; node < decision->step->node_count; node++)
        if (survey_find_endpoint(node_survey(decision, node), address) != NONE)
            return node;
    return NONE;
}

/* Why the job's MASTER_ADDR cannot work from a node, or NULL. An address of no node here may be an outside server's. */
static const char *master_fault(struct decision *decision, size_t node, struct rendezvous *rendezvous)
{
    const struct survey *survey = node_survey(decision, node), *first = node_survey(decision, 0);
    const size_t endpoint = survey_find_endpoint(first, &survey->master_name);
    const struct address_text host = address_host(&survey->master_name);

    if (survey->master_name.family == AF_UNSPEC || streq(survey->host_id, first->host_id))
        return NULL;
    if (address_is_loopback(&survey->master_name))
        return arena_format(decision->arena, "on %s it means %s, the node itself", survey->name, host.text);
    if (endpoint == NONE || is_untested(&decision->map->spots[0][endpoint]))
        return NULL;
    rendezvous->endpoint = endpoint;
    return endpoint_passed(decision, 0, endpoint, PATH_ROUTED) ? NULL
                                                               : describe_failure(decision, 0, endpoint, PATH_ROUTED);
}

static void check_master_addr(struct decision *decision, const struct setting *setting, struct rendezvous *rendezvous)
{
    const size_t last = decision->step->node_count - 1;
    const size_t holder = holder_of(decision, &node_survey(decision, last)->master_name);
    const char *fault = NULL;

    rendezvous->host = setting->value;
    rendezvous->endpoint = NONE;
    for (size_t node = 1; node <= last && !fault; node++)
        fault = master_fault(decision, node, rendezvous);
    /* torchrun can put its server on any node, but only with one task a node. */
    if (!fault && holder != NONE && holder != 0 && decision->step->nodes[0].tasks > 1)
        fault = arena_format(decision->arena, "it is %s, and rank 0 runs on %s", node_survey(decision, holder)->name,
                             node_survey(decision, 0)->name);
    if (!fault)
        return;

    struct finding *finding = add_finding(decision, FINDING_MASTER_UNREACHABLE);
    blame(decision, finding, 0);
    finding->headline = arena_format(decision->arena, "%s does not lead to %s", describe_setting(decision, setting),
                                     blamed(decision, finding));
    finding_detail(decision->arena, finding, "%s", fault);
    finding->advice = "unset MASTER_ADDR, and comm-tune sets a proven address";
    finding->provisional = rendezvous->endpoint != NONE;
}

static void check_master_port(struct decision *decision, struct rendezvous *rendezvous)
{
    enum { BLOCKED_PORT_PATIENCE_MS = 300 };
    const struct survey *first = node_survey(decision, 0);
    const struct setting *setting = survey_setting(first, "MASTER_PORT");
    const size_t endpoint = rendezvous->endpoint;
    const bool blocked = endpoint != NONE && endpoint_passed(decision, 0, endpoint, PATH_ROUTED) &&
                         !endpoint_passed(decision, 0, endpoint, PATH_MASTER);

    rendezvous->port = first->master_port;
    if (!setting && (blocked || first->master_port == 0)) {
        /* A firewall leaves only the probes' own port proven. */
        rendezvous->port = first->probe_port;
        be_patient(decision, BLOCKED_PORT_PATIENCE_MS);
    }
    if (!setting || (!blocked && !first->master_port_taken))
        return;

    struct finding *finding = add_finding(decision, blocked ? FINDING_MASTER_UNREACHABLE : FINDING_MASTER_PORT_TAKEN);
    blame(decision, finding, 0);
    finding->headline = arena_format(decision->arena, "%s %s on %s", describe_setting(decision, setting),
                                     blocked ? "cannot be reached" : "is taken or cannot be used", first->name);
    if (blocked)
        finding_detail(decision->arena, finding, "%s", describe_failure(decision, 0, endpoint, PATH_MASTER));
    finding->advice = "unset MASTER_PORT, and comm-tune picks a free port";
    finding->provisional = blocked;
}

static void check_fixed_rank(struct decision *decision)
{
    const struct setting *rank = survey_setting(node_survey(decision, 0), "RANK");

    if (!rank || (decision->step->node_count == 1 && decision->step->nodes[0].tasks == 1))
        return;
    struct finding *finding = add_finding(decision, FINDING_FIXED_RANK);
    finding->headline =
        arena_format(decision->arena, "%s gives every task the same rank", describe_setting(decision, rank));
    finding->advice = "unset RANK, and comm-tune sets it for each task";
}

static bool check_names(struct decision *decision)
{
    struct finding *finding = NULL;

    for (size_t node = 0; node < decision->step->node_count; node++) {
        const struct evidence *evidence = &decision->step->nodes[node].evidence;

        for (const struct bad_name *bad = evidence->bad_names; bad < evidence->bad_names + evidence->bad_name_count;
             bad++) {
            if (bad->node >= decision->step->node_count)
                continue;
            if (!finding)
                finding = add_finding(decision, FINDING_HOST_NAME);
            blame(decision, finding, bad->node);
            finding_detail(decision->arena, finding, "on %s, the name %s resolves to %s",
                           node_survey(decision, node)->name, bad->name,
                           bad->resolved.family ? address_host(&bad->resolved).text : "nothing");
        }
    }
    if (finding)
        finding->headline =
            arena_format(decision->arena, "the name of %s leads to no proven address", blamed(decision, finding));
    return finding != NULL;
}

static const char *bracketed(struct decision *decision, const char *host)
{
    struct address address;

    return address_parse(host, &address) && address.family == AF_INET6 ? arena_format(decision->arena, "[%s]", host)
                                                                       : host;
}

static void offer_to_torchrun(struct decision *decision, size_t node, const struct rendezvous *rendezvous,
                              const char *port)
{
    static const char *const reason = "for torchrun, with one task a node";

    offer_variable(decision, node, "PET_NNODES", number(decision, decision->step->node_count), reason);
    offer_variable(decision, node, "PET_NODE_RANK", number(decision, node), reason);
    offer_variable(decision, node, "PET_MASTER_ADDR", bracketed(decision, rendezvous->host), reason);
    offer_variable(decision, node, "PET_MASTER_PORT", port, reason);
    if (decision->step->nodes[node].layout.gpus > 0)
        offer_variable(decision, node, "PET_NPROC_PER_NODE", number(decision, decision->step->nodes[node].layout.gpus),
                       "one for each GPU");
    if (node == 0 && rendezvous->endpoint != NONE &&
        !address_equal(&node_survey(decision, 0)->endpoints[rendezvous->endpoint].address,
                       &node_survey(decision, 0)->own_name))
        offer_variable(decision, node, "PET_RDZV_CONF", "is_host=1", "torchrun would not know MASTER_ADDR as its own");
}

void plan_torch(struct decision *decision, const struct class *chosen)
{
    const struct step *step = decision->step;
    const struct survey *first = node_survey(decision, 0);
    const struct network *network = chosen->count > 0 ? meeting_network(decision, chosen) : NULL;
    struct rendezvous rendezvous = {.endpoint = NONE, .host = decision->map->one_host ? "127.0.0.1" : first->hostname};
    bool one_task_a_node = true;

    if (network) {
        rendezvous.endpoint = network->endpoints[0];
        rendezvous.host =
            arena_copy(decision->arena, address_host(&first->endpoints[rendezvous.endpoint].address).text);
    }
    if (network && survey_setting(first, "MASTER_ADDR"))
        check_master_addr(decision, survey_setting(first, "MASTER_ADDR"), &rendezvous);
    check_master_port(decision, &rendezvous);
    check_fixed_rank(decision);

    const bool names_fail = network && check_names(decision);
    const char *given_port = survey_value(first, "MASTER_PORT");
    const char *port = given_port ? given_port : number(decision, rendezvous.port);
    for (size_t node = 0; node < step->node_count; node++)
        one_task_a_node &= step->nodes[node].tasks == 1;
    for (size_t node = 0; node < step->node_count; node++) {
        offer_variable(decision, node, "MASTER_ADDR", rendezvous.host, "a proven address of the first node");
        offer_variable(decision, node, "MASTER_PORT", port, "free on the first node");
        if (one_task_a_node)
            offer_to_torchrun(decision, node, &rendezvous, port);
        if (!names_fail)
            continue;
        const struct address *own = &node_survey(decision, node)->endpoints[network->endpoints[node]].address;
        offer_variable(decision, node, "PET_LOCAL_ADDR", arena_copy(decision->arena, address_host(own).text),
                       "a host name fails");
        offer_variable(decision, node, "JAX_COORDINATOR_ADDRESS",
                       arena_format(decision->arena, "%s:%s", bracketed(decision, rendezvous.host), port),
                       "a host name fails");
    }
    decision->plan.torch = true;
}

/* What HCCL needs beyond an interface: that interface's address, and a block of ports that is free on every node. */
#include "core/decide/steering.h"

#include "core/base/string.h"

static void check_address(struct decision *decision, size_t node, const struct setting *setting,
                          struct finding **finding)
{
    const struct survey *survey = node_survey(decision, node);
    struct address address;
    const size_t endpoint = address_parse(setting->value, &address) ? survey_find_endpoint(survey, &address) : NONE;

    if (endpoint != NONE && endpoint_passed(decision, node, endpoint, PATH_ROUTED))
        return;
    finding_detail(decision->arena, note_node(decision, finding, FINDING_SETTING_UNREACHABLE, node), "%s",
                   endpoint == NONE ? arena_format(decision->arena, "%s does not have that address", survey->name)
                                    : describe_failure(decision, node, endpoint, PATH_ROUTED));
    (*finding)->headline = describe_setting(decision, setting);
    (*finding)->provisional |= endpoint != NONE;
}

static void set_addresses(struct decision *decision)
{
    const struct steering steering = view_library(decision, &library_hccl);
    const bool needed = !decision->step->options.unasked || own_choice_is_worse(&steering);
    struct finding *finding = NULL;

    for (size_t node = 0; node < decision->step->node_count; node++) {
        const struct survey *survey = node_survey(decision, node);
        const struct setting *given = survey->hccl.active ? survey_setting(survey, "HCCL_IF_IP") : NULL;

        if (given)
            check_address(decision, node, given, &finding);
        /* The address would outrank the job's own choice of interface. */
        if (!needed || steering.nodes[node].role != ROLE_UNSET || steering.class.count == 0)
            continue;
        const struct address *address = &survey->endpoints[steering.class.networks[0]->endpoints[node]].address;
        set_variable(decision, node, "HCCL_IF_IP", arena_copy(decision->arena, address_host(address).text),
                     "its address on that network");
        offer_variable(decision, node, "HCCL_SOCKET_FAMILY", address->family == AF_INET ? "AF_INET" : "AF_INET6",
                       "that address's family");
    }
    if (finding) {
        finding->headline =
            arena_format(decision->arena, "%s does not work on %s", finding->headline, blamed(decision, finding));
        finding->advice = "unset HCCL_IF_IP, and comm-tune sets each node's own address";
    }
}

static void set_ports(struct decision *decision)
{
    const struct step *step = decision->step;
    struct finding *finding = NULL;
    uint32_t taken = 0;

    for (size_t node = 0; node < step->node_count; node++) {
        const struct survey *survey = node_survey(decision, node);

        taken |= survey->hccl.taken_blocks;
        if (survey->hccl.taken_port == 0)
            continue;
        finding_detail(decision->arena, note_node(decision, &finding, FINDING_HCCL_PORT_TAKEN, node),
                       "port %u is taken on %s", survey->hccl.taken_port, survey->name);
        if (survey_setting(survey, "HCCL_IF_BASE_PORT"))
            finding->headline = describe_setting(decision, survey_setting(survey, "HCCL_IF_BASE_PORT"));
    }
    if (finding) {
        finding->headline = arena_format(decision->arena, "%s starts a block of ports that is not free on %s",
                                         finding->headline, blamed(decision, finding));
        finding->advice = "unset HCCL_IF_BASE_PORT, and comm-tune picks a free block";
    }
    /* Steps that start together begin their search at different blocks. */
    for (uint32_t i = 0; i < HCCL_BLOCKS && (!step->options.unasked || step->options.hccl); i++) {
        const uint32_t block = (step->job_id * 7 + step->step_id + i) % HCCL_BLOCKS;

        if (taken >> block & 1)
            continue;
        for (size_t node = 0; node < step->node_count; node++)
            if (node_survey(decision, node)->hccl.active)
                offer_variable(decision, node, "HCCL_IF_BASE_PORT",
                               arena_format(decision->arena, "%u", HCCL_FIRST_PORT + block * HCCL_BLOCK_SIZE),
                               "free on every node");
        return;
    }
}

void plan_hccl(struct decision *decision, const struct class *chosen)
{
    if (chosen->count > 0)
        set_addresses(decision);
    set_ports(decision);
}

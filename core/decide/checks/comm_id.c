/* With NCCL_COMM_ID, NCCL's ranks meet at that address whatever NCCL_SOCKET_IFNAME says. A host name is not tested. */
#include "core/decide/checks/checks.h"

#include "core/base/string.h"

#include <string.h>

static bool parse_comm_id(struct arena *arena, const char *value, struct address *address)
{
    char *host = arena_copy(arena, value);

    cut_last(&host, ':');
    if (host && *host == '[') {
        host++;
        host = strsep(&host, "]");
    }
    return host && address_parse(host, address);
}

void check_comm_id(struct decision *decision)
{
    const struct setting *setting = survey_setting(node_survey(decision, 0), "NCCL_COMM_ID");
    struct address address;

    if (decision->map->one_host || !setting || !parse_comm_id(decision->arena, setting->value, &address))
        return;
    for (size_t node = 0; node < decision->step->node_count; node++) {
        const size_t endpoint = survey_find_endpoint(node_survey(decision, node), &address);

        /* Loopback may serve tasks that are each a job of their own. */
        if (endpoint == NONE || decision->map->spots[node][endpoint].standing != STANDING_PROBED ||
            endpoint_passed(decision, node, endpoint, PATH_ROUTED))
            continue;

        struct finding *finding = add_finding(decision, FINDING_SETTING_UNREACHABLE);
        blame(decision, finding, node);
        finding->headline = arena_format(decision->arena, "%s cannot be reached", describe_setting(decision, setting));
        finding_detail(decision->arena, finding, "%s", describe_failure(decision, node, endpoint, PATH_ROUTED));
        finding->advice = "give NCCL_COMM_ID an address on a network that works";
        finding->provisional = true;
        return;
    }
}

/* With NCCL_COMM_ID, NCCL's ranks connect to that address whatever NCCL_SOCKET_IFNAME says. A host name is not tested.
 */
#include "core/plan/checks/checks.h"

#include "core/libraries/library.h"
#include "core/util/string.h"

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

void check_comm_id(struct planner *planner)
{
    const struct setting *setting = inventory_setting(node_inventory(planner, 0), "NCCL_COMM_ID");
    struct address address;

    if (planner->targets->one_host || !setting || !parse_comm_id(planner->arena, setting->value, &address))
        return;
    for (size_t node = 0; node < planner->step->node_count; node++) {
        const size_t endpoint = inventory_find_endpoint(node_inventory(planner, node), &address);

        /* Loopback may serve tasks that are each a job of their own. */
        if (endpoint == NONE || planner->targets->endpoints[node][endpoint].status != ENDPOINT_PROBED ||
            endpoint_passed(planner, node, endpoint, PATH_ROUTED))
            continue;

        struct finding *finding =
            add_finding(planner, FINDING_SETTING_UNREACHABLE, FACT(COMM_ID_UNREACHABLE, .setting = setting));
        blame(planner, finding, node);
        add_detail(planner, finding, endpoint_failure(planner, node, endpoint, PATH_ROUTED));
        finding->provisional = true;
        limit_by_use(planner, finding,
                     SMALLER(step_use(planner, library_nccl.use),
                             step_may_set(planner, setting->name) ? USE_POSSIBLE : USE_CERTAIN));
        return;
    }
}

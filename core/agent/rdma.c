/* Opens the node's RDMA devices, if it has any, and prepares the link tests. */
#include "core/agent/agent.h"

#include "core/inventory/inventory.h"
#include "core/libraries/nccl_net.h"
#include "core/util/clock.h"
#include "core/util/string.h"

#include <stdlib.h>
#include <string.h>

struct rdma_worker {
    struct loop_worker worker;
    struct arena arena;
    struct rdma_inventory inventory;
    bool multi_node;
    const void *devices[TRANSPORTS];
};

static struct rdma_worker rdma; /* its devices stay open until the process ends */

/* libfabric reads its settings, and Slingshot its access rights, from the environment. */
void agent_prepare_libfabric(struct agent *agent)
{
    /* A probe has one peer. The default sizes a completion queue for 1,024, which is more than some devices allow. */
    setenv("FI_UNIVERSE_SIZE", "2", 1);
    for (char *const *entry = agent->job.entries(agent->job.context); *entry; entry++)
        if ((starts_with(*entry, "FI_") && !starts_with(*entry, "FI_LOG_")) || starts_with(*entry, "SLINGSHOT_"))
            putenv(must_have(strdup(*entry)));
}

/* Loading libfabric takes long, so a job that only names one of its TCP providers is left to the TCP probes. */
static bool job_asks_for_libfabric(const struct inventory *inventory)
{
    const char *providers = inventory_value(inventory, "FI_PROVIDER");

    return inventory->has_slingshot || nccl_net(inventory) == NCCL_NET_LIBFABRIC_PLUGIN ||
           (providers && *providers != '^' && list_has(providers, ",;", "verbs"));
}

static void read_and_open(void *context)
{
    struct rdma_worker *own = context;
    struct rdma_inventory *inventory = &own->inventory;
    bool any_active = false;

    if (!own->multi_node) {
        inventory_list_rdma_ports(&own->arena, inventory, "");
        return;
    }
    inventory_read_rdma(&own->arena, inventory, "");
    for (size_t i = 0; i < inventory->port_count; i++) {
        any_active |= port_is_active(&inventory->ports[i]);
        inventory->libfabric.is_used |= port_needs_libfabric(&inventory->ports[i]);
    }
    if (any_active)
        own->devices[TRANSPORT_VERBS] = transport_discover(TRANSPORT_VERBS, &own->arena, inventory);
    if (inventory->libfabric.is_used)
        own->devices[TRANSPORT_LIBFABRIC] = transport_discover(TRANSPORT_LIBFABRIC, &own->arena, inventory);
}

void agent_read_rdma(struct agent *agent)
{
    rdma.multi_node = agent->request.share.tasks < agent->request.world_size || session_has_flag(&agent->job, "job");
    rdma.inventory.libfabric.is_used = rdma.multi_node && job_asks_for_libfabric(&agent->inventory);
    if (!rdma.inventory.libfabric.is_used && list_folder(&agent->arena, "/sys/class/infiniband").count == 0)
        return;
    loop_worker_start(&rdma.worker, &agent->loop, read_and_open, NULL, &rdma);
    if (loop_worker_wait(&rdma.worker, now_ms() + agent->deadlines.reply / 2))
        agent->inventory.rdma = rdma.inventory;
    else
        agent->inventory.rdma.untested = "a driver did not answer in time";
}

void agent_prepare_link_tests(struct agent *agent)
{
    enum { PINGS_PER_TIMEOUT = 8, MIN_PING_MS = 100, THREE_ARP_ATTEMPTS_MS = 3500 };
    const struct inventory *inventory = &agent->inventory;
    const uint32_t probe_ms = agent->deadlines.probe;
    struct link_tester *tester = ARENA_NEW(agent->prober->arena, struct link_tester, 1);

    *tester = (struct link_tester){agent->prober->arena, &agent->loop, &agent->secret};
    if (rdma.worker.done)
        memcpy(tester->devices, rdma.devices, sizeof rdma.devices);
    tester->settings = (struct transport_settings){
        .traffic_class = (uint8_t)nccl_number(inventory, "NCCL_IB_TC", UINT8_MAX, 0),
        .service_level = (uint8_t)nccl_number(inventory, "NCCL_IB_SL", 15, 0),
        .routable_gid = (uint8_t)nccl_number(inventory, "NCCL_IB_ROUTABLE_FLID_GID_INDEX", UINT8_MAX, 1),
        .pkey_index = (uint16_t)nccl_number(inventory, "NCCL_IB_PKEY", UINT16_MAX, 0),
        /* A user who raises the timeout has slower machines. */
        .retransmit_shift = (uint8_t)(31 - __builtin_clz(LARGER(probe_ms / DEFAULT_TIMEOUT_MS, 1))),
        .ping_ms = LARGER(SMALLER(probe_ms, agent->deadlines.reply) / PINGS_PER_TIMEOUT, MIN_PING_MS),
        .resolve_ms = LARGER(probe_ms / 2, THREE_ARP_ATTEMPTS_MS),
        .setup_timeout_ms = agent->deadlines.reply,
    };
    agent->prober->tester = agent->responder.tester = tester;
}

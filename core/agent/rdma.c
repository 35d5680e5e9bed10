/* Opens the node's RDMA devices, if it has any, and prepares the link tests. */
#include "core/agent/agent.h"

#include "core/inventory/inventory.h"
#include "core/util/clock.h"
#include "core/util/string.h"

#include <string.h>

struct rdma_worker {
    struct loop_worker worker;
    struct arena arena;
    struct rdma_inventory inventory;
    bool multi_node;
    const void *devices[TRANSPORTS];
};

static struct rdma_worker rdma; /* its devices stay open until the process ends */

static void read_and_open(void *context)
{
    struct rdma_worker *own = context;
    bool any_active = false;

    inventory_read_rdma(&own->arena, &own->inventory, "");
    for (size_t i = 0; i < own->inventory.port_count; i++)
        any_active |= port_is_active(&own->inventory.ports[i]);
    if (own->multi_node && any_active)
        transports_discover(&own->arena, &own->inventory, own->devices);
}

void agent_read_rdma(struct agent *agent)
{
    if (list_folder(&agent->arena, "/sys/class/infiniband").count == 0)
        return;
    rdma.multi_node = agent->request.share.tasks < agent->request.world_size;
    loop_worker_start(&rdma.worker, &agent->loop, read_and_open, NULL, &rdma);
    if (loop_worker_wait(&rdma.worker, now_ms() + agent->deadlines.reply / 2))
        agent->inventory.rdma = rdma.inventory;
    else
        agent->inventory.rdma.untested = "a driver did not answer in time";
}

static uint64_t setting_number(const struct inventory *inventory, const char *name, uint64_t limit)
{
    uint64_t number = 0;

    return parse_number(inventory_value(inventory, name), limit, &number) ? number : 0;
}

void agent_prepare_link_tests(struct agent *agent)
{
    enum { PINGS_PER_TIMEOUT = 8, MIN_PING_TIMEOUT_MS = 100 };
    const struct inventory *inventory = &agent->inventory;
    const uint32_t probe_ms = agent->deadlines.probe;
    struct link_tester *tester = ARENA_NEW(&agent->arena, struct link_tester, 1);

    *tester =
        (struct link_tester){&agent->arena, &agent->loop, &agent->secret, .setup_timeout_ms = agent->deadlines.reply};
    if (rdma.worker.done)
        memcpy(tester->devices, rdma.devices, sizeof rdma.devices);
    tester->settings = (struct transport_settings){
        .traffic_class = (uint8_t)setting_number(inventory, "NCCL_IB_TC", UINT8_MAX),
        .service_level = (uint8_t)setting_number(inventory, "NCCL_IB_SL", 15),
        .pkey_index = (uint16_t)setting_number(inventory, "NCCL_IB_PKEY", UINT16_MAX),
        /* A user who raises the timeout has slower machines. */
        .retransmit_shift = (uint8_t)(31 - __builtin_clz(LARGER(probe_ms / DEFAULT_TIMEOUT_MS, 1))),
        .ping_timeout_ms = LARGER(probe_ms / PINGS_PER_TIMEOUT, MIN_PING_TIMEOUT_MS),
    };
    agent->prober->tester = agent->responder.tester = tester;
}

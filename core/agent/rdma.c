/* The agent's part in RDMA. A node without RDMA devices does none of this. */
#include "core/agent/agent.h"

#include "core/inventory/folder.h"
#include "core/util/clock.h"
#include "core/util/string.h"

struct rdma_worker {
    struct loop_worker worker;
    struct arena arena;
    struct rdma_inventory inventory;
    bool opens;
    struct verbs_port *ports;
};

static void work(void *context)
{
    struct rdma_worker *task = context;

    inventory_read_rdma(&task->arena, &task->inventory, "");
    for (size_t i = 0; task->opens && !task->ports && i < task->inventory.port_count; i++)
        if (port_is_active(&task->inventory.ports[i]))
            task->ports = verbs_open(&task->arena, &task->inventory);
}

void agent_read_rdma(struct agent *agent)
{
    static struct rdma_worker task; /* its devices stay open until the process ends */

    if (list_folder(&agent->arena, "/sys/class/infiniband").count == 0)
        return;
    task.opens = agent->request.share.tasks < agent->request.world_size;
    loop_worker_start(&task.worker, &agent->loop, work, NULL, &task);
    if (!loop_worker_wait(&task.worker, now_ms() + agent->deadlines.reply / 2)) {
        agent->inventory.rdma.untested = "a driver did not answer in time";
        return;
    }
    agent->inventory.rdma = task.inventory;
    agent->verbs_ports = task.ports;
}

static uint64_t setting_number(const struct inventory *inventory, const char *name, uint64_t limit)
{
    uint64_t number = 0;

    return parse_number(inventory_value(inventory, name), limit, &number) ? number : 0;
}

void agent_prepare_rails(struct agent *agent, struct rail_prober *rails)
{
    enum { TRIALS_A_DEADLINE = 8, SHORTEST_RDMA_PROBE_MS = 100 };
    const struct inventory *inventory = &agent->inventory;
    const uint32_t probe_ms = agent->deadlines.probe;

    *rails = (struct rail_prober){&agent->arena, &agent->loop, &agent->secret, agent->prober->self};
    rails->node = (struct rdma_node){
        .ports = agent->verbs_ports,
        .port_count = agent->verbs_ports ? inventory->rdma.port_count : 0,
        .class = {(uint8_t)setting_number(inventory, "NCCL_IB_TC", UINT8_MAX),
                  (uint8_t)setting_number(inventory, "NCCL_IB_SL", 15),
                  (uint16_t)setting_number(inventory, "NCCL_IB_PKEY", UINT16_MAX),
                  (uint8_t)(31 - __builtin_clz(LARGER(probe_ms / DEFAULT_TIMEOUT_MS, 1)))},
        .rdma_probe_ms = LARGER(probe_ms / TRIALS_A_DEADLINE, SHORTEST_RDMA_PROBE_MS),
        .deadline_ms = agent->deadlines.reply,
    };
}

/* Reads the topology while the probes run, and puts it into the node's plan. */
#include "core/exchange/agent.h"

#include "core/base/clock.h"
#include "core/base/string.h"

static void work(void *context)
{
    struct agent *agent = context;
    struct layout_chore *task = &agent->layout;

    task->machine = ARENA_NEW(&task->arena, struct machine, 1);
    task->result = survey_layout(&task->arena, &agent->job, &agent->survey, &agent->request.share, task->machine);
}

void agent_start_layout(struct agent *agent)
{
    agent->layout.deadline = now_ms() + agent->deadlines.reply * 2 / 3;
    chore_start(&agent->layout.chore, &agent->loop, work, agent);
}

void agent_report_layout(struct agent *agent)
{
    static const struct layout too_slow = {.trouble = "reading the topology took too long"};
    struct layout_chore *task = &agent->layout;

    if (task->deadline == 0 || (chore_is_running(&task->chore) && now_ms() < task->deadline))
        return;
    task->deadline = 0;
    task->usable = task->chore.done && !task->result.trouble;
    channel_send(agent->channel, "layout", record_to_json(layout_fields, task->chore.done ? &task->result : &too_slow));
}

/* Tasks are paired only with interfaces that were proven. Those on no PCI bus are equally near to all. */
static void keep_proven_nics(struct topology *topology, const char *interfaces)
{
    struct device virtual = {.kind = DEVICE_ETHERNET, .cpus = topology_cpus(topology)};
    bool any = false;

    for (struct device *nic = topology->nics; nic < topology->nics + topology->nic_count; nic++) {
        nic->down |= nic->kind == DEVICE_ETHERNET && !list_has(interfaces, ",", nic->name);
        any |= !nic->down;
    }
    while (!any && topology->nic_count < MAX_NICS && list_next(&interfaces, ",", virtual.name, sizeof virtual.name))
        topology->nics[topology->nic_count++] = virtual;
}

void agent_store_layout(struct agent *agent, const struct proposal *proposal)
{
    struct node_plan *answer = agent->answer;

    if (!agent->layout.usable)
        return;
    answer->placing = proposal->placing;
    answer->topology = agent->layout.machine->topology;
    answer->step_gpus = agent->layout.machine->gpus;
    if (proposal->node.interfaces)
        keep_proven_nics(&answer->topology, proposal->node.interfaces);
}

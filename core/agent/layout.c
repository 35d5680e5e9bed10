/* Reads the topology while the probes run, and puts it into the node's plan. */
#include "core/agent/agent.h"

#include "core/base/clock.h"
#include "core/base/string.h"
#include "core/place/place.h"

#include <stdlib.h>
#include <string.h>

struct place_request agent_place_request(const struct agent *agent)
{
    const struct machine *machine = agent->layout.machine;

    return (struct place_request){&machine->topology, machine->cpus, &machine->gpus, agent->request.share.tasks,
                                  environment_number(&agent->job, "SLURM_CPUS_PER_TASK", MAX_CPUS, 0)};
}

static uint32_t count_remote_tasks(const struct agent *agent)
{
    const struct place_request request = agent_place_request(agent);
    struct seat *seats = place(&request);
    uint32_t count = 0;

    for (size_t task = 0; seats && task < agent->request.share.tasks; task++)
        count += seats[task].distance == DISTANCE_REMOTE;
    free(seats);
    return count;
}

static void work(void *context)
{
    struct agent *agent = context;
    struct layout_chore *task = &agent->layout;

    const struct program program = {agent->request.program, agent->request.script};

    /* A job that did not ask is never placed without GPUs, and need not wait for hwloc. */
    if (!ticket_has_flag(&agent->job, "unasked") || job_may_have_gpus(&agent->job))
        task->machine = ARENA_NEW(&task->arena, struct machine, 1);
    task->result =
        survey_layout(&task->arena, &agent->job, &agent->survey, &agent->request.share, &program, task->machine);
    if (task->machine && task->result.gpus > 0)
        task->result.remote_tasks = count_remote_tasks(agent);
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
    task->usable = task->chore.done && task->machine && !task->result.trouble;
    channel_send(agent->channel, "layout", record_to_json(layout_fields, task->chore.done ? &task->result : &too_slow));
}

static bool has_nic(const struct topology *topology, const char *name)
{
    for (size_t i = 0; i < topology->nic_count; i++)
        if (streq(topology->nics[i].name, name))
            return true;
    return false;
}

/* A device on no PCI bus, such as a bond or Soft-RoCE, is equally near to all. */
static void add_missing_nics(struct topology *topology, const char *list, enum device_kind kind)
{
    struct device nic = {.kind = kind, .cpus = topology_cpus(topology)};

    while (topology->nic_count < MAX_NICS && list_next(&list, ",", nic.name, sizeof nic.name)) {
        nic.name[strcspn(nic.name, ":")] = '\0';
        if (!has_nic(topology, nic.name))
            topology->nics[topology->nic_count++] = nic;
    }
}

/* Tasks are paired only with what was proven. A fabric that was not tested stays as it is. */
static void keep_proven_nics(struct topology *topology, const struct node_variables *proven)
{
    bool any = false;

    for (struct device *nic = topology->nics; nic < topology->nics + topology->nic_count; nic++) {
        if (nic->kind == DEVICE_ETHERNET)
            nic->down = !list_has(proven->interfaces, ",", nic->name);
        else if (proven->ports)
            nic->down = !list_has(proven->ports, ",:", nic->name);
        any |= !nic->down && (nic->kind != DEVICE_ETHERNET || is_empty(proven->ports));
    }
    if (!any && is_empty(proven->ports))
        add_missing_nics(topology, proven->interfaces, DEVICE_ETHERNET);
    else if (!any)
        add_missing_nics(topology, proven->ports, DEVICE_ROCE);
}

void agent_store_layout(struct agent *agent, const struct proposal *proposal)
{
    struct node_plan *answer = agent->answer;

    if (!agent->layout.usable)
        return;
    answer->placing = proposal->placing;
    answer->topology = agent->layout.machine->topology;
    answer->devices_constrained = agent->layout.result.devices_constrained;
    answer->step_gpus = agent->layout.machine->gpus;
    if (proposal->node.interfaces)
        keep_proven_nics(&answer->topology, &proposal->node);
}

/* Reads the topology while the probes run, and puts it into the node's plan. */
#include "core/agent/agent.h"

#include "core/bind/place.h"
#include "core/rpc/inventory_record.h"
#include "core/util/clock.h"
#include "core/util/string.h"

#include <stdlib.h>
#include <string.h>

struct place_request agent_place_request(const struct agent *agent)
{
    const struct machine *machine = agent->resources.machine;

    return (struct place_request){&machine->topology, machine->cpus, &machine->gpus, agent->request.share.tasks,
                                  environment_number(&agent->job, "SLURM_CPUS_PER_TASK", MAX_CPUS, 0)};
}

static uint32_t count_remote_tasks(const struct agent *agent)
{
    const struct place_request request = agent_place_request(agent);
    struct task_binding *bindings = place(&request);
    uint32_t count = 0;

    for (size_t task = 0; bindings && task < agent->request.share.tasks; task++)
        count += bindings[task].distance == DISTANCE_REMOTE;
    free(bindings);
    return count;
}

struct strings agent_command(const struct agent *agent, struct arena *arena)
{
    struct strings command = {0};

    for (const char *at = agent->request.command; command.count < agent->request.argument_count; at += strlen(at) + 1)
        strings_add(arena, &command, at);
    return command;
}

static void work(void *context)
{
    static struct machine machine;
    struct agent *agent = context;
    struct resources_worker *task = &agent->resources;
    const struct program program = agent_inspect_program(agent, &task->arena);

    /* Where only the site enabled comm-tune, a job without GPUs is never bound, and need not wait for hwloc. */
    if (!session_has_flag(&agent->job, "site") || job_may_have_gpus(&agent->job))
        task->machine = &machine;
    agent_use_program_files(agent);
    task->result = inventory_read_resources(&task->arena, &agent->job, &agent->inventory, &agent->request.share,
                                            &program, task->machine);
    set_thread_task_root(NULL);
    if (task->machine && task->result.gpus > 0 && !task->machine->gpus.unlocated)
        task->result.remote_tasks = count_remote_tasks(agent);
}

void agent_start_resources(struct agent *agent)
{
    agent->resources.deadline = now_ms() + agent->deadlines.reply * 2 / 3;
    loop_worker_run(&agent->resources.worker, &agent->loop, work, agent);
}

void agent_report_resources(struct agent *agent)
{
    static const struct resources too_slow = {
        .failure = "a driver, or the file system with the job's program, did not answer in time"};
    struct resources_worker *task = &agent->resources;

    if (task->deadline == 0 || (loop_worker_is_running(&task->worker) && now_ms() < task->deadline))
        return;
    task->deadline = 0;
    task->usable = task->worker.done && task->machine && !task->result.failure;
    const struct resources *result = task->worker.done ? &task->result : &too_slow;
    TRACE("topology: %u CPU(s), %u GPU(s); %s", result->cpus, result->gpus, result->failure ? result->failure : "ok");
    json_t *message = record_to_json(resources_fields, result);

    if (task->usable && agent->request.first_rank == 0 && session_has_flag(&agent->job, "capture"))
        json_object_set_new(message, "snapshot", snapshot_to_json(NULL, task->machine));
    channel_send(agent->client.channel, "resources", message);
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

/* Tasks get only NICs that passed their probes. The ports of an untested fabric are all kept. */
static void keep_passed_nics(struct topology *topology, const struct node_variables *passed)
{
    bool any = false;

    for (struct device *nic = topology->nics; nic < topology->nics + topology->nic_count; nic++) {
        if (nic->kind == DEVICE_ETHERNET)
            nic->down = !list_has(passed->interfaces, ",", nic->name);
        else if (passed->ports)
            nic->down = !list_has(passed->ports, ",:", nic->name);
        any |= !nic->down && (nic->kind != DEVICE_ETHERNET || is_empty(passed->ports));
    }
    if (!any && is_empty(passed->ports))
        add_missing_nics(topology, passed->interfaces, DEVICE_ETHERNET);
    else if (!any)
        add_missing_nics(topology, passed->ports, DEVICE_ROCE);
}

void agent_store_resources(struct agent *agent, const struct proposal *proposal)
{
    struct node_plan *answer = agent->answer;

    if (!agent->resources.usable)
        return;
    answer->binding_plan = proposal->binding_plan;
    topology_copy(&answer->topology, &agent->resources.machine->topology);
    answer->devices_constrained = agent->resources.result.devices_constrained;
    answer->step_gpus = agent->resources.machine->gpus;
    if (proposal->node.interfaces)
        keep_passed_nics(&answer->topology, &proposal->node);
}

/* comm-tune snapshot */
#include "launcher/commands.h"

#include "core/inventory/host.h"
#include "core/rpc/inventory_record.h"

bool read_local_node(struct arena *arena, struct inventory *inventory, struct machine *machine, struct error *error)
{
    const struct environment *job = &process_environment;
    struct bitset own;

    prepare_discovery(job);
    inventory_read_identity(arena, inventory);
    inventory->name = inventory->hostname;
    inventory_read_rdma(arena, &inventory->rdma, "");
    inventory_read_stack(arena, job, inventory);
    if (!inventory_read_interfaces(arena, inventory, error) || !inventory_read_settings(arena, inventory, job, error) ||
        !machine_from_node(job, inventory, machine, error) ||
        !machine_correct(machine, inventory_value(inventory, "NCCL_TOPO_FILE"), error))
        return false;
    /* hwloc's variables load another machine's topology, to which this process's CPUs do not apply. */
    if (!environment_get(job, "HWLOC_XMLFILE") && !environment_get(job, "HWLOC_SYNTHETIC") &&
        !environment_get(job, "HWLOC_FSROOT") && get_own_cpus(&own))
        machine->cpus = own;
    return true;
}

static int run_snapshot(char **operands)
{
    static struct arena arena;
    static struct machine machine;
    struct host host = {0};
    struct inventory inventory = {0};
    struct error error;

    (void)operands;
    if (!read_local_node(&arena, &inventory, &machine, &error))
        return exit_error(EXIT_FAILED, "%s", error.text);

    json_t *snapshot = snapshot_to_json(&inventory, &machine);
    inventory_read_limits("", &process_environment, &host);
    inventory_read_gpu_stack(&arena, "", &machine.topology, &host);
    json_object_set_new(snapshot, "host", record_to_json(host_fields, &host));
    return print_result(json_pretty(&arena, snapshot));
}

const struct subcommand snapshot_command = {
    .name = "snapshot",
    .usage = "snapshot",
    .summary = "Print this node's inventory as JSON, for a bug report or for plan --topology.",
    .options = (const struct command_option[]){{0}},
    .run = run_snapshot,
};

/* comm-tune snapshot */
#include "launcher/commands.h"

#include "core/inventory/host.h"
#include "core/rpc/inventory_record.h"
#include "core/util/message.h"
#include "core/util/string.h"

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
        !machine_from_node(job, inventory, machine, error))
        return false;
    /* hwloc's variables load another machine's topology, to which this process's CPUs do not apply. */
    if (!environment_get(job, "HWLOC_XMLFILE") && !environment_get(job, "HWLOC_SYNTHETIC") &&
        !environment_get(job, "HWLOC_FSROOT") && get_own_cpus(&own))
        machine->cpus = own;
    return true;
}

static int run_snapshot(char **operands)
{
    struct arena arena = {0};
    struct inventory inventory = {0};
    struct error error;
    int status = EXIT_FAILED;

    (void)operands;
    struct machine *machine = ARENA_NEW(&arena, struct machine, 1);
    if (read_local_node(&arena, &inventory, machine, &error)) {
        json_t *snapshot = snapshot_to_json(&inventory, machine);
        struct host host = {0};

        inventory_read_limits("", &process_environment, &host);
        inventory_read_gpu_stack(&arena, "", &machine->topology, &host);
        json_object_set_new(snapshot, "host", record_to_json(host_fields, &host));
        status = print_result(json_pretty(&arena, snapshot));
    } else {
        say("error", "%s", error.text);
    }
    arena_free(&arena);
    return status;
}

const struct subcommand snapshot_command = {
    .name = "snapshot",
    .usage = "snapshot",
    .summary = "Print this node's inventory as JSON, for a bug report or for plan --topology.",
    .run = run_snapshot,
};

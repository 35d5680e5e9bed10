#include "core/agent/agent.h"

#include "core/libraries/library.h"
#include "core/util/clock.h"

#include <errno.h>

#include <string.h>

struct lookup {
    struct loop_worker worker;
    const char *name;
    struct address address;
};

static void look_up(void *context)
{
    struct lookup *lookup = context;

    lookup->address = resolve_name(lookup->name);
}

static struct address resolve_with_timeout(struct agent *agent, const char *name)
{
    struct lookup *lookup = ARENA_NEW(&agent->arena, struct lookup, 1);

    lookup->name = name;
    const bool resolved = name && loop_worker_start(&lookup->worker, &agent->loop, look_up, NULL, lookup) &&
                          loop_worker_wait(&lookup->worker, now_ms() + agent->deadlines.reply / 10);
    return resolved ? lookup->address : (struct address){0};
}

static bool runs_on_open_mpi_alone(struct agent *agent)
{
    const struct inventory *inventory = &agent->inventory;
    const char *libraries = agent->linked_libraries;

    return linked_mpi(libraries) == MPI_OPEN_MPI && !strstr(libraries, "libnccl") &&
           !strstr(libraries, "libcommtune") && inventory->rdma.port_count == 0 && !inventory->has_slingshot &&
           library_open_mpi.uses_tcp(inventory);
}

/* A node with too many has none listed, and the step's other checks go on. */
static bool read_interfaces(struct agent *agent, struct error *error)
{
    struct inventory *inventory = &agent->inventory;

    if (inventory_read_interfaces(&agent->arena, inventory, error))
        return true;
    if (inventory->interface_count <= MAX_INTERFACES && inventory->endpoint_count <= MAX_ENDPOINTS)
        return false;
    inventory->exceeded_limit = arena_copy(&agent->arena, error->text);
    inventory->interface_count = inventory->endpoint_count = 0;
    return true;
}

bool agent_read_inventory(struct agent *agent, struct error *error)
{
    struct inventory *inventory = &agent->inventory;
    struct arena *arena = &agent->arena;

    agent_apply_command(agent);
    inventory->name = agent->request.node;
    inventory->missing_program = agent->request.program_is_missing ? agent->request.command : NULL;
    inventory_read_identity(arena, inventory);
    if (!read_interfaces(agent, error))
        return false;
    agent_find_container(agent);
    agent_read_files(agent);
    agent_add_origins(agent);
    agent_lock_exclusions(agent);
    inventory_read_profile(arena, inventory, environment_get(&agent->job, SESSION_ENV_PROFILE));
    agent_read_rdma(agent);
    /* A full list may lack some. */
    if (inventory->rdma.port_count == MAX_RDMA_PORTS)
        inventory->exceeded_limit = arena_format(arena, "it has more than %d RDMA ports", MAX_RDMA_PORTS - 1);
    if (inventory->has_ascend || session_has_flag(&agent->job, "hccl"))
        inventory_read_hccl(inventory);
    agent_start_resources(agent);

    agent_read_rendezvous(agent);
    if (agent->request.share.tasks == agent->request.world_size && !session_has_flag(&agent->job, "torch") &&
        inventory->rendezvous.server != SERVER_AT_ADDRESS)
        return true;
    /* Gloo's own choice is the interface that the host name resolves to. */
    inventory->own_name = resolve_with_timeout(agent, inventory->hostname);

    struct port_range ports = inventory_job_ports(inventory, false);
    if (ports.low == 0 && !port_range_parse(environment_get(&agent->job, SESSION_ENV_PROBE_PORTS), &ports))
        ports = inventory_job_ports(inventory, runs_on_open_mpi_alone(agent));
    agent->probe_fd = listen_in_range(ports);
    if (agent->probe_fd < 0)
        return FAIL(error, "it cannot listen on a port from %u to %u: bind failed: %s", ports.low, ports.high,
                    strerror(errno));
    inventory->probe_port = socket_port(agent->probe_fd);
    return true;
}

#include "core/agent/agent.h"

#include "core/libraries/library.h"
#include "core/util/clock.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/*
 * The program binds the port long after the agent has closed it. So it lies outside the ephemeral range, where
 * nothing takes it by chance, and follows from the step's number, so that steps that start together differ.
 */
static int listen_on_free_port(const struct agent_request *request)
{
    enum { LOWEST = 10000, HIGHEST = 59999, STEPS_PER_JOB = 101, PORTS_PER_STEP = 3, MAX_TRIES = 200 };
    char text[64];
    char *second = text;
    unsigned long first_ephemeral = 32768, last_ephemeral = 60999;

    if (read_value(text, sizeof text, "/proc/sys/net/ipv4/ip_local_port_range")) {
        first_ephemeral = strtoul(text, &second, 10);
        last_ephemeral = strtoul(second, NULL, 10);
    }
    const bool below = first_ephemeral > LOWEST + 1000, above = !below && last_ephemeral < UINT16_MAX - 500;
    const uint64_t low = above ? last_ephemeral + 1 : below || first_ephemeral < 2048 ? LOWEST : 1025;
    const uint64_t high = above ? UINT16_MAX : first_ephemeral > low ? SMALLER(first_ephemeral - 1, HIGHEST) : HIGHEST;
    const uint64_t start =
        ((uint64_t)request->job_id * STEPS_PER_JOB + request->step_id + request->port_offset) * PORTS_PER_STEP;
    int fd = -1;

    for (uint64_t i = 0; fd < 0 && i < MAX_TRIES; i++)
        fd = listen_on_port((uint16_t)(low + (start + i) % (high - low + 1)));
    return fd;
}

static void hold_master_port(struct agent *agent)
{
    struct inventory *inventory = &agent->inventory;
    const char *given = inventory_value(inventory, "MASTER_PORT");
    uint64_t port = 0;

    if (!given)
        agent->master_fd = listen_on_free_port(&agent->request);
    else if (parse_number(given, UINT16_MAX, &port) && port > 0)
        agent->master_fd = listen_on_port((uint16_t)port);
    if (agent->master_fd >= 0)
        inventory->master_port = socket_port(agent->master_fd);
    inventory->master_port_taken = given && agent->master_fd < 0;
}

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

    inventory->name = agent->request.node;
    inventory->missing_program = agent->request.program_is_missing ? agent->request.command : NULL;
    inventory_read_identity(arena, inventory);
    if (!read_interfaces(agent, error))
        return false;
    agent_read_files(agent);
    inventory_read_profile(arena, inventory, environment_get(&agent->job, SESSION_ENV_PROFILE));
    agent_read_rdma(agent);
    /* A full list may lack some. */
    if (inventory->rdma.port_count == MAX_RDMA_PORTS)
        inventory->exceeded_limit = arena_format(arena, "it has more than %d RDMA ports", MAX_RDMA_PORTS - 1);
    if (inventory->has_ascend || session_has_flag(&agent->job, "hccl"))
        inventory_read_hccl(inventory);
    agent_start_resources(agent);

    if (agent->request.share.tasks == agent->request.world_size && !session_has_flag(&agent->job, "torch"))
        return true;
    /* Gloo's own choice is the interface that the host name resolves to. */
    inventory->own_name = resolve_with_timeout(agent, inventory->hostname);
    if (session_has_flag(&agent->job, "torch")) {
        inventory->master_name = resolve_with_timeout(agent, inventory_value(inventory, "MASTER_ADDR"));
        if (agent->request.first_rank == 0)
            hold_master_port(agent);
    }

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

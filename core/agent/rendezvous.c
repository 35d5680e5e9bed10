/* Reads the job's rendezvous, resolves its names, and tests its port on the node that will open it. */
#include "core/agent/agent.h"

#include "core/inventory/shell/shell.h"
#include "core/util/clock.h"
#include "core/util/os/file.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

/* A file system or the name service can block, so each stage is a worker, with a copy of its own. */
struct stage {
    struct loop_worker worker;
    struct arena arena;
    const struct agent *agent;
    struct rendezvous rendezvous;
};

static struct strings node_list(struct arena *arena, const struct environment *job, const char *variable)
{
    const char *list = environment_get(job, variable);
    struct strings nodes = {0};
    struct error ignored;

    return list && hostlist_expand(arena, list, &nodes, &ignored) ? nodes : (struct strings){0};
}

static bool has_accelerator(void)
{
    static const char *const devices[] = {"/dev/nvidiactl", "/dev/kfd",    "/dev/accel0",        "/dev/accel",
                                          "/dev/neuron0",   "/dev/vfio/0", "/dev/dri/renderD128"};

    for (size_t i = 0; i < COUNT_OF(devices); i++)
        if (access(devices[i], F_OK) == 0)
            return true;
    return false;
}

static void read_command(void *context)
{
    struct stage *stage = context;
    const struct agent_request *request = &stage->agent->request;
    const struct environment *job = &stage->agent->job;
    const struct strings nodes = node_list(&stage->arena, job, "SLURM_STEP_NODELIST");
    struct task_context task = {
        .node = request->node,
        .first_node = nodes.count ? nodes.items[0] : NULL,
        .node_index = request->first_rank / LARGER(request->share.tasks, 1),
        .nodes = nodes.count ? (uint32_t)nodes.count : request->world_size / LARGER(request->share.tasks, 1),
        .rank = request->first_rank,
        .tasks = request->world_size,
        .job_id = request->job_id,
        .torch = session_has_flag(job, "torch"),
        .jax = session_has_flag(job, "jax"),
        .in_container = session_has_flag(job, "container"),
        .has_accelerator = has_accelerator(),
    };

    for (size_t i = 0; i < nodes.count; i++)
        if (streq(nodes.items[i], request->node))
            task.node_index = (uint32_t)i;
    stage->rendezvous = find_rendezvous(&stage->arena, job, &task, agent_command(stage->agent, &stage->arena));
    if ((stage->rendezvous.framework || session_has_flag(job, "job")) && !environment_get(job, "SLURM_HET_SIZE"))
        stage->rendezvous.job_nodes = (uint32_t)node_list(&stage->arena, job, "SLURM_JOB_NODELIST").count;
}

static struct resolved_name resolve_all(struct arena *arena, const char *name)
{
    const struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    struct resolved_name resolved = {0};
    struct addrinfo *found = NULL;

    if (!name)
        return resolved;
    int code = getaddrinfo(name, NULL, &hints, &found);
    if (code != 0)
        code = getaddrinfo(name, NULL, &hints, &found);
    if (code != 0)
        return (struct resolved_name){.error = code == EAI_SYSTEM || code == EAI_MEMORY ? NULL : gai_strerror(code)};
    for (const struct addrinfo *at = found; at && resolved.count < MAX_RESOLVED_ADDRESSES; at = at->ai_next)
        ARENA_PUSH(arena, resolved.items, resolved.count)->address = address_from_socket(at->ai_addr);
    freeaddrinfo(found);
    return resolved;
}

static bool is_local(const struct inventory *inventory, const struct resolved_name *name)
{
    for (size_t i = 0; i < name->count; i++)
        if (address_is_loopback(&name->items[i].address) ||
            inventory_find_endpoint(inventory, &name->items[i].address) != NONE)
            return true;
    return false;
}

static enum outside_host try_port(const struct address *address, uint16_t port)
{
    enum { TIMEOUT_MS = 100 };
    struct pollfd connection = {connect_to(address, port, NULL), POLLOUT};
    int code = connection.fd < 0 ? errno : ETIMEDOUT;

    if (connection.fd >= 0 && poll(&connection, 1, TIMEOUT_MS) > 0)
        getsockopt(connection.fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof code});
    close_fd(&connection.fd);
    return code == 0 ? OUTSIDE_PORT_OPEN : code == ECONNREFUSED ? OUTSIDE_PORT_CLOSED : OUTSIDE_SEPARATE;
}

/* Outside the step, only srun's host may be contacted. */
static enum outside_host classify_host(const struct agent *agent, const struct rendezvous *rendezvous)
{
    const struct address *address = &rendezvous->resolved_host.items[0].address;
    const struct inventory *inventory = &agent->inventory;
    const bool is_srun_host =
        list_has(environment_get(&agent->job, SESSION_ENV_ADDRESSES), ",", address_host(address).text);
    bool is_neighbour = false;

    if (is_srun_host && rendezvous->port_number && rendezvous->max_size == agent->request.world_size &&
        agent->request.first_rank == 0)
        return try_port(address, rendezvous->port_number);
    if (route_source(address).family == AF_UNSPEC)
        return OUTSIDE_PORT_CLOSED;
    for (size_t i = 0; i < inventory->endpoint_count; i++)
        is_neighbour |= address_within(address, &inventory->endpoints[i].address);
    return is_srun_host || is_neighbour ? OUTSIDE_SEPARATE : OUTSIDE_UNKNOWN;
}

static void resolve_names(void *context)
{
    struct stage *stage = context;
    struct rendezvous *rendezvous = &stage->rendezvous;

    rendezvous->resolved_host = resolve_all(&stage->arena, rendezvous->host);
    rendezvous->resolved_own_address = resolve_all(&stage->arena, rendezvous->own_address.value);
    if (rendezvous->resolved_host.count > 0 && stage->agent->inventory.endpoint_count > 0 &&
        !is_local(&stage->agent->inventory, &rendezvous->resolved_host))
        rendezvous->outside = classify_host(stage->agent, rendezvous);
}

static void run_stage(struct agent *agent, struct stage *stage, void (*work)(void *))
{
    *stage = (struct stage){.agent = agent, .rendezvous = agent->inventory.rendezvous};
    if (loop_worker_start(&stage->worker, &agent->loop, work, NULL, stage) &&
        loop_worker_wait(&stage->worker, now_ms() + agent->deadlines.reply / 6))
        agent->inventory.rendezvous = stage->rendezvous;
}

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

/* The port stays open for the probes only if nothing outside this step can be trying to connect to it. */
static void test_port(struct agent *agent)
{
    struct inventory *inventory = &agent->inventory;
    const struct rendezvous *rendezvous = &inventory->rendezvous;
    const struct parameter *port = &rendezvous->port;

    if (rendezvous->port_number == 0) {
        inventory->master_port_taken =
            port->value && !streq(port->value, "0") && !streq(port->name, rendezvous->address.name);
    } else if (!port_is_free(rendezvous->port_number)) {
        inventory->master_port_taken = true;
    } else if (rendezvous->max_size == agent->request.world_size) {
        agent->master_fd = listen_on_port(rendezvous->port_number);
    }
    if (port->is_settable && agent->master_fd < 0)
        agent->master_fd = listen_on_free_port(&agent->request);
}

void agent_read_rendezvous(struct agent *agent)
{
    static struct stage reading, resolving; /* their memory is in use until the process ends */
    struct inventory *inventory = &agent->inventory;
    const struct rendezvous *rendezvous = &inventory->rendezvous;

    if (session_has_flag(&agent->job, "check"))
        return;
    run_stage(agent, &reading, read_command);
    if (rendezvous->host || rendezvous->own_address.value)
        run_stage(agent, &resolving, resolve_names);
    if ((rendezvous->server == SERVER_RANK_ZERO && rendezvous_rank(rendezvous) == 0) ||
        (rendezvous->server == SERVER_AT_ADDRESS && is_local(inventory, &rendezvous->resolved_host)))
        test_port(agent);
    if (agent->master_fd < 0 && agent->request.first_rank == 0 && session_has_flag(&agent->job, "torch"))
        agent->master_fd = listen_on_free_port(&agent->request);
    if (agent->master_fd >= 0)
        inventory->master_port = socket_port(agent->master_fd);
}

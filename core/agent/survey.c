#include "core/agent/agent.h"

#include "core/base/clock.h"
#include "core/base/file.h"
#include "core/base/string.h"
#include "core/decide/libraries/library.h"
#include "core/survey/program.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/*
 * The program binds the port long after the agent has let go of it. So it lies outside the ephemeral range, where
 * nothing takes it by chance, and follows from the step's number, so that steps that start together differ.
 */
static int listen_on_free_port(const struct agent_request *request)
{
    enum { LOWEST = 10000, HIGHEST = 59999, STEPS_A_JOB = 101, PORTS_A_STEP = 3, MOST_TRIES = 200 };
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
        ((uint64_t)request->job_id * STEPS_A_JOB + request->step_id + request->port_offset) * PORTS_A_STEP;
    int fd = -1;

    for (uint64_t i = 0; fd < 0 && i < MOST_TRIES; i++)
        fd = listen_on_port((uint16_t)(low + (start + i) % (high - low + 1)));
    return fd;
}

static void hold_master_port(struct agent *agent)
{
    struct survey *survey = &agent->survey;
    const char *given = survey_value(survey, "MASTER_PORT");
    uint64_t port = 0;

    if (!given)
        agent->master_listener = listen_on_free_port(&agent->request);
    else if (parse_number(given, UINT16_MAX, &port) && port > 0)
        agent->master_listener = listen_on_port((uint16_t)port);
    if (agent->master_listener >= 0)
        survey->master_port = socket_port(agent->master_listener);
    survey->master_port_taken = given && agent->master_listener < 0;
}

struct lookup {
    struct chore chore;
    const char *name;
    struct address address;
};

static void look_up(void *context)
{
    struct lookup *lookup = context;

    lookup->address = resolve_name(lookup->name);
}

static struct address resolve_in_time(struct agent *agent, const char *name)
{
    struct lookup *lookup = ARENA_NEW(&agent->arena, struct lookup, 1);

    if (!name)
        return (struct address){0};
    lookup->name = name;
    chore_start(&lookup->chore, &agent->loop, look_up, lookup);
    return chore_wait(&lookup->chore, now_ms() + agent->deadlines.reply / 10) ? lookup->address : (struct address){0};
}

static bool runs_on_open_mpi_alone(struct agent *agent)
{
    const struct survey *survey = &agent->survey;
    const char *libraries =
        needed_libraries(&agent->arena, find_program(&agent->arena, &agent->job, agent->request.program));

    return linked_mpi(libraries) == MPI_OPEN_MPI && !strstr(libraries, "libnccl") &&
           !strstr(libraries, "libcommtune") && survey->rdma.port_count == 0 && !survey->has_slingshot &&
           library_open_mpi.uses_tcp(survey);
}

bool agent_survey(struct agent *agent, struct error *error)
{
    struct survey *survey = &agent->survey;
    struct arena *arena = &agent->arena;

    survey->name = agent->request.node;
    survey->missing_program = agent->request.program_is_missing ? agent->request.program : NULL;
    survey_identity(arena, survey);
    if (!survey_interfaces(arena, survey, error) || !survey_settings(arena, survey, &agent->job, error))
        return false;
    survey_profile(arena, survey, environment_get(&agent->job, TICKET_PROFILE));
    survey_stack(arena, &agent->job, survey);
    agent_survey_rdma(agent);
    if (survey->has_ascend || ticket_has_flag(&agent->job, "hccl"))
        survey_hccl(survey);
    agent_start_layout(agent);

    if (agent->request.share.tasks == agent->request.world_size && !ticket_has_flag(&agent->job, "torch"))
        return true;
    /* Gloo goes by the host's name, and is left to it where the job did not ask. */
    if (ticket_has_flag(&agent->job, "torch") || ticket_has_flag(&agent->job, "unasked"))
        survey->own_name = resolve_in_time(agent, survey->hostname);
    if (ticket_has_flag(&agent->job, "torch")) {
        survey->master_name = resolve_in_time(agent, survey_value(survey, "MASTER_ADDR"));
        if (agent->request.first_rank == 0)
            hold_master_port(agent);
    }

    struct port_range ports = survey_job_ports(survey, false);
    if (ports.low == 0 && !port_range_parse(environment_get(&agent->job, TICKET_PROBE_PORTS), &ports))
        ports = survey_job_ports(survey, runs_on_open_mpi_alone(agent));
    agent->probe_listener = listen_in_range(ports);
    if (agent->probe_listener < 0)
        return FAIL(error, "it cannot listen on a port from %u to %u: %s", ports.low, ports.high, strerror(errno));
    survey->probe_port = socket_port(agent->probe_listener);
    return true;
}

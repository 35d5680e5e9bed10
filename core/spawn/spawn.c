#include "core/spawn/spawn.h"

#include "core/spawn/session_env.h"
#include "core/util/clock.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <unistd.h>

enum { EXIT_WAIT_MS = 1000 };

struct fallback fallback_from_options(const struct options *options)
{
    const bool ignored = options->ignored[FINDING_NOT_CHECKED];

    const enum severity severity = options_severity(options, FINDING_NOT_CHECKED);
    const bool stop = !ignored && mode_stops_on(options->mode, severity);
    const bool hidden = severity < SEVERITY_WARNING || (options->site_enabled && options->verbosity == VERBOSITY_NONE);

    return (struct fallback){stop, ignored || (hidden && !stop), ignored || options->unlogged};
}

struct fallback fallback_from_session_env(const struct environment *job)
{
    return (struct fallback){session_has_flag(job, "strict"), session_has_flag(job, "quiet"),
                             session_has_flag(job, "unlogged"), session_has_flag(job, "debug") ? now_us() : 0};
}

bool send_request(struct child *child, const void *request, size_t size, const struct environment *job,
                  int64_t deadline)
{
    char *bytes = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&bytes, &length);

    for (char *const *entry = job->entries(job->context); stream && entry && *entry; entry++)
        fwrite(*entry, strlen(*entry) + 1, 1, stream);
    const bool sent = stream && fclose(stream) == 0 && send_whole(child->request, request, size, deadline) &&
                      send_whole(child->request, bytes, length, deadline);

    shutdown(child->request, SHUT_WR);
    close_fd(&child->request);
    free(bytes);
    return sent;
}

/* Most of a plan's tables are empty. Only the parts in use are sent, after a list of them, so the rest is never
 * touched. */
enum { PLAN_PARTS = 5 };

struct plan_part {
    size_t start, end;
};

#define AT(member) offsetof(struct node_plan, member)

bool send_plan(int fd, const struct node_plan *plan, int64_t deadline)
{
    const struct topology *topology = &plan->topology;
    const struct plan_part parts[PLAN_PARTS] = {
        {0, AT(strings) + SMALLER(plan->strings_used + 1, NODE_PLAN_STRINGS)},
        {AT(binding_plan), AT(topology.cpus) + SMALLER(topology->cpu_count, MAX_CPUS) * sizeof(struct cpu)},
        {AT(topology.gpus), AT(topology.gpus) + SMALLER(topology->gpu_count, MAX_GPUS) * sizeof(struct device)},
        {AT(topology.nics), AT(topology.nics) + SMALLER(topology->nic_count, MAX_NICS) * sizeof(struct device)},
        {AT(topology.aliases), sizeof *plan},
    };
    static char message[sizeof parts + sizeof *plan];
    char *end = mempcpy(message, parts, sizeof parts);

    for (size_t i = 0; i < PLAN_PARTS; i++)
        end = mempcpy(end, (const char *)plan + parts[i].start, parts[i].end - parts[i].start);
    return send_whole(fd, message, (size_t)(end - message), deadline);
}

bool receive_plan(int fd, struct node_plan *plan, int64_t deadline)
{
    struct plan_part parts[PLAN_PARTS];
    bool whole = receive_whole(fd, parts, sizeof parts, deadline);

    for (const struct plan_part *part = parts; whole && part < parts + PLAN_PARTS; part++)
        whole = part->start <= part->end && part->end <= sizeof *plan &&
                receive_whole(fd, (char *)plan + part->start, part->end - part->start, deadline);
    if (!whole)
        plan->outcome = OUTCOME_UNKNOWN;
    return whole;
}

/* The coordinator sends "NAME=value" entries, each ended by a NUL, and then an empty one. */
static bool read_session_env(int link, int64_t deadline, char *session_env, size_t size)
{
    for (size_t length = 0; length < size && wait_for_fd(link, POLLIN, deadline);) {
        const ssize_t got = read(link, session_env + length, size - length);

        if (got <= 0)
            return false;
        length += (size_t)got;
        if (length >= 2 && !session_env[length - 1] && !session_env[length - 2])
            return starts_with(session_env, SESSION_ENV_PREFIX);
    }
    return false;
}

bool receive_session_env(int fd, int64_t deadline)
{
    char session_env[MAX_SESSION_ENV_SIZE];

    if (!read_session_env(fd, deadline, session_env, sizeof session_env))
        return false;
    for (char *entry = session_env; *entry;) {
        char *value = entry;
        const size_t length = strlen(entry);
        const char *name = strsep(&value, "=");

        if (value && starts_with(name, SESSION_ENV_PREFIX))
            setenv(name, value, 1);
        entry += length + 1;
    }
    return true;
}

bool preload_coordinator(const char *helper, struct child *coordinator, struct error *error)
{
    const struct process process = {.arguments = (char *[]){(char *)helper, "coordinator", NULL},
                                    .fds = {[STDERR_FILENO] = FD_INHERIT, [CHILD_TASK_ROOT_FD] = FD_NULL}};

    return child_start(coordinator, process, error) || FAIL(error, "comm-tune's helper %s", error->text);
}

bool spawn_coordinator(const char *helper, const struct coordinator_request *request, struct child *coordinator,
                       struct error *error)
{
    const int64_t deadline = now_ms() + 2 * (int64_t)deadlines_from(request->job_config.options.timeout_ms, 0).reply;

    if (coordinator->pid == 0 && !preload_coordinator(helper, coordinator, error))
        return false;
    if (!send_request(coordinator, request, sizeof *request, &process_environment, deadline) ||
        !receive_session_env(coordinator->link, deadline)) {
        struct error cause = {"gave no answer"};

        child_finish(coordinator, SMALLER(deadline, now_ms() + EXIT_WAIT_MS), &cause);
        return FAIL(error, "comm-tune's helper %s", cause.text);
    }
    /* The variable keeps its name from release 0.2.0, whose plugin or program may be on the other side. */
    const char *cause = getenv(SESSION_ENV_PREFIX "TROUBLE");

    if (!cause)
        return true;
    child_finish(coordinator, now_ms() + EXIT_WAIT_MS, error);
    error_set(error, "%s", cause);
    unsetenv(SESSION_ENV_PREFIX "TROUBLE");
    return false;
}

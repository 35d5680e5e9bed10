#include "core/spawn/spawn.h"

#include "core/spawn/session_env.h"
#include "core/util/clock.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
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

void describe_program(char *const *argv, struct agent_request *request)
{
    request->argument_count = 0;
    for (size_t used = 0; argv && *argv && strlen(*argv) < sizeof request->command - used; argv++) {
        used = (size_t)(stpcpy(request->command + used, *argv) + 1 - request->command);
        request->argument_count++;
    }
}

/* The request goes into a file and not a pipe, so that a helper that never reads cannot block its parent. */
static bool start_helper(struct child *child, const char *helper, const char *role, const void *request, size_t size,
                         const struct environment *job, int answer, struct error *error)
{
    int fd = memfd_create("comm-tune-request", MFD_CLOEXEC);
    FILE *file = fd < 0 ? NULL : fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "w");
    bool written = file && fwrite(request, size, 1, file) == 1;

    for (char *const *entry = job->entries(job->context); written && entry && *entry; entry++)
        written = fwrite(*entry, strlen(*entry) + 1, 1, file) == 1;
    const bool started = file && fclose(file) == 0 && written && lseek(fd, 0, SEEK_SET) == 0
                             ? child_start(child, helper, role, fd, answer, error)
                             : FAIL(error, "cannot be started (writing to a memfd failed: %s)", strerror(errno));
    close_fd(&fd);
    return started;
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

bool spawn_coordinator(const char *helper, const struct coordinator_request *request, struct child *coordinator,
                       struct error *error)
{
    const int64_t deadline = now_ms() + 2 * (int64_t)deadlines_from(request->job_config.options.timeout_ms, 0).reply;
    char session_env[4096 + MAX_PROFILE_TEXT];

    if (!start_helper(coordinator, helper, "coordinator", request, sizeof *request, &process_environment, -1, error))
        return FAIL(error, "comm-tune's helper %s", error->text);
    if (!read_session_env(coordinator->link, deadline, session_env, sizeof session_env)) {
        struct error cause = {"gave no answer"};

        child_finish(coordinator, SMALLER(deadline, now_ms() + EXIT_WAIT_MS), &cause);
        return FAIL(error, "comm-tune's helper %s", cause.text);
    }
    for (char *entry = session_env; *entry;) {
        char *value = entry;
        const size_t length = strlen(entry);
        const char *name = strsep(&value, "=");

        if (streq(name, SESSION_ENV_PREFIX "ERROR") && value) {
            child_finish(coordinator, now_ms() + EXIT_WAIT_MS, error);
            return FAIL(error, "%s", value);
        }
        if (value && starts_with(name, SESSION_ENV_PREFIX))
            setenv(name, value, 1);
        entry += length + 1;
    }
    return true;
}

/* Sealed, so that the agent cannot make it any larger. */
static int answer_file(void)
{
    int fd = memfd_create("comm-tune-answer", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    if (fd >= 0 && (ftruncate(fd, sizeof(struct node_plan)) != 0 ||
                    fcntl(fd, F_ADD_SEALS, F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) != 0))
        close_fd(&fd);
    return fd;
}

/* True once the agent has closed its link, and false where its heartbeat stops or its time is up. */
static bool wait_for_agent(int link, const struct deadlines *deadlines, int64_t end)
{
    char beats[64];

    while (now_ms() < end && wait_for_fd(link, POLLIN, SMALLER(end, now_ms() + 2 * (int64_t)deadlines->reply)))
        if (read(link, beats, sizeof beats) <= 0)
            return true;
    return false;
}

void run_agent(const char *helper, const struct agent_request *request, const struct environment *job,
               struct node_plan *plan)
{
    const struct deadlines deadlines = session_deadlines(job);
    const uint32_t longest_ms = request->unkillable_ms ? request->unkillable_ms / 100 * STEPD_SHARE : UINT32_MAX;
    struct error cause = {"gave no answer"};
    struct child agent;
    int answer = answer_file();

    if (answer < 0) {
        error_set(&cause, "cannot be started (memfd_create failed: %s)", strerror(errno));
    } else if (start_helper(&agent, helper, "agent", request, sizeof *request, job, answer, &cause)) {
        const bool ended =
            wait_for_agent(agent.link, &deadlines,
                           request->is_check ? INT64_MAX : now_ms() + SMALLER(deadlines_total(&deadlines), longest_ms));

        child_finish(&agent, now_ms() + (ended ? EXIT_WAIT_MS : 0), &cause);
        /* An agent that died after it accepted a plan has stored that plan here, and the other nodes use it. */
        if (pread(answer, plan, sizeof *plan, 0) != (ssize_t)sizeof *plan)
            plan->outcome = OUTCOME_UNKNOWN;
    }
    close_fd(&answer);
    if (!*plan->failure)
        string_append(plan->failure, sizeof plan->failure, "comm-tune's helper on %s %s", request->node, cause.text);
}

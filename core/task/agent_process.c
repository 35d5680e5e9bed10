#include "core/task/agent_process.h"

#include "core/spawn/session_env.h"
#include "core/spawn/spawn.h"
#include "core/util/clock.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_WAIT_MS = 1000 };

/*
 * An agent that stays must not be a child of the job's program, which may wait for all its children. As an orphan it
 * would be lost to proctrack/linuxproc. So it becomes a child of whatever started the task.
 */
bool agent_start(struct agent_process *agent, const struct task_setup *setup, struct error *error)
{
    int task_root = open("/", O_PATH | O_DIRECTORY | O_CLOEXEC);
    char node[256];

    agent->stays = session_has_flag(setup->job, "watch");
    const struct process process = {
        .arguments = (char *[]){(char *)setup->helper, "agent", NULL},
        .fds = {[STDERR_FILENO] = FD_REQUEST_SOCKET, [CHILD_TASK_ROOT_FD] = task_root < 0 ? FD_NULL : task_root},
        .root_fd = setup->host_root_fd,
        .ends_with_parent = true,
        .is_sibling = agent->stays,
    };
    const bool started = child_start(&agent->child, process, error);

    close_fd(&task_root);
    own_node_name(node, sizeof node);
    return started || FAIL(error, "comm-tune's helper on %s %s", node, error->text);
}

/* True once the agent has closed its link, and false where its heartbeat stops or its time is up. */
static bool receive_answers(int link, const struct environment *job, struct node_plan *plan)
{
    const struct deadlines deadlines = session_deadlines(job);
    const int64_t end = session_has_flag(job, "check") ? INT64_MAX : now_ms() + deadlines_total(&deadlines);

    for (;;) {
        const int64_t deadline = SMALLER(end, now_ms() + 2 * (int64_t)deadlines.reply);
        uint8_t type = LINK_HEARTBEAT;

        if (now_ms() >= end || !receive_whole(link, &type, sizeof type, deadline) ||
            (type == LINK_PLAN && !receive_plan(link, plan, deadline)))
            return now_ms() < deadline;
    }
}

/* The last line on its standard error says why, such as which library the dynamic loader lacks. */
static void add_error_output(int fd, struct error *error)
{
    char text[1024];
    const ssize_t length = recv(fd, text, sizeof text - 1, MSG_DONTWAIT);

    text[LARGER(length, 0)] = '\0';
    const char *all = trim(text), *line = strrchr(all, '\n');
    if (*all)
        string_append(error->text, sizeof error->text, " (%.250s)", line ? line + 1 : all);
}

bool agent_run(struct agent_process *agent, const struct agent_request *request, const struct environment *job,
               struct node_plan *plan, struct error *error)
{
    const int64_t deadline = now_ms() + 2 * (int64_t)session_deadlines(job).reply;
    int errors = fcntl(agent->child.request, F_DUPFD_CLOEXEC, 0);
    const bool sent = send_request(&agent->child, request, sizeof *request, job, deadline);
    const bool released = sent ? receive_answers(agent->child.link, job, plan) : now_ms() < deadline;

    /* The agent exits while the tasks apply their plan. */
    if (released && plan->outcome != OUTCOME_UNKNOWN) {
        close_fd(&errors);
        return true;
    }
    error_set(error, released ? "ended without an answer" : "did not answer in time");
    if (agent->stays && !released)
        kill(agent->child.pid, SIGKILL);
    child_finish(&agent->child, now_ms() + (released ? EXIT_WAIT_MS : 0), error);
    add_error_output(errors, error);
    close_fd(&errors);
    /* An agent that died after it accepted a plan has sent that plan here, and the other nodes use it. */
    return plan->outcome != OUTCOME_UNKNOWN || *plan->failure ||
           FAIL(error, "comm-tune's helper on %s %s", request->node, error->text);
}

void agent_reap(struct agent_process *agent)
{
    struct error ignored;

    child_finish(&agent->child, now_ms() + EXIT_WAIT_MS, &ignored);
}

#include "core/apply/apply.h"

#include "core/apply/seat.h"
#include "core/base/finding_kind.h"
#include "core/base/limits.h"
#include "core/base/log.h"
#include "core/base/message.h"
#include "core/base/string.h"

#include <string.h>

bool report_unchecked(struct fallback fallback, const char *cause, const struct environment *environment)
{
    if (!fallback.unlogged)
        log_launch(&(const struct log_entry){(uint32_t)environment_number(environment, "SLURM_JOB_ID", UINT32_MAX, 0),
                                             (uint32_t)environment_number(environment, "SLURM_STEP_ID", UINT32_MAX, 0),
                                             fallback.stop ? "stop" : "untouched", FINDING_NOT_CHECKED,
                                             SEVERITY_WARNING, environment_get(environment, "SLURMD_NODENAME"),
                                             .message = cause});
    if (!fallback.quiet)
        say(fallback.stop ? "error" : "warning", "%.511s, so the job %s [%s]", cause,
            fallback.stop ? "was not started" : "starts untouched", finding_name(FINDING_NOT_CHECKED));
    return !fallback.stop;
}

/* A setting that appeared after the survey, as from a container, is kept. */
static void assign(struct ledger *ledger, const struct node_plan *plan, const struct assignment *assignment)
{
    const char *name = node_plan_string(plan, assignment->name);
    const char *rival = node_plan_string(plan, assignment->rival);

    if (is_empty(name) || strchr(name, '='))
        return;
    const char *now = environment_get(ledger->environment, name);
    if (!is_empty(now) && !streq(now, node_plan_string(plan, assignment->seen)))
        return;
    if (rival && !is_empty(environment_get(ledger->environment, rival)))
        return;
    if (rival)
        ledger_set(ledger, rival, NULL);
    ledger_set(ledger, name, node_plan_string(plan, assignment->value));
}

/* Scripts use LOCAL_RANK as their device index. */
static void set_ranks(struct ledger *ledger, const struct task *task, size_t device_index)
{
    ledger_offer(ledger, "RANK", "%u", task->rank);
    ledger_offer(ledger, "WORLD_SIZE", "%u", task->world_size);
    ledger_offer(ledger, "LOCAL_RANK", "%zu", device_index == NONE ? task->local_rank : device_index);
    ledger_offer(ledger, "LOCAL_WORLD_SIZE", "%u", task->local_size);
}

/* Some programs close every possible descriptor when they start another, so that limit is not raised to the sky. */
static void raise_limits(const struct environment *environment, const struct raising *raising)
{
    enum { PLENTY_OF_FILES = 65536 };

    if (raising->memlock)
        limit_raise(environment, LIMIT_MEMLOCK, UINT64_MAX, UINT64_MAX);
    if (raising->open_files)
        limit_raise(environment, LIMIT_FILES, raising->open_files, LARGER(raising->open_files, PLENTY_OF_FILES));
}

bool apply(const struct node_plan *plan, struct fallback fallback, const struct task *task,
           const struct environment *environment)
{
    struct ledger ledger = {.environment = environment};

    if (plan->outcome == OUTCOME_UNKNOWN)
        return task->rank == 0 ? report_unchecked(fallback, plan->trouble, environment) : !fallback.stop;
    if (plan->outcome != OUTCOME_PLAN)
        return plan->outcome != OUTCOME_STOP;
    for (uint32_t i = 0; i < SMALLER(plan->assignment_count, MAX_ASSIGNMENTS); i++)
        assign(&ledger, plan, &plan->assignments[i]);
    const size_t device_index = take_seat(plan, task, &ledger);
    if (plan->torch)
        set_ranks(&ledger, task, device_index);
    raise_limits(environment, &plan->raising);
    ledger_close(&ledger);
    return true;
}

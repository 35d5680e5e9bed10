#include "core/bind/apply.h"

#include "core/bind/task.h"
#include "core/slurm/limits.h"
#include "core/util/clock.h"
#include "core/util/message.h"
#include "core/util/string.h"

#include <string.h>

/* A setting that appeared after the inventory, as from a container, is kept. */
static void assign(struct undo_log *undo_log, const struct node_plan *plan, const struct assignment *assignment)
{
    const char *name = node_plan_string(plan, assignment->name);
    const char *conflicting = node_plan_string(plan, assignment->conflicting);

    if (is_empty(name) || strchr(name, '='))
        return;
    const char *now = environment_get(undo_log->environment, name);
    const char *seen = node_plan_string(plan, assignment->seen), *value = node_plan_string(plan, assignment->value);
    const enum container_kind container = plan->container.kind;

    /* Such a container has other interfaces than the ones that were tested. */
    if (plan->container.has_own_network && !starts_with(name, "MASTER_") && !starts_with(name, "PET_"))
        return;
    /* In a container, `seen` is the container's value. */
    if (container == CONTAINER_CLEAN || (container == CONTAINER_INHERITS && seen))
        undo_log_set_in_container(undo_log, name, value);
    if (!is_empty(now) && !streq(now, seen) && container != CONTAINER_INHERITS)
        return;
    if (conflicting && !is_empty(environment_get(undo_log->environment, conflicting)))
        return;
    if (conflicting)
        undo_log_set(undo_log, conflicting, NULL);
    undo_log_set(undo_log, name, value);
}

void offer_torch_ranks(struct undo_log *undo_log, const struct task *task, size_t device_index)
{
    undo_log_offer(undo_log, "RANK", "%u", task->rank);
    undo_log_offer(undo_log, "WORLD_SIZE", "%u", task->world_size);
    /* pyxis sets it to the local rank, which need not be the index of a GPU that the task sees. */
    if (device_index != NONE &&
        environment_number(undo_log->environment, "LOCAL_RANK", UINT32_MAX, NONE) == task->local_rank) {
        char index[24] = "";

        string_append(index, sizeof index, "%zu", device_index);
        undo_log_set(undo_log, "LOCAL_RANK", index);
    }
    undo_log_offer(undo_log, "LOCAL_RANK", "%zu", device_index == NONE ? task->local_rank : device_index);
    undo_log_offer(undo_log, "LOCAL_WORLD_SIZE", "%u", task->local_size);
}

/* Some programs close every possible descriptor when they start another, so that limit is raised only so far. */
static void raise_limits(const struct environment *environment, const struct limit_plan *limit_plan)
{
    enum { PLENTY_OF_FILES = 65536 };

    if (limit_plan->memlock)
        limit_raise(environment, LIMIT_MEMLOCK, UINT64_MAX, UINT64_MAX);
    if (limit_plan->open_files)
        limit_raise(environment, LIMIT_FILES, limit_plan->open_files, LARGER(limit_plan->open_files, PLENTY_OF_FILES));
}

static void apply_plan(const struct node_plan *plan, const struct task *task, const struct environment *environment)
{
    static struct undo_log undo_log; /* too large for a small `ulimit -s` */

    undo_log.environment = environment;
    undo_log.container = plan->container;
    *undo_log.entries = '\0';

    for (uint32_t i = 0; i < SMALLER(plan->assignment_count, MAX_ASSIGNMENTS); i++)
        assign(&undo_log, plan, &plan->assignments[i]);
    const size_t device_index = bind_task(plan, task, &undo_log);
    if (plan->torch)
        offer_torch_ranks(&undo_log, task, device_index);
    raise_limits(environment, &plan->limit_plan);
    undo_log_close(&undo_log);
}

bool apply(const struct node_plan *plan, struct fallback fallback, const struct task *task,
           const struct environment *environment)
{
    const bool starts = plan->outcome == OUTCOME_UNKNOWN ? !fallback.stop : plan->outcome != OUTCOME_STOP;
    const int64_t began_us = fallback.trace_start_us ? now_us() : 0;
    struct bitset cpus = {0};
    char node[256];

    if (plan->outcome == OUTCOME_PLAN)
        apply_plan(plan, task, environment);
    if (!began_us)
        return starts;

    /* The lines of core/runtime/trace.h, which the plugin cannot link. */
    const double now = (double)(now_us() - fallback.trace_start_us) / 1000;
    own_node_name(node, sizeof node);
    get_own_cpus(&cpus);
    if (plan->outcome == OUTCOME_UNKNOWN)
        say("debug", "%s at %.1f ms: %.511s", node, now, plan->failure);
    say("debug", "%s at %.1f ms: bind took %.1f ms: task %u on CPUs %.300s; %s", node, now,
        (double)(now_us() - began_us) / 1000, task->rank, bitset_format(&cpus).text,
        starts ? "exec follows" : "not started");
    return starts;
}

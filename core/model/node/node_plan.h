/* One node's part of the plan. It is flat, so that the plugin can store it unread and use it with libc alone. */
#pragma once

#include "core/model/node/outcome.h"
#include "core/model/node/visible_gpus.h"

enum { MAX_ASSIGNMENTS = 96, NODE_PLAN_STRINGS = 48 * 1024 };

/* An offset in the plan's strings. 0 stands for no string. */
typedef uint32_t string_ref;

struct assignment {
    string_ref name;
    string_ref value;       /* none removes the variable */
    string_ref seen;        /* the value at inventory time: any other value came later, and is kept */
    string_ref conflicting; /* a variable that conflicts with this one */
};

/* Apptainer, which the task starts after comm-tune: with the task's variables, or without (--cleanenv). */
enum container_kind { CONTAINER_NONE, CONTAINER_INHERITS, CONTAINER_CLEAN };

struct container_plan {
    uint8_t kind; /* an enum container_kind */
    uint8_t is_singularity, has_own_network;
};

struct node_plan {
    uint32_t outcome; /* an enum outcome */
    /* Set where the agent got no plan from the coordinator, so the user has not been told yet. */
    char failure[512];
    uint8_t torch;
    struct limit_plan limit_plan;
    struct container_plan container;
    uint32_t assignment_count;
    struct assignment assignments[MAX_ASSIGNMENTS];
    uint32_t strings_used;
    char strings[NODE_PLAN_STRINGS];

    /* A task's own CPUs and GPUs are known only in the task, so each places itself from this table. */
    struct binding_plan binding_plan;
    struct topology topology;
    struct visible_gpus step_gpus;
    uint8_t devices_constrained;
};

/* False where the plan is full. Any argument but the plan and the name may be NULL. */
bool node_plan_assign(struct node_plan *plan, const char *name, const char *value, const char *seen,
                      const char *conflicting);

/* Safe on any bytes. NULL for no string. */
const char *node_plan_string(const struct node_plan *plan, string_ref ref);

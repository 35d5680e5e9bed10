#include "core/model/node/node_plan.h"

#include "core/util/string.h"

#include <string.h>

static bool add_string(struct node_plan *plan, const char *string, string_ref *ref)
{
    *ref = 0;
    if (!string)
        return true;
    const uint32_t at = LARGER(plan->strings_used, 1);
    if (at >= NODE_PLAN_STRINGS || !string_copy(plan->strings + at, NODE_PLAN_STRINGS - at, string))
        return false;
    plan->strings_used = at + (uint32_t)strlen(string) + 1;
    *ref = at;
    return true;
}

bool node_plan_assign(struct node_plan *plan, const char *name, const char *value, const char *seen,
                      const char *conflicting)
{
    if (plan->assignment_count == MAX_ASSIGNMENTS)
        return false;
    struct assignment *assignment = &plan->assignments[plan->assignment_count++];

    return add_string(plan, name, &assignment->name) && add_string(plan, value, &assignment->value) &&
           add_string(plan, seen, &assignment->seen) && add_string(plan, conflicting, &assignment->conflicting);
}

const char *node_plan_string(const struct node_plan *plan, string_ref ref)
{
    if (ref == 0 || ref >= NODE_PLAN_STRINGS || !memchr(plan->strings + ref, '\0', NODE_PLAN_STRINGS - ref))
        return NULL;
    return plan->strings + ref;
}

/* What the log says about a launch, beside its findings. */
#include "core/report/report.h"

#include "core/report/finding/blame.h"
#include "core/runtime/text.h"

#include <string.h>

/* None, if a failure is left that the blamed nodes do not explain. */
static struct strings passed_nodes(struct arena *arena, const struct step *step, const struct plan *plan)
{
    struct node_pair pairs[MAX_NODE_PAIRS];
    struct strings passed = {0};
    json_t *blamed = json_object();
    bool is_explained = plan->network_count > 0;

    for (size_t i = 0; i < plan->finding_count; i++) {
        const enum blame_scope scope = blame_scope(plan->findings[i]->kind);
        const struct strings nodes = nodes_at_fault(plan->findings[i]);

        is_explained &= scope != BLAME_LINK || (nodes.count > 0 && failed_pairs(plan->findings[i], pairs) == 0);
        for (size_t j = 0; scope >= BLAME_NODE && j < nodes.count; j++)
            json_object_set_new_nocheck(blamed, nodes.items[j], json_true());
    }
    for (size_t node = 0; is_explained && node < step->node_count; node++)
        if (!json_object_get(blamed, step->nodes[node].inventory.name))
            strings_add(arena, &passed, step->nodes[node].inventory.name);
    json_decref(blamed);
    return passed.count > 1 ? passed : (struct strings){0};
}

static const char *assignment(struct arena *arena, const struct variable *variable)
{
    char *text = arena_format(arena, "%s%s%.200s", variable->name, variable->value ? "=" : "",
                              variable->value ? variable->value : "");

    for (char *space = text; (space = strchr(space, ' '));)
        *space = '?';
    return text;
}

/* Each variable has the value of the first node that gets it. A profile is left out, since it may hold secrets. */
static void add_variables(struct arena *arena, const struct step *step, const struct plan *plan,
                          struct launch_summary *summary)
{
    struct strings names = {0};

    for (size_t node = 0; node < step->node_count; node++) {
        for (size_t i = 0; i < plan->variables[node].count; i++) {
            const struct variable *variable = &plan->variables[node].items[i];

            if (variable->of_profile || strings_have(&names, variable->name))
                continue;
            strings_add(arena, &names, variable->name);
            strings_add(arena, &summary->variables, assignment(arena, variable));
            if (!strings_have(&summary->reasons, variable->reason))
                strings_add(arena, &summary->reasons, variable->reason);
        }
    }
}

static void add_extras(struct arena *arena, const struct step *step, const struct plan *plan, struct strings *extras)
{
    const struct {
        bool applies;
        const char *name;
    } all[] = {
        {*step->profile.variables != '\0', "profile"},
        {plan->binding_plan.binds && (!step->options.site_enabled || step->nodes[0].resources.gpus > 0), "binding"},
        {plan->limit_plan.memlock, "memlock"},
        {plan->limit_plan.open_files > 0, "open-files"}};

    for (size_t i = 0; i < COUNT_OF(all); i++)
        if (all[i].applies)
            strings_add(arena, extras, all[i].name);
}

void log_launch(struct arena *arena, const struct step *step, const struct plan *plan, uint32_t cost_ms)
{
    const struct options *options = &step->options;
    struct launch_summary summary = {options, cost_ms};

    if (plan->variables && plan->outcome != OUTCOME_STOP) {
        add_variables(arena, step, plan, &summary);
        add_extras(arena, step, plan, &summary.extras);
    }
    /* A job that asks gets variables on a healthy cluster too. */
    const bool is_notable = summary.variables.count > 0 && (options->site_enabled || options->mode == MODE_OBSERVE);

    if (!options->logs_all && plan->finding_count == 0 && !is_notable)
        return;
    summary.passed = passed_nodes(arena, step, plan);
    write_log_entry(&(const struct log_entry){LOG_LAUNCH, step->job_id, step->step_id, plan->outcome, plan->findings,
                                              plan->finding_count, &summary});
}

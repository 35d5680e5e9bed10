#include "core/plan/planner.h"

#include "core/util/string.h"

#include <string.h>

const struct inventory *node_inventory(const struct planner *planner, size_t node)
{
    return &planner->step->nodes[node].inventory;
}

struct finding *add_finding(struct planner *planner, enum finding_kind kind)
{
    return plan_add_finding(planner->arena, &planner->step->options, &planner->plan, kind);
}

void blame(struct planner *planner, struct finding *finding, size_t node)
{
    const char *name = node_inventory(planner, node)->name;

    if (finding->nodes.count == 0 || finding->nodes.items[finding->nodes.count - 1] != name)
        strings_add(planner->arena, &finding->nodes, name);
}

const char *blamed(struct planner *planner, const struct finding *finding)
{
    return hostlist_brief(planner->arena, &finding->nodes);
}

struct variable *set_variable(struct planner *planner, size_t node, const char *name, const char *value,
                              const char *reason)
{
    struct node_variables *variables = &planner->plan.variables[node];
    const struct setting *seen = inventory_variable(node_inventory(planner, node), name);
    struct variable *variable = NULL;

    for (size_t i = 0; i < variables->count; i++)
        if (streq(variables->items[i].name, name))
            variable = &variables->items[i];
    if (!variable)
        variable = ARENA_PUSH(planner->arena, variables->items, variables->count);
    *variable = (struct variable){.name = name, .value = value, .seen = seen ? seen->value : NULL, .reason = reason};
    return variable;
}

const char *exclusion_of(struct planner *planner, const struct finding *finding)
{
    const char *nodes = blamed(planner, finding);

    return strchr(nodes, ' ') ? "--exclude with the nodes that report=FILE lists"
                              : arena_format(planner->arena, "--exclude=%s", nodes);
}

void advise_exclusion(struct planner *planner, struct finding *finding)
{
    if (finding->nodes.count > 0 && finding->nodes.count < planner->step->node_count)
        finding->advice =
            arena_format(planner->arena, "%s, and tell the administrator", exclusion_of(planner, finding));
}

void note_forbidden(struct planner *planner, size_t node, const struct setting *setting, const char *name)
{
    const bool is_first = !planner->forbidden;
    struct finding *finding = note_node(planner, &planner->forbidden, FINDING_SETTING_FORBIDDEN, node);

    if (!is_first)
        return;
    finding->headline = arena_format(planner->arena, "%s is kept and not tested, though the site rules %s out",
                                     describe_setting(planner, setting), name);
    finding->advice = arena_format(planner->arena, "unset %s", setting->name);
}

void extend_wait(struct planner *planner, uint32_t ms)
{
    planner->plan.wait_ms = SMALLER(LARGER(planner->plan.wait_ms, ms), planner->step->timeout_ms);
}

const char *describe_setting(struct planner *planner, const struct setting *setting)
{
    const bool parameter = setting->file && !setting->of_profile && starts_with(setting->name, "OMPI_MCA_");

    return arena_format(planner->arena, "%s=%.200s (from %s)", setting->name + (parameter ? strlen("OMPI_MCA_") : 0),
                        setting->value, setting->file ? setting->file : "the environment");
}

void offer_variable(struct planner *planner, size_t node, const char *name, const char *value, const char *reason)
{
    if (!inventory_setting(node_inventory(planner, node), name))
        set_variable(planner, node, name, value, reason);
}

struct finding *note_node(struct planner *planner, struct finding **finding, enum finding_kind kind, size_t node)
{
    if (!*finding)
        *finding = add_finding(planner, kind);
    blame(planner, *finding, node);
    return *finding;
}

struct finding *find_on_nodes(struct planner *planner, enum finding_kind kind, node_test *test,
                              const struct node **first)
{
    const struct step *step = planner->step;
    struct finding *finding = NULL;

    for (size_t node = 0; node < step->node_count; node++) {
        if (!test(step, &step->nodes[node]))
            continue;
        if (!finding)
            *first = &step->nodes[node];
        note_node(planner, &finding, kind, node);
    }
    return finding;
}

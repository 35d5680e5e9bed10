#include "core/decide/decision.h"

#include "core/base/string.h"

#include <string.h>

const struct survey *node_survey(const struct decision *decision, size_t node)
{
    return &decision->step->nodes[node].survey;
}

struct finding *add_finding(struct decision *decision, enum finding_kind kind)
{
    return plan_add_finding(decision->arena, &decision->step->options, &decision->plan, kind);
}

void blame(struct decision *decision, struct finding *finding, size_t node)
{
    const char *name = node_survey(decision, node)->name;

    if (finding->nodes.count == 0 || finding->nodes.names[finding->nodes.count - 1] != name)
        hostlist_add(decision->arena, &finding->nodes, name);
}

const char *blamed(struct decision *decision, const struct finding *finding)
{
    return hostlist_brief(decision->arena, &finding->nodes);
}

struct variable *set_variable(struct decision *decision, size_t node, const char *name, const char *value,
                              const char *reason)
{
    struct node_variables *variables = &decision->plan.variables[node];
    const struct setting *seen = survey_variable(node_survey(decision, node), name);
    struct variable *variable = NULL;

    for (size_t i = 0; i < variables->count; i++)
        if (streq(variables->items[i].name, name))
            variable = &variables->items[i];
    if (!variable)
        variable = ARENA_PUSH(decision->arena, variables->items, variables->count);
    *variable = (struct variable){.name = name, .value = value, .seen = seen ? seen->value : NULL, .reason = reason};
    return variable;
}

const char *exclusion_of(struct decision *decision, const struct finding *finding)
{
    const char *nodes = blamed(decision, finding);

    return strchr(nodes, ' ') ? "--exclude with the nodes that report=FILE lists"
                              : arena_format(decision->arena, "--exclude=%s", nodes);
}

void advise_exclusion(struct decision *decision, struct finding *finding)
{
    if (finding->nodes.count > 0 && finding->nodes.count < decision->step->node_count)
        finding->advice =
            arena_format(decision->arena, "%s, and tell the administrator", exclusion_of(decision, finding));
}

void note_forbidden(struct decision *decision, size_t node, const struct setting *setting, const char *name)
{
    const bool is_first = !decision->forbidden;
    struct finding *finding = note_node(decision, &decision->forbidden, FINDING_SETTING_FORBIDDEN, node);

    if (!is_first)
        return;
    finding->headline = arena_format(decision->arena, "%s is kept and not tested, though the site rules %s out",
                                     describe_setting(decision, setting), name);
    finding->advice = arena_format(decision->arena, "unset %s", setting->name);
}

void be_patient(struct decision *decision, uint32_t ms)
{
    decision->plan.patience_ms = SMALLER(LARGER(decision->plan.patience_ms, ms), decision->step->timeout_ms);
}

const char *describe_setting(struct decision *decision, const struct setting *setting)
{
    const bool parameter = setting->file && !setting->of_profile && starts_with(setting->name, "OMPI_MCA_");

    return arena_format(decision->arena, "%s=%.200s (from %s)", setting->name + (parameter ? strlen("OMPI_MCA_") : 0),
                        setting->value, setting->file ? setting->file : "the environment");
}

void offer_variable(struct decision *decision, size_t node, const char *name, const char *value, const char *reason)
{
    if (!survey_setting(node_survey(decision, node), name))
        set_variable(decision, node, name, value, reason);
}

struct finding *note_node(struct decision *decision, struct finding **finding, enum finding_kind kind, size_t node)
{
    if (!*finding)
        *finding = add_finding(decision, kind);
    blame(decision, *finding, node);
    return *finding;
}

struct finding *find_on_nodes(struct decision *decision, enum finding_kind kind, node_test *test,
                              const struct node **first)
{
    const struct step *step = decision->step;
    struct finding *finding = NULL;

    for (size_t node = 0; node < step->node_count; node++) {
        if (!test(step, &step->nodes[node]))
            continue;
        if (!finding)
            *first = &step->nodes[node];
        note_node(decision, &finding, kind, node);
    }
    return finding;
}

/* Where a node's inventory is incomplete, or its plan too large, the libraries keep their own choice, and the user is
 * told why. */
#include "core/plan/planner.h"

#include "core/libraries/library.h"
#include "core/model/node/node_plan.h"

#include <string.h>

static struct fact exceeded_limit(const struct planner *planner, size_t node)
{
    const struct inventory *inventory = node_inventory(planner, node);

    if (inventory->exceeded_limit)
        return FACT(LIMIT_EXCEEDED, .error.text = inventory->exceeded_limit);
    for (size_t i = 0; !planner->targets->one_host && i < inventory->endpoint_count; i++)
        if (planner->targets->endpoints[node][i].status == ENDPOINT_UNTESTED &&
            !address_needs_scope(&inventory->endpoints[i].address))
            return FACT(TOO_MANY_ADDRESSES, .measured = (double)inventory->endpoint_count,
                        .expected = MAX_PROBED_ENDPOINTS);
    return FACT(NONE);
}

/* A choice among only some of the addresses could leave out the best network. */
bool is_within_limits(struct planner *planner)
{
    struct finding *finding = NULL;

    for (size_t node = 0; node < planner->step->node_count; node++)
        if (exceeded_limit(planner, node).kind != FACT_NONE)
            note_node(planner, &finding, FINDING_LIMIT_EXCEEDED, node, exceeded_limit(planner, node));
    return !finding;
}

static bool belongs_to(const struct library *library, const char *name)
{
    return starts_with_any(name, library->prefixes, COUNT_OF(library->prefixes));
}

/* The job's own variable hides a file's line already, and preferences only order what a file's list leaves. */
static bool could_override_file(const struct library *library, const struct variable *variable)
{
    const char *name = variable->name;

    return belongs_to(library, name) && !variable->seen &&
           (!library->prefer || streq(name, library->variable) || streq(name, library->exclude_variable) ||
            streq(name, library->family_variable));
}

static bool drop_variables(const struct library *library, struct node_variables *variables)
{
    const size_t before = variables->count;

    variables->count = 0;
    for (size_t i = 0; i < before; i++)
        if (!could_override_file(library, &variables->items[i]))
            variables->items[variables->count++] = variables->items[i];
    return variables->count < before;
}

/* On every node, so that they all still choose alike. */
static void leave_library(struct planner *planner, const struct library *library)
{
    struct finding *finding = NULL;
    bool dropped = false;

    for (size_t node = 0; node < planner->step->node_count; node++)
        if (list_has(node_inventory(planner, node)->unread_libraries, ",", library->name))
            note_node(planner, &finding, FINDING_LIMIT_EXCEEDED, node, FACT(FILES_UNREAD, .name = library->name));
    if (!finding)
        return;
    for (size_t node = 0; node < planner->step->node_count; node++)
        dropped |= drop_variables(library, &planner->plan.variables[node]);
    limit_by_use(planner, finding, dropped ? step_use(planner, library->use) : USE_NONE);
    /* A file might have made a setting harmless. */
    for (size_t i = 0; i < planner->plan.finding_count; i++) {
        const struct setting *setting = planner->plan.findings[i]->summary.setting;

        if (setting && belongs_to(library, setting->name))
            limit_by_use(planner, planner->plan.findings[i], USE_POSSIBLE);
    }
}

void leave_unread_libraries(struct planner *planner)
{
    for (size_t i = 0; all_libraries[i]; i++)
        leave_library(planner, all_libraries[i]);
}

static size_t stored_size(const char *string)
{
    return string ? strlen(string) + 1 : 0;
}

static bool fits_node_plan(const struct node_variables *variables)
{
    size_t size = 0;

    for (const struct variable *set = variables->items; set < variables->items + variables->count; set++)
        size +=
            stored_size(set->name) + stored_size(set->value) + stored_size(set->seen) + stored_size(set->conflicting);
    return variables->count <= MAX_ASSIGNMENTS && size < NODE_PLAN_STRINGS;
}

/* The job still needs the variables of its profiles and of `torch`. */
static void keep_requested(const struct inventory *inventory, struct node_variables *variables)
{
    const size_t before = variables->count;

    variables->count = 0;
    for (size_t i = 0; i < before; i++) {
        const struct variable *variable = &variables->items[i];
        const struct setting *setting = inventory_setting(inventory, variable->name);
        bool is_chosen = false;

        for (size_t library = 0; all_libraries[library]; library++)
            is_chosen |= belongs_to(all_libraries[library], variable->name);
        if (!is_chosen || (setting && setting->of_profile))
            variables->items[variables->count++] = *variable;
    }
}

void limit_variables(struct planner *planner)
{
    struct finding *finding = NULL;

    for (size_t node = 0; node < planner->step->node_count; node++)
        if (!fits_node_plan(&planner->plan.variables[node]))
            note_node(planner, &finding, FINDING_LIMIT_EXCEEDED, node,
                      FACT(TOO_MANY_VARIABLES, .measured = (double)planner->plan.variables[node].count,
                           .expected = MAX_ASSIGNMENTS));
    for (size_t node = 0; finding && node < planner->step->node_count; node++)
        keep_requested(node_inventory(planner, node), &planner->plan.variables[node]);
}

/* Characters that an editor or a web page adds, which a library takes as part of a name or value. */
#include "core/plan/checks/checks.h"

#include "core/libraries/library.h"
#include "core/util/string.h"

#include <string.h>

static enum fact_kind find_stray_character(const struct setting *setting)
{
    if (strchr(setting->value, '\r'))
        return FACT_CARRIAGE_RETURN;
    if (starts_with(setting->name, BYTE_ORDER_MARK))
        return FACT_BYTE_ORDER_MARK;
    if (strstr(setting->value, NO_BREAK_SPACE))
        return FACT_NO_BREAK_SPACE;
    if (has_curly_quote(setting->value))
        return FACT_CURLY_QUOTES;
    if (!setting->file || setting->of_profile)
        return FACT_NONE;
    if (intended_name(setting->name) != setting->name)
        return FACT_NAME_PREFIX;
    if (strstr(setting->value, " #") || strstr(setting->value, "\t#"))
        return FACT_TRAILING_COMMENT;
    return *setting->value && strchr("\"'", *setting->value) ? FACT_QUOTES : FACT_NONE;
}

static enum use use_of(const struct planner *planner, const struct setting *setting)
{
    const char *name = intended_name(setting->name);

    for (size_t i = 0; all_libraries[i]; i++)
        if (starts_with_any(name, all_libraries[i]->prefixes, COUNT_OF(all_libraries[i]->prefixes)))
            return step_use(planner, all_libraries[i]->use);
    return USE_POSSIBLE;
}

/* Such a character is the likely cause of any other finding about its setting. Returns whether there is one. */
static bool explain_findings(struct planner *planner)
{
    bool explained = false;

    for (size_t i = 0; i < planner->plan.finding_count; i++) {
        struct finding *finding = planner->plan.findings[i];
        const enum fact_kind stray =
            finding->summary.setting ? find_stray_character(finding->summary.setting) : FACT_NONE;

        if (stray != FACT_NONE) {
            finding->cause = stray;
            explained |= finding->severity >= SEVERITY_WARNING;
        }
    }
    return explained;
}

/* A file's other lines usually have the same fault, so one is reported. */
void check_characters(struct planner *planner)
{
    const struct inventory *inventory = node_inventory(planner, 0);

    if (explain_findings(planner))
        return;
    for (size_t i = 0; i < inventory->setting_count; i++) {
        const struct setting *setting = &inventory->settings[i];
        const enum fact_kind stray = find_stray_character(setting);

        if (stray != FACT_NONE && inventory_setting(inventory, setting->name) == setting &&
            use_of(planner, setting) != USE_NONE) {
            add_finding(planner, FINDING_SETTING_SYNTAX, FACT(STRAY_CHARACTER, .setting = setting))->cause = stray;
            return;
        }
    }
}

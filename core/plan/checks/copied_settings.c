/* Settings that are often copied from another cluster, and are known to slow NCCL. They are kept, and reported once. */
#include "core/plan/checks/checks.h"

#include "core/util/string.h"

/* Cloud vendors recommend many of NCCL's debugging variables, so only these values count. */
static const struct {
    const char *name, *values;
    bool needs_rdma;
} harmful[] = {
    {"NCCL_IB_DISABLE", "1", true}, {"NCCL_NET", "Socket", true}, {"NCCL_NET_GDR_LEVEL", "0 LOC", true},
    {"NCCL_P2P_DISABLE", "1"},      {"NCCL_P2P_LEVEL", "0 LOC"},  {"NCCL_SHM_DISABLE", "1"},
    {"NCCL_ALGO", "Ring Tree"},    /* one for all sizes */
    {"NCCL_PROTO", "LL LL128"},    /* LL has half the bandwidth, and a forced LL128 can corrupt data */
    {"NCCL_MAX_NCHANNELS", "1 2"}, /* too few to fill a link */
    {"NCCL_MAX_NRINGS", "1 2"},
};

static bool is_worth_naming(const struct planner *planner, const struct setting *setting)
{
    char value[16];

    /* The user cannot change what is in /etc, and a profile was chosen on purpose. */
    if (setting->of_profile || (setting->file && starts_with(setting->file, "/etc/")))
        return false;
    for (size_t i = 0; i < COUNT_OF(harmful); i++)
        for (const char *list = harmful[i].values;
             streq(setting->name, harmful[i].name) && list_next(&list, " ", value, sizeof value);)
            if (same_word(setting->value, value))
                return !harmful[i].needs_rdma || planner->plan.rdma == CHECK_PASSED;
    return false;
}

void check_copied_settings(struct planner *planner)
{
    const struct inventory *inventory = node_inventory(planner, 0);
    struct text names = text_new(planner->arena);

    /* A network plugin comes with settings of its own. */
    for (size_t i = 0; !planner->targets->rails.foreign && i < inventory->setting_count; i++) {
        const struct setting *setting = &inventory->settings[i];

        if (is_worth_naming(planner, setting) && inventory_setting(inventory, setting->name) == setting)
            text_item(&names, " ", arena_format(planner->arena, "%s=%.30s", setting->name, setting->value));
    }
    if (names.length > 0)
        add_detail(planner, add_finding(planner, FINDING_COPIED_SETTINGS, FACT(DEBUG_SETTINGS)),
                   FACT(SETTINGS, .found = names.string));
}

/* Debugging settings that are often copied from blogs. They are kept, and reported once. */
#include "core/plan/checks/checks.h"

#include "core/util/string.h"

#include <string.h>

static bool is_worth_naming(const struct planner *planner, const struct setting *setting)
{
    static const char *const debugging_aids =
        "ALGO PROTO MIN_NCHANNELS MAX_NCHANNELS MIN_NRINGS MAX_NRINGS BUFFSIZE NTHREADS NET_GDR_LEVEL NET_GDR_READ "
        "IB_QPS_PER_CONNECTION CHECKS_DISABLE PXN_DISABLE P2P_PXN_LEVEL P2P_DISABLE P2P_LEVEL SHM_DISABLE "
        "IB_PCI_RELAXED_ORDERING IB_MERGE_NICS NVLS_ENABLE CUMEM_ENABLE CUMEM_HOST_ENABLE DMABUF_ENABLE";

    /* The user cannot change what is in /etc, and a profile was chosen on purpose. */
    if (!starts_with(setting->name, "NCCL_") || setting->of_profile ||
        (setting->file && starts_with(setting->file, "/etc/")) ||
        (strstr(setting->name, "_DISABLE") && streq(setting->value, "0")))
        return false;
    if (streq(setting->name, "NCCL_IB_DISABLE") ||
        (streq(setting->name, "NCCL_NET") && streq(setting->value, "Socket")))
        return planner->plan.rdma == CHECK_PASSED;
    return list_has(debugging_aids, " ", setting->name + strlen("NCCL_"));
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

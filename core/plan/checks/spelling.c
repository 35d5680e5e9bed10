/* A misspelt variable is ignored in silence, and one library's list syntax means something else to another. */
#include "core/plan/checks/checks.h"

#include "core/util/string.h"

#include <string.h>

static const char *const known_names[] = {
    "NCCL_SOCKET_IFNAME",
    "NCCL_SOCKET_FAMILY",
    "NCCL_SOCKET_NTHREADS",
    "NCCL_NSOCKS_PERTHREAD",
    "NCCL_IB_HCA",
    "NCCL_IB_GID_INDEX",
    "NCCL_IB_DISABLE",
    "NCCL_IB_TIMEOUT",
    "NCCL_IB_RETRY_CNT",
    "NCCL_P2P_DISABLE",
    "NCCL_TOPO_FILE",
    "NCCL_DEBUG",
    "GLOO_SOCKET_IFNAME",
    "HCCL_SOCKET_IFNAME",
    "HCCL_SOCKET_FAMILY",
    "HCCL_IF_BASE_PORT",
    "UCX_NET_DEVICES",
    "UCX_IB_GID_INDEX",
    "FI_TCP_IFACE",
    "OMPI_MCA_btl_tcp_if_include",
    "OMPI_MCA_btl_tcp_if_exclude",
};

/* Real variables whose names are close to those above. */
static const char *const near_misses = "NCCL_PXN_DISABLE NCCL_TIMEOUT HCCL_DEBUG NCCL_DISABLE";

static const char *meant_name(const char *name)
{
    enum { SHORT_NAME = 14 };
    const char *meant = NULL;

    for (size_t i = 0; i < COUNT_OF(known_names); i++) {
        if (streq(name, known_names[i]) || list_has(near_misses, " ", name))
            return NULL;
        if (strncmp(name, known_names[i], 3) == 0 &&
            edit_distance(name, known_names[i]) <= (strlen(known_names[i]) <= SHORT_NAME ? 1U : 2U))
            meant = known_names[i];
    }
    return meant;
}

static const struct {
    const char *names, *foreign_characters, *form;
} grammars[] = {
    {"NCCL_SOCKET_IFNAME HCCL_SOCKET_IFNAME", "/* ;",
     "names or prefixes with commas, such as =eth0,eth1 or ^docker,lo"},
    {"NCCL_IB_HCA", "/* ;", "devices with commas, such as =mlx5_0:1,mlx5_1:1"},
    {"GLOO_SOCKET_IFNAME", "=^/* ;", "exact names with commas, such as eth0,eth1"},
    {"OMPI_MCA_btl_tcp_if_include OMPI_MCA_btl_tcp_if_exclude", "=^* ;",
     "names or IPv4 ranges with commas, such as eth0,10.1.0.0/16"},
    {"UCX_NET_DEVICES", "=/* ;",
     "exact names with commas, such as mlx5_0:1,eth0; only from UCX 1.21 on also a ^ or no port"},
    {"FI_TCP_IFACE", "=^/*, ;", "one exact name, such as eth0"},
};

static const char *right_form(const struct inventory *inventory, const struct setting *setting)
{
    for (size_t i = 0; i < COUNT_OF(grammars); i++) {
        if (!list_has(grammars[i].names, " ", setting->name))
            continue;
        bool foreign = strpbrk(setting->value, grammars[i].foreign_characters) || strstr(setting->value, ",^") ||
                       strstr(setting->value, ",=");

        /* UCX knows a device only with its port. */
        for (size_t p = 0; streq(setting->name, "UCX_NET_DEVICES") && p < inventory->rdma.port_count; p++)
            foreign |= list_has(setting->value, ",^", inventory->rdma.ports[p].device);
        return foreign ? grammars[i].form : NULL;
    }
    return NULL;
}

void check_spelling(struct planner *planner)
{
    const struct inventory *inventory = node_inventory(planner, 0);

    for (const struct setting *setting = inventory->settings; setting < inventory->settings + inventory->setting_count;
         setting++) {
        if (inventory_setting(inventory, setting->name) != setting)
            continue;
        const char *meant = meant_name(setting->name), *form = right_form(inventory, setting);

        if (meant)
            add_finding(planner, FINDING_MISSPELT_SETTING, FACT(MISSPELT, .setting = setting, .wanted = meant));
        if (form)
            add_finding(planner, FINDING_SETTING_SYNTAX, FACT(WRONG_SYNTAX, .setting = setting, .wanted = form));
    }
}

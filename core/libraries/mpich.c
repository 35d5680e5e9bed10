/* MPICH and its relatives. The interface variables are those of its ch3 device, since ch4 uses UCX or libfabric. */
#include "core/libraries/library.h"
#include "core/util/string.h"

#include <string.h>

/* Both of its variables have several other names, and MPICH aborts if one of each kind is set. */
static bool uses_tcp(const struct inventory *inventory)
{
    for (const struct setting *set = inventory->settings; set && set < inventory->settings + inventory->setting_count;
         set++)
        if (starts_with(set->name, "MPI") && !is_empty(set->value) && !streq(set->name, library_mpich.variable) &&
            (strstr(set->name, "_INTERFACE_HOSTNAME") || strstr(set->name, "_NETWORK_IFACE")))
            return false;
    return true;
}

static void select_interfaces(struct arena *arena, const struct inventory *inventory, const struct setting *setting,
                              struct selection *selection)
{
    if (setting)
        select_exact(arena, inventory, setting->value, selection);
    for (size_t i = 0; !setting && i < inventory->endpoint_count; i++) {
        if (inventory->endpoints[i].address.family == AF_INET && !endpoint_interface(inventory, i)->loopback) {
            selection->interfaces[inventory->endpoints[i].interface] = true;
            return;
        }
    }
}

static enum use use(const struct node *node)
{
    const char *libraries = node->resources.program.libraries;

    return libraries && linked_mpi(libraries) == MPI_OPEN_MPI ? USE_NONE : use_below_mpi(node);
}

enum use use_of_netmod(const struct node *node, enum netmod netmod)
{
    const uint32_t built = node->resources.program.loading.netmods;
    const char *named = inventory_value(&node->inventory, "MPIR_CVAR_CH4_NETMOD");

    if (!(built & netmod) || (!is_empty(named) && !same_word(named, netmod == NETMOD_UCX ? "ucx" : "ofi")))
        return USE_NONE;
    return built == netmod || !is_empty(named) ? USE_CERTAIN : USE_POSSIBLE;
}

static enum use needs_unlisted_transport(const struct node *node)
{
    const bool is_local = streq(inventory_value(&node->inventory, "I_MPI_FABRICS"), "shm");

    return is_local && node->resources.program.loading.is_intel_mpi ? USE_CERTAIN : USE_NONE;
}

const struct library library_mpich = {
    .name = "MPICH",
    .prefixes = {"MPIR_CVAR_", "MPIR_PARAM_", "MPICH_INTERFACE_", "MPICH_CH3_", "MPICH_NEMESIS_", "MPICH_NETWORK_",
                 "MPICH_OFI_NIC_", "I_MPI_FABRICS"},
    .variable = "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE",
    .conflicting = "MPIR_CVAR_CH3_INTERFACE_HOSTNAME",
    .most_names = 1,
    .prefers_ipv4 = true,
    .uses_tcp = uses_tcp,
    .only_where_worse = true,
    .use = use,
    .transport_variables = "I_MPI_FABRICS",
    .needs_unlisted_transport = needs_unlisted_transport,
    .select = select_interfaces,
};

/* libfabric's tcp and sockets providers, under MPICH and Intel MPI. Their variables mean nothing to the others. */
#include "core/libraries/library.h"

static bool uses_tcp(const struct inventory *inventory)
{
    return list_allows(inventory_value(inventory, "FI_PROVIDER"), "tcp,tcp;ofi_rxm,TCP");
}

static void select_interfaces(struct arena *arena, const struct inventory *inventory, const struct setting *setting,
                              struct selection *selection)
{
    if (setting)
        select_exact(arena, inventory, setting->value, selection);
    /* A name that the node lacks is ignored, or leaves later releases no address, so it is replaced like an exclusion.
     */
    selection->is_exclusion = selection->is_ignored = selection->missing != NULL;
    if (!setting || selection->is_exclusion)
        select_running(inventory, selection);
}

static bool uses_sockets(const struct inventory *inventory)
{
    return list_allows(inventory_value(inventory, "FI_PROVIDER"), "sockets");
}

static enum use needs_unlisted_transport(const struct node *node)
{
    static const struct transport_names providers = {"shm sm2", "verbs efa cxi psm2 opx",
                                                     "tcp sockets udp psm3 ucx mlx"};
    const struct setting *list = transport_setting(&library_libfabric, &node->inventory);

    if (!list || (starts_with(list->name, "I_MPI_") && !node->resources.program.loading.is_intel_mpi))
        return USE_NONE;
    return leaves_no_network(&node->inventory, list->value, &providers) ? use_of_netmod(node, NETMOD_OFI) : USE_NONE;
}

/* MPICH's OFI module picks this provider where no other offers all that it asks for. */
const struct library library_libfabric_sockets = {
    .name = "libfabric",
    .variable = "FI_SOCKETS_IFACE",
    .most_names = 1,
    .prefers_ipv4 = true,
    .uses_tcp = uses_sockets,
    .only_where_worse = true,
    .use = use_below_mpi,
    .select = select_interfaces,
};

const struct library library_libfabric = {
    .name = "libfabric",
    .prefixes = {"FI_", "I_MPI_OFI_PROVIDER"},
    .variable = "FI_TCP_IFACE",
    .most_names = 1,
    .prefers_ipv4 = true,
    .uses_tcp = uses_tcp,
    .transport_variables = "I_MPI_OFI_PROVIDER FI_PROVIDER",
    .needs_unlisted_transport = needs_unlisted_transport,
    .only_where_worse = true,
    .use = use_below_mpi,
    .select = select_interfaces,
};

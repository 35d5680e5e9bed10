/* libfabric's tcp provider, under MPICH's ch4 and Intel MPI. Its variable means nothing to the RDMA providers. */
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
    /* It ignores a name that the node lacks, so that is replaced as an exclusion would be. */
    selection->is_exclusion = selection->is_ignored = selection->missing != NULL;
    if (!setting || selection->is_exclusion)
        select_running(inventory, selection);
}

const struct library library_libfabric = {
    .name = "libfabric",
    .prefixes = {"FI_"},
    .variable = "FI_TCP_IFACE",
    .most_names = 1,
    .prefers_ipv4 = true,
    .uses_tcp = uses_tcp,
    .only_where_worse = true,
    .use = use_below_mpi,
    .select = select_interfaces,
};

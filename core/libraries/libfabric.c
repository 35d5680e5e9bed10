/* libfabric's tcp and sockets providers, under MPICH's ch4 and Intel MPI. Their variables mean nothing to the RDMA
 * providers. */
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

static bool uses_sockets(const struct inventory *inventory)
{
    return list_allows(inventory_value(inventory, "FI_PROVIDER"), "sockets");
}

/* Intel MPI loads libfabric only once it runs. */
static enum use needs_unlisted_transport(const struct node *node)
{
    const struct program *program = &node->resources.program;

    if (!leaves_no_network(&node->inventory, inventory_value(&node->inventory, "FI_PROVIDER"),
                           "tcp sockets udp net psm3 mlx ucx ofi_", "shm sm2"))
        return USE_NONE;
    return mpich_links_only(program, "libfabric", "libucp") ? USE_CERTAIN
           : mpich_links_only(program, "libc.", "libucp")   ? USE_POSSIBLE
                                                            : USE_NONE;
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
    .prefixes = {"FI_"},
    .variable = "FI_TCP_IFACE",
    .most_names = 1,
    .prefers_ipv4 = true,
    .uses_tcp = uses_tcp,
    .transport_variable = "FI_PROVIDER",
    .needs_unlisted_transport = needs_unlisted_transport,
    .only_where_worse = true,
    .use = use_below_mpi,
    .select = select_interfaces,
};

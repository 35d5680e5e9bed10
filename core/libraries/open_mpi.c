/* Open MPI's TCP transport. 4.1 and 5 read its parameters alike. */
#include "core/libraries/library.h"

#include "core/util/string.h"

#include <ctype.h>
#include <string.h>

static bool uses_tcp(const struct inventory *inventory)
{
    return list_allows(inventory_value(inventory, "OMPI_MCA_btl"), "tcp") &&
           list_allows(inventory_value(inventory, "OMPI_MCA_pml"), "ob1");
}

/* An entry that starts with no letter is an IPv4 range. A bare address is not valid, and matches nothing. */
static void mark_range(const struct inventory *inventory, const char *entry, bool mark, struct selection *selection)
{
    struct address range;

    if (!strchr(entry, '/') || !address_parse(entry, &range) || range.family != AF_INET)
        return;
    for (size_t i = 0; i < inventory->endpoint_count; i++)
        if (address_within(&inventory->endpoints[i].address, &range))
            selection->interfaces[inventory->endpoints[i].interface] = mark;
}

static void select_included(struct arena *arena, const struct inventory *inventory, const char *list,
                            struct selection *selection)
{
    char entry[MAX_ENTRY];

    while (list_next(&list, ",", entry, sizeof entry)) {
        if (isalpha((unsigned char)*entry))
            select_exact(arena, inventory, entry, selection);
        else
            mark_range(inventory, entry, true, selection);
    }
}

/* Names are exact in the include list, but prefixes here. */
static void select_not_excluded(const struct inventory *inventory, const char *list, struct selection *selection)
{
    char entry[MAX_ENTRY];

    for (size_t i = 0; i < inventory->interface_count; i++)
        selection->interfaces[i] = has_global_address(inventory, i);
    while (list_next(&list, ",", entry, sizeof entry)) {
        mark_range(inventory, entry, false, selection);
        for (size_t i = 0; i < inventory->interface_count; i++)
            if (starts_with(inventory->interfaces[i].name, entry))
                selection->interfaces[i] = false;
    }
}

static bool selects_any(const struct inventory *inventory, const struct selection *selection)
{
    return memchr(selection->interfaces, true, inventory->interface_count) != NULL;
}

/* It drops each range that matches nothing, and takes a list that is left empty for no list. */
static void select_interfaces(struct arena *arena, const struct inventory *inventory, const struct setting *setting,
                              struct selection *selection)
{
    selection->is_exclusion = setting && streq(setting->name, library_open_mpi.exclude_variable);
    if (setting && !selection->is_exclusion) {
        select_included(arena, inventory, setting->value, selection);
        selection->is_ignored = !selection->missing && !selects_any(inventory, selection);
    }
    if (!setting || selection->is_exclusion || selection->is_ignored)
        select_not_excluded(inventory, selection->is_exclusion ? setting->value : "127.0.0.1/8,sppp", selection);
}

/* Any exclude list replaces the default one, and with it the exclusion of loopback. */
static const char *extend(struct arena *arena, const char *list, const char *names)
{
    const bool has_loopback = list_has(list, ",", "lo") || strstr(list, "127.0.0.") || list_has(names, ",", "lo");

    return arena_format(arena, "%s%s%s%s", list, *list ? "," : "", has_loopback ? "" : "127.0.0.1/8,", names);
}

const struct library library_open_mpi = {
    .name = "Open MPI",
    .variable = "OMPI_MCA_btl_tcp_if_include",
    .exclude_variable = "OMPI_MCA_btl_tcp_if_exclude",
    .family_variable = "OMPI_MCA_btl_tcp_disable_family",
    .only_ipv4 = "6",
    .only_ipv6 = "4",
    .prefers_ipv4 = true,
    .uses_all_addresses = true,
    .binds_source = true,
    .takes_subnets = true,
    .only_where_worse = true,
    .uses_tcp = uses_tcp,
    .select = select_interfaces,
    .extend = extend,
};

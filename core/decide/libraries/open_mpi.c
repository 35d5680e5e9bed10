/* Open MPI's TCP transport. 4.1 and 5 read its parameters alike. */
#include "core/decide/libraries/library.h"

#include "core/base/string.h"

#include <ctype.h>
#include <string.h>

static bool uses_tcp(const struct survey *survey)
{
    return list_allows(survey_value(survey, "OMPI_MCA_btl"), "tcp") &&
           list_allows(survey_value(survey, "OMPI_MCA_pml"), "ob1");
}

/* An entry that starts with no letter is an IPv4 range. A bare address is not valid, and matches nothing. */
static void mark_range(const struct survey *survey, const char *entry, bool mark, struct selection *selection)
{
    struct address range;

    if (!strchr(entry, '/') || !address_parse(entry, &range) || range.family != AF_INET)
        return;
    for (size_t i = 0; i < survey->endpoint_count; i++)
        if (address_within(&survey->endpoints[i].address, &range))
            selection->interfaces[survey->endpoints[i].interface] = mark;
}

static void select_included(struct arena *arena, const struct survey *survey, const char *list,
                            struct selection *selection)
{
    char entry[MAX_ENTRY];

    while (list_next(&list, ",", entry, sizeof entry)) {
        if (isalpha((unsigned char)*entry))
            select_exact(arena, survey, entry, selection);
        else
            mark_range(survey, entry, true, selection);
    }
}

/* Names are exact in the include list, but prefixes here. */
static void select_not_excluded(const struct survey *survey, const char *list, struct selection *selection)
{
    char entry[MAX_ENTRY];

    for (size_t i = 0; i < survey->interface_count; i++)
        selection->interfaces[i] = has_global_address(survey, i);
    while (list_next(&list, ",", entry, sizeof entry)) {
        mark_range(survey, entry, false, selection);
        for (size_t i = 0; i < survey->interface_count; i++)
            if (starts_with(survey->interfaces[i].name, entry))
                selection->interfaces[i] = false;
    }
}

static bool selects_any(const struct survey *survey, const struct selection *selection)
{
    return memchr(selection->interfaces, true, survey->interface_count) != NULL;
}

/* It drops each range that matches nothing, and takes a list that is left empty for no list. */
static void select_interfaces(struct arena *arena, const struct survey *survey, const struct setting *setting,
                              struct selection *selection)
{
    selection->is_exclusion = setting && streq(setting->name, library_open_mpi.exclude_variable);
    if (setting && !selection->is_exclusion) {
        select_included(arena, survey, setting->value, selection);
        selection->is_ignored = !selection->missing && !selects_any(survey, selection);
    }
    if (!setting || selection->is_exclusion || selection->is_ignored)
        select_not_excluded(survey, selection->is_exclusion ? setting->value : "127.0.0.1/8,sppp", selection);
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

#include "core/decide/libraries/library.h"

#include "core/base/string.h"

#include <string.h>

size_t first_endpoint(const struct survey *survey, size_t interface, uint8_t family)
{
    for (size_t i = 0; i < survey->endpoint_count; i++)
        if (survey->endpoints[i].interface == interface &&
            (family == AF_UNSPEC || survey->endpoints[i].address.family == family))
            return i;
    return NONE;
}

bool has_global_address(const struct survey *survey, size_t interface)
{
    for (size_t i = 0; i < survey->endpoint_count; i++)
        if (survey->endpoints[i].interface == interface && !address_needs_scope(&survey->endpoints[i].address))
            return true;
    return false;
}

void select_exact(struct arena *arena, const struct survey *survey, const char *list, struct selection *selection)
{
    char name[MAX_ENTRY];

    while (list_next(&list, ",", name, sizeof name)) {
        name[strcspn(name, ":")] = '\0'; /* an alias counts as its interface */
        const size_t interface = survey_find_interface(survey, name);

        if (interface != NONE && first_endpoint(survey, interface, AF_UNSPEC) != NONE)
            selection->interfaces[interface] = true;
        else if (!selection->missing)
            selection->missing = arena_copy(arena, name);
    }
}

void select_by_host_name(const struct survey *survey, struct selection *selection)
{
    const size_t endpoint = survey_find_endpoint(survey, &survey->own_name);

    if (endpoint != NONE)
        selection->interfaces[survey->endpoints[endpoint].interface] = true;
}

void select_running(const struct survey *survey, struct selection *selection)
{
    for (size_t i = 0; i < survey->interface_count; i++)
        selection->interfaces[i] =
            survey->interfaces[i].carrier && !survey->interfaces[i].loopback && has_global_address(survey, i);
}

bool list_allows(const char *list, const char *names)
{
    char name[MAX_ENTRY];
    bool listed = false;

    if (is_empty(list))
        return true;
    const bool negated = *list == '^';
    while (list_next(&names, ",", name, sizeof name))
        listed |= list_has(list + negated, ", ", name);
    return listed != negated;
}

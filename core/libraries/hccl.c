/* HCCL, on Huawei Ascend. This is its host interface only: the NPUs' own ports are invisible to the host. */
#include "core/libraries/library.h"

#include "core/util/string.h"

#include <string.h>

static bool uses_tcp(const struct inventory *inventory)
{
    return inventory->hccl.active;
}

/* Unset, it takes other names in alphabetical order, then docker, then lo. */
static bool precedes(const char *a, const char *b)
{
    const int order =
        2 * (starts_with(a, "lo") - starts_with(b, "lo")) + starts_with(a, "docker") - starts_with(b, "docker");

    return (order ? order : strcmp(a, b)) < 0;
}

static void select_interfaces(struct arena *arena, const struct inventory *inventory, const struct setting *setting,
                              struct selection *selection)
{
    size_t first = NONE;

    (void)arena;
    selection->is_exclusion = setting && *setting->value == '^';
    for (size_t i = 0; i < inventory->interface_count; i++) {
        const char *name = inventory->interfaces[i].name;

        if (!has_global_address(inventory, i) || (setting && !nccl_list_matches(setting->value, name, 0)))
            continue;
        if (selection->is_exclusion)
            selection->interfaces[i] = true;
        else if (first == NONE || (!setting && precedes(name, inventory->interfaces[first].name)))
            first = i;
    }
    if (first != NONE)
        selection->interfaces[first] = true;
}

static const char *extend(struct arena *arena, const char *list, const char *names)
{
    return arena_format(arena, "%s,%s", list, names);
}

static enum use use(const struct node *node)
{
    return program_has(&node->resources.program, "libhccl") ? USE_CERTAIN
                                                            : use_without_evidence(&node->resources.program);
}

const struct library library_hccl = {
    .name = "HCCL",
    .prefixes = {"HCCL_"},
    .variable = "HCCL_SOCKET_IFNAME",
    .conflicting = "HCCL_IF_IP",
    .list_prefix = "=",
    .most_names = 1,
    .prefers_ipv4 = true,
    .uses_tcp = uses_tcp,
    .use = use,
    .select = select_interfaces,
    .extend = extend,
};

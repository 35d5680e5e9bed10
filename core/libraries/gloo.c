#include "core/libraries/library.h"

#include <string.h>

static void select_interfaces(struct arena *arena, const struct inventory *inventory, const struct setting *setting,
                              struct selection *selection)
{
    if (setting && strlen(setting->value) > 1) {
        select_exact(arena, inventory, setting->value, selection);
        return;
    }
    /* PyTorch ignores a value of one character, so it is replaced as an exclusion would be. */
    selection->is_exclusion = setting != NULL;
    const size_t endpoint = inventory_find_endpoint(inventory, &inventory->own_name); /* its default is the host name */
    if (endpoint != NONE)
        selection->interfaces[inventory->endpoints[endpoint].interface] = true;
}

const struct library library_gloo = {
    .name = "Gloo",
    .prefixes = {"GLOO_"},
    .variable = "GLOO_SOCKET_IFNAME",
    .select = select_interfaces,
};

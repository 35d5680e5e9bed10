#include "core/decide/site_lists.h"

#include <stdio.h>

bool lists_endpoint(const struct net_list *list, const struct survey *survey, size_t endpoint)
{
    return net_list_has_name(list, endpoint_interface(survey, endpoint)->name) ||
           net_list_has_address(list, &survey->endpoints[endpoint].address);
}

bool lists_port(const struct net_list *list, const struct rdma_port *port)
{
    char name[2 * MAX_NET_LENGTH];

    if (list->count == 0)
        return false;
    for (size_t i = 0; port->link_layer == LINK_ETHERNET && i < port->gid_count; i++)
        if (net_list_has_name(list, port->gids[i].netdev) || net_list_has_address(list, &port->gids[i].address))
            return true;
    snprintf(name, sizeof name, "%s:%u", port->device, port->number);
    return net_list_has_name(list, name) || net_list_has_name(list, port->device);
}

/* Whether a list of networks, such as the site's `never`, names an address or an RDMA port. */
#pragma once

#include "core/base/net_list.h"
#include "core/survey/survey.h"

bool lists_endpoint(const struct net_list *list, const struct survey *survey, size_t endpoint);

/* By its device, with or without the port's number; or on RoCE by an interface or address of its own. */
bool lists_port(const struct net_list *list, const struct rdma_port *port);

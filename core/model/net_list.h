/* Networks as people name them: by an interface, an RDMA device or a subnet. */
#pragma once

#include "core/util/net/address.h"

enum { MAX_NETS = 16, MAX_NET_LENGTH = 64 };

struct net_list {
    char items[MAX_NETS][MAX_NET_LENGTH];
    size_t count;
};

/* The error is the end of a sentence that starts with the list's name. */
bool net_list_add(struct net_list *list, const char *item, size_t longest_name, struct error *error);

bool net_list_has_name(const struct net_list *list, const char *name);
bool net_list_has_address(const struct net_list *list, const struct address *address);

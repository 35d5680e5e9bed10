#include "core/model/net_list.h"

#include "core/util/string.h"

#include <string.h>

bool net_list_add(struct net_list *list, const char *item, size_t longest_name, struct error *error)
{
    struct address subnet;
    const bool is_name = *item && strlen(item) <= longest_name && !strpbrk(item, "/ \t\n^=*\"'");

    if (!address_parse(item, &subnet) && !is_name)
        return FAIL(error, "takes an interface name such as ib0, or a subnet such as 10.1.0.0/16, not '%.60s'", item);
    if (list->count == MAX_NETS)
        return FAIL(error, "can name at most %d networks", MAX_NETS);
    string_copy(list->items[list->count++], MAX_NET_LENGTH, item);
    return true;
}

bool net_list_has_name(const struct net_list *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++)
        if (same_word(list->items[i], name))
            return true;
    return false;
}

bool net_list_has_address(const struct net_list *list, const struct address *address)
{
    struct address subnet;

    for (size_t i = 0; i < list->count; i++)
        if (address_parse(list->items[i], &subnet) && address_within(address, &subnet))
            return true;
    return false;
}

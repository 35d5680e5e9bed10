#include "core/model/step.h"

#include "core/util/string.h"

size_t find_node(const struct node *nodes, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (streq(nodes[i].inventory.name, name))
            return i;
    return NONE;
}

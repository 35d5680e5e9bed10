/* Agents send only the libraries' variables and the profile's. This hides those of them that could still be secret. */
#include "core/capture/capture.h"

#include "core/inventory/inventory.h"

#include <string.h>

bool may_be_secret(const char *variable)
{
    static const char *const parts[] = {"TOKEN", "SECRET", "PASSW",     "CREDENTIAL", "AUTH",
                                        "_KEY",  "APIKEY", "RDZV_CONF", "_rsh_"};

    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (strcasestr(variable, parts[i]))
            return true;
    return !is_inventory_setting(variable);
}

/* Equal values get the same number, because the plan compares them between nodes. */
static const char *hide(struct arena *arena, json_t *numbers, const char *value)
{
    if (is_empty(value))
        return value;
    if (!json_object_get(numbers, value))
        json_object_set_new_nocheck(numbers, value, json_integer((json_int_t)json_object_size(numbers) + 1));
    return arena_format(arena, "(hidden %ju)", (uintmax_t)json_get_number(numbers, value, UINT64_MAX));
}

static struct node *hide_in_nodes(struct arena *arena, json_t *numbers, const struct node *nodes, size_t count)
{
    struct node *copies = ARENA_NEW(arena, struct node, count);

    for (size_t node = 0; node < count; node++) {
        copies[node] = nodes[node];
        struct inventory *inventory = &copies[node].inventory;
        struct parameter *config = &inventory->rendezvous.server_config;

        inventory->settings = ARENA_NEW(arena, struct setting, inventory->setting_count);
        for (size_t i = 0; i < inventory->setting_count; i++) {
            struct setting *setting = &inventory->settings[i];

            *setting = nodes[node].inventory.settings[i];
            if (may_be_secret(setting->name))
                setting->value = hide(arena, numbers, setting->value);
        }
        if (!config->is_default)
            config->value = hide(arena, numbers, config->value);
    }
    return copies;
}

struct step without_secrets(struct arena *arena, const struct step *step)
{
    json_t *numbers = json_object();
    struct step copy = *step;

    copy.nodes = hide_in_nodes(arena, numbers, step->nodes, step->node_count);
    copy.job.nodes = hide_in_nodes(arena, numbers, step->job.nodes, step->job.count);
    json_decref(numbers);
    return copy;
}

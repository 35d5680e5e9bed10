#include "core/coordinator/job/messages.h"

#include "core/rpc/inventory_record.h"
#include "core/rpc/messages.h"

#include <string.h>

const char *job_nodes_to_text(struct arena *arena, const struct job_nodes *nodes)
{
    json_t *list = json_array();

    for (const struct node *node = nodes->nodes; node < nodes->nodes + nodes->count; node++) {
        const struct results_message results = {node->probe_results};

        json_array_append_new(list, json_pack("[oo]", record_to_rows(inventory_fields, &node->inventory),
                                              record_to_rows(results_message_fields, &results)));
    }
    return json_compact(arena, json_pack("{sosIso}", "nodes", list, "probed_ms", (json_int_t)nodes->probed_ms,
                                         "failure", json_text(nodes->failure)));
}

bool job_nodes_from_text(struct arena *arena, const char *text, size_t size, struct job_nodes *nodes)
{
    json_t *json = json_loadb(text, size, 0, NULL);
    const json_t *list = json_object_get(json, "nodes");
    bool valid = json_is_array(list) && json_array_size(list) <= MAX_NODES;

    *nodes = (struct job_nodes){.probed_ms = (uint32_t)json_get_number(json, "probed_ms", UINT32_MAX),
                                .failure = json_get_text(arena, json, "failure", NULL)};
    for (size_t i = 0; valid && i < json_array_size(list); i++) {
        const json_t *item = json_array_get(list, i);
        struct node *node = ARENA_PUSH(arena, nodes->nodes, nodes->count);
        struct results_message results = {0};
        struct error ignored;

        valid = inventory_from_json(arena, json_array_get(item, 0), &node->inventory, &ignored) &&
                record_from_json(arena, results_message_fields, json_array_get(item, 1), &results, &ignored);
        node->first_rank = (uint32_t)i;
        node->probe_results = results.probe_results;
    }
    json_decref(json);
    return valid;
}

bool job_nodes_send(int fd, const char *text, int64_t deadline)
{
    const uint64_t size = strlen(text);

    return send_whole(fd, &size, sizeof size, deadline) && send_whole(fd, text, size, deadline);
}

bool job_nodes_receive(struct arena *arena, int fd, struct job_nodes *nodes, int64_t deadline)
{
    enum { MAX_SIZE = 256 * 1024 * 1024 };
    struct arena scratch = {0};
    uint64_t size = 0;

    if (!receive_whole(fd, &size, sizeof size, deadline) || size > MAX_SIZE)
        return false;
    char *text = arena_alloc(&scratch, size + 1, 1);
    const bool valid = receive_whole(fd, text, size, deadline) && job_nodes_from_text(arena, text, size, nodes);

    arena_free(&scratch);
    return valid;
}

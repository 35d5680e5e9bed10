#include "core/diagnose/ras.h"

#include <string.h>

/* The JSON follows the answers to the earlier commands. NCCL 2.28 leaves out a comma for each missing rank. */
static json_t *parse_reply(struct arena *arena, const char *reply)
{
    const char *start = strchr(reply, '{');
    char *text = arena_copy(arena, start ? start : "");

    for (char *at = text; (at = strstr(at, "\"nvml_dev\":"));) {
        at += strlen("\"nvml_dev\":");
        at += strspn(at, " ");
        at += strspn(at, "-0123456789");
        if (strspn(at, " \n") > 0 && at[strspn(at, " \n")] == '"')
            *at = ',';
    }
    return json_loads(text, JSON_DISABLE_EOF_CHECK, NULL);
}

static uint64_t count_of(const json_t *rank, const char *operation)
{
    return json_get_number(json_object_get(rank, "collective_counts"), operation, INT64_MAX);
}

static void add_ranks_behind(struct arena *arena, struct ras_sample *sample, const json_t *ranks, const char *operation)
{
    uint64_t most = 0;

    for (size_t i = 0; i < json_array_size(ranks); i++)
        most = LARGER(most, count_of(json_array_get(ranks, i), operation));
    for (size_t i = 0; i < json_array_size(ranks); i++) {
        const json_t *rank = json_array_get(ranks, i);
        struct ras_rank behind = {(uint32_t)json_get_number(rank, "pid", UINT32_MAX),
                                  .count = count_of(rank, operation), .peer_count = most};

        if (behind.count == most || !address_parse(json_get_text(arena, rank, "host", ""), &behind.host))
            continue;
        behind.operation = arena_copy(arena, operation);
        *ARENA_PUSH(arena, sample->behind, sample->behind_count) = behind;
    }
}

static struct ras_sample find_ranks_behind(struct arena *arena, const char *reply)
{
    enum { MOST_OPERATIONS = 16 };
    json_t *status = parse_reply(arena, reply);
    const json_t *communicators = json_object_get(status, "communicators");
    struct ras_sample sample = {0};

    for (size_t i = 0; i < json_array_size(communicators); i++) {
        const json_t *ranks = json_object_get(json_array_get(communicators, i), "ranks");
        json_t *counts = json_object_get(json_array_get(ranks, 0), "collective_counts");
        size_t seen = 0;

        for (void *at = json_object_iter(counts); at && seen++ < MOST_OPERATIONS;
             at = json_object_iter_next(counts, at))
            add_ranks_behind(arena, &sample, ranks, json_object_iter_key(at));
    }
    json_decref(status);
    return sample;
}

/* Counts differ all the time while they move. */
struct ras_sample compare_ras_replies(struct arena *arena, const char *earlier, const char *later)
{
    const struct ras_sample before = find_ranks_behind(arena, earlier), after = find_ranks_behind(arena, later);
    bool same = before.behind_count == after.behind_count;

    for (size_t i = 0; same && i < after.behind_count; i++)
        same = before.behind[i].pid == after.behind[i].pid && before.behind[i].count == after.behind[i].count &&
               before.behind[i].peer_count == after.behind[i].peer_count;
    return same ? after : (struct ras_sample){0};
}

#include "core/report/placement.h"

#include "core/runtime/text.h"

#include <string.h>

enum { COLUMNS = 7 };

static const char *gpu_cell(struct arena *arena, const struct place_request *request,
                            const struct task_binding *binding)
{
    struct text cell = text_new(arena);

    for (size_t i = 0; i < binding->gpu_count; i++)
        text_add(&cell, "%s%u", i ? "," : "", request->gpus->gpus[binding->gpus[i]]);
    if (binding->gpu_count == 1)
        text_add(&cell, " (%s)", request->topology->gpus[request->gpus->gpus[binding->gpus[0]]].pci);
    return cell.length ? cell.string : "-";
}

static const char *nic_cell(struct arena *arena, const struct place_request *request,
                            const struct task_binding *binding)
{
    struct text cell = text_new(arena);

    for (size_t i = 0; i < binding->nic_count; i++) {
        const struct device *nic = &request->topology->nics[binding->nics[i]];

        text_item(&cell, ",", *nic->name ? printable(arena, nic->name) : nic->pci);
    }
    return cell.length ? cell.string : "-";
}

const char *placement_table(struct arena *arena, const struct place_request *request,
                            const struct task_binding *bindings)
{
    const char *const heading[COLUMNS] = {
        "TASK", "CPUS", "NUMA", "GPU", "GPU TO CPUS", "NIC", request->gpus->count ? "NIC TO GPU" : "NIC TO CPUS"};
    const size_t rows = request->tasks + 1;
    const char **cells = ARENA_NEW(arena, const char *, rows *COLUMNS);
    size_t widths[COLUMNS] = {0};
    struct text table = text_new(arena);

    memcpy(cells, heading, sizeof heading);
    for (size_t task = 0; task < request->tasks; task++) {
        const struct task_binding *binding = &bindings[task];
        const char *const row[COLUMNS] = {
            arena_format(arena, "%zu", task),
            arena_copy(arena, bitset_format(&binding->cpus).text),
            arena_copy(arena, bitset_format(&binding->numas).text),
            gpu_cell(arena, request, binding),
            binding->gpu_count ? distance_name(binding->distance) : "-",
            nic_cell(arena, request, binding),
            binding->nic_count ? distance_name(binding->nic_distance) : "-",
        };

        memcpy(&cells[(task + 1) * COLUMNS], row, sizeof row);
    }
    for (size_t i = 0; i < rows * COLUMNS; i++)
        widths[i % COLUMNS] = LARGER(widths[i % COLUMNS], strlen(cells[i]));
    for (size_t i = 0; i < rows * COLUMNS; i++) {
        if (i % COLUMNS == COLUMNS - 1)
            text_add(&table, "%s\n", cells[i]);
        else
            text_add(&table, "%-*s  ", (int)widths[i % COLUMNS], cells[i]);
    }
    return table.string;
}

static json_t *binding_json(const struct place_request *request, const struct task_binding *binding, size_t task)
{
    json_t *numas = json_array(), *gpus = json_array(), *nics = json_array();

    for (size_t numa = bitset_next(&binding->numas, 0); numa != NONE; numa = bitset_next(&binding->numas, numa + 1))
        json_array_append_new(numas, json_integer((json_int_t)numa));
    for (size_t i = 0; i < binding->gpu_count; i++) {
        const uint8_t gpu = request->gpus->gpus[binding->gpus[i]];

        json_array_append_new(gpus, json_pack("{si ss}", "index", gpu, "pci", request->topology->gpus[gpu].pci));
    }
    for (size_t i = 0; i < binding->nic_count; i++) {
        const struct device *nic = &request->topology->nics[binding->nics[i]];

        json_array_append_new(nics,
                              json_pack("{so ss}", "name", json_text(*nic->name ? nic->name : NULL), "pci", nic->pci));
    }
    return json_pack("{sI ss so so so ss? ss?}", "local_rank", (json_int_t)task, "cpus",
                     bitset_format(&binding->cpus).text, "numa", numas, "gpus", gpus, "nics", nics, "gpu_distance",
                     binding->gpu_count ? distance_name(binding->distance) : NULL, "nic_distance",
                     binding->nic_count ? distance_name(binding->nic_distance) : NULL);
}

json_t *placement_json(const struct place_request *request, const struct task_binding *bindings)
{
    json_t *tasks = json_array();

    for (size_t task = 0; task < request->tasks; task++)
        json_array_append_new(tasks, binding_json(request, &bindings[task], task));
    return json_pack("{so}", "tasks", tasks);
}

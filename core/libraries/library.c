#include "core/libraries/library.h"

#include "core/util/os/task_files.h"

#include <string.h>
#include <unistd.h>

const struct library *const all_libraries[] = {&library_nccl,  &library_open_mpi,  &library_ucx,
                                               &library_gloo,  &library_libfabric, &library_libfabric_sockets,
                                               &library_mpich, &library_hccl,      NULL};

bool is_library_setting(const char *name)
{
    for (size_t i = 0; all_libraries[i]; i++)
        if (starts_with_any(name, all_libraries[i]->prefixes, COUNT_OF(all_libraries[i]->prefixes)))
            return true;
    return false;
}

void add_config_file(struct config_files *files, const char *folder, const char *name)
{
    if (folder)
        strings_add(files->arena, &files->paths, arena_format(files->arena, "%s%s", folder, name));
}

bool add_listed_files(struct config_files *files, const char *list)
{
    char path[PATH_MAX];

    for (const char *rest = list; list_next(&rest, ",:", path, sizeof path);)
        add_config_file(files, path, "");
    return !is_empty(list);
}

const char *etc_beside(struct config_files *files, const char *search_path, const char *file, const char *wanted)
{
    struct file_path found, real;

    if (!find_task_file(environment_get(files->job, search_path), file, F_OK, &found) ||
        !task_real_path(found.text, &real))
        return NULL;
    const char *etc = arena_format(files->arena, "%.*s../etc", (int)(path_name(real.text) - real.text), real.text);
    if (!task_real_path(etc, &real) || !find_task_file(real.text, wanted, F_OK, &found))
        return NULL;
    return arena_copy(files->arena, real.text);
}

bool has_global_address(const struct inventory *inventory, size_t interface)
{
    for (size_t i = 0; i < inventory->endpoint_count; i++)
        if (inventory->endpoints[i].interface == interface && !address_needs_scope(&inventory->endpoints[i].address))
            return true;
    return false;
}

bool has_address(const struct inventory *inventory, size_t interface)
{
    for (size_t i = 0; i < inventory->endpoint_count; i++)
        if (inventory->endpoints[i].interface == interface)
            return true;
    return false;
}

void select_exact(struct arena *arena, const struct inventory *inventory, const char *list, struct selection *selection)
{
    char name[MAX_ENTRY];

    while (list_next(&list, ",", name, sizeof name)) {
        name[strcspn(name, ":")] = '\0'; /* an alias counts as its interface */
        const size_t interface = inventory_find_interface(inventory, name);

        if (has_address(inventory, interface))
            selection->interfaces[interface] = true;
        else if (!selection->missing)
            selection->missing = arena_copy(arena, name);
    }
}

void select_running(const struct inventory *inventory, struct selection *selection)
{
    for (size_t i = 0; i < inventory->interface_count; i++)
        selection->interfaces[i] =
            inventory->interfaces[i].carrier && !inventory->interfaces[i].loopback && has_global_address(inventory, i);
}

bool list_allows(const char *list, const char *names)
{
    char name[MAX_ENTRY];
    bool listed = false;

    if (is_empty(list))
        return true;
    const bool negated = *list == '^';
    while (list_next(&names, ",", name, sizeof name))
        listed |= list_has(list + negated, ", ", name);
    return listed != negated;
}

enum use use_without_evidence(const struct program *program)
{
    return program->is_self_contained ? USE_NONE : USE_POSSIBLE;
}

enum use use_below_mpi(const struct node *node)
{
    const struct program *program = &node->resources.program;

    return program_uses_mpi(program) ? USE_POSSIBLE : use_without_evidence(program);
}

bool has_fabric(const struct inventory *inventory)
{
    return inventory->rdma.port_count > 0 || inventory->rdma.untested || inventory->has_slingshot;
}

bool leaves_no_network(const struct inventory *inventory, const char *list, const struct transport_names *names)
{
    char name[MAX_ENTRY];

    if (is_empty(list))
        return false;
    if (*list == '^') {
        for (const char *over_ip = names->over_ip; list_next(&over_ip, " ", name, sizeof name);)
            if (list_allows(list, name))
                return false;
        return !has_fabric(inventory);
    }
    while (list_next(&list, ", ", name, sizeof name)) {
        name[strcspn(name, ";")] = '\0'; /* as in "verbs;ofi_rxm" */
        if (!list_has(names->local, " ", name) && (has_fabric(inventory) || !list_has(names->over_fabric, " ", name)))
            return false;
    }
    return true;
}

const struct setting *transport_setting(const struct library *library, const struct inventory *inventory)
{
    const struct setting *setting = NULL;
    char name[64];

    for (const char *names = library->transport_variables; !setting && list_next(&names, " ", name, sizeof name);)
        setting = inventory_setting(inventory, name);
    return setting;
}

const char *intended_name(const char *name)
{
    name += strspn(name, BYTE_ORDER_MARK " \t");
    return starts_with(name, "export ") ? name + strlen("export") + strspn(name + strlen("export"), " ") : name;
}

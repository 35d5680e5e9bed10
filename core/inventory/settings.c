/* Finds explicit settings wherever each library looks for them, in that library's order. */
#include "core/inventory/inventory.h"

#include "core/libraries/library.h"
#include "core/util/os/file.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { MAX_SETTINGS_FILE = 1024 * 1024 };

struct reader {
    struct arena *arena;
    struct inventory *inventory;
    const char *too_long;  /* the first setting past the limit */
    const char *too_large; /* likewise a file */
};

/* Only the libraries' and the rendezvous variables leave the node. The rest of the environment may hold secrets. */
static bool is_wanted(const char *name)
{
    static const char *const rendezvous[] = {"MASTER_ADDR", "MASTER_PORT", "PET_",
                                             "RANK=",       "WORLD_SIZE=", "JAX_COORDINATOR_ADDRESS"};

    for (size_t i = 0; all_libraries[i]; i++)
        if (starts_with_any(name, all_libraries[i]->prefixes, COUNT_OF(all_libraries[i]->prefixes)))
            return true;
    return starts_with_any(name, rendezvous, COUNT_OF(rendezvous));
}

static void add(struct reader *reader, struct setting setting)
{
    if (strlen(setting.value) > MAX_SETTING_LENGTH)
        reader->too_long = setting.name;
    else if (reader->inventory->setting_count <= MAX_SETTINGS)
        *ARENA_PUSH(reader->arena, reader->inventory->settings, reader->inventory->setting_count) = setting;
}

static void read_config_file(struct reader *reader, const struct library *library, const char *path, bool locked)
{
    struct stat status;
    struct error ignored;

    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return;
    if (status.st_size > MAX_SETTINGS_FILE)
        reader->too_large = path;
    char *contents = read_file(path, MAX_SETTINGS_FILE, NULL, &ignored);
    struct strings lines = {0};
    struct arena scratch = {0};
    for (char *rest = contents; rest;)
        strings_add(&scratch, &lines, strsep(&rest, "\n"));
    for (size_t i = 0; i < lines.count; i++) {
        char *line = (char *)lines.items[library->first_line_wins ? i : lines.count - 1 - i];
        const char *name = library->parse_line(&scratch, &line);

        if (line && is_wanted(name))
            add(reader,
                (struct setting){arena_copy(reader->arena, name), arena_copy(reader->arena, line), path, locked});
    }
    arena_free(&scratch);
    free(contents);
}

bool inventory_read_settings(struct arena *arena, struct inventory *inventory, const struct environment *job,
                             struct error *error)
{
    struct reader reader = {.arena = arena, .inventory = inventory};
    struct config_files *files = NULL;
    size_t count = 0;

    for (size_t i = 0; all_libraries[i]; i++) {
        *ARENA_PUSH(arena, files, count) = (struct config_files){.arena = arena, .job = job};
        if (all_libraries[i]->find_files)
            all_libraries[i]->find_files(&files[i]);
        for (size_t file = 0; file < files[i].locked; file++)
            read_config_file(&reader, all_libraries[i], files[i].paths.items[file], true);
    }
    for (char *const *entry = job->entries(job->context); *entry; entry++) {
        char *value = is_wanted(*entry) ? arena_copy(arena, *entry) : NULL;
        const char *name = strsep(&value, "=");

        if (value)
            add(&reader, (struct setting){.name = name, .value = value});
    }
    for (size_t i = 0; i < count; i++)
        for (size_t file = files[i].locked; file < files[i].paths.count; file++)
            read_config_file(&reader, all_libraries[i], files[i].paths.items[file], false);
    if (reader.too_large)
        return FAIL(error, "%.400s is larger than the limit of %d KiB", reader.too_large, MAX_SETTINGS_FILE / 1024);
    if (reader.too_long)
        return FAIL(error, "%s is longer than the limit of %d characters", reader.too_long, MAX_SETTING_LENGTH);
    return inventory->setting_count <= MAX_SETTINGS || FAIL(error, "the job has more than %d settings", MAX_SETTINGS);
}

/* From the last line up, since of two profiles the later wins. */
void inventory_read_profile(struct arena *arena, struct inventory *inventory, const char *lines)
{
    for (char *rest = arena_copy(arena, lines); rest && inventory->setting_count < MAX_INVENTORY_SETTINGS;) {
        char *value = cut_last(&rest, '\n');
        const char *name = strsep(&value, "=");

        if (value)
            *ARENA_PUSH(arena, inventory->settings, inventory->setting_count) =
                (struct setting){name, value, "the profile", .of_profile = true};
    }
}

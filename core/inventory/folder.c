#include "core/inventory/folder.h"

#include <dirent.h>
#include <stdlib.h>

struct strings list_folder(struct arena *arena, const char *path_format, ...)
{
    struct strings listing = {0};
    struct dirent **entries = NULL;
    va_list arguments;

    va_start(arguments, path_format);
    const int count = scandir(arena_vformat(arena, path_format, arguments), &entries, NULL, versionsort);
    va_end(arguments);
    for (int i = 0; i < count; i++) {
        if (entries[i]->d_name[0] != '.')
            *ARENA_PUSH(arena, listing.items, listing.count) = arena_copy(arena, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
    return listing;
}

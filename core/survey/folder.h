#pragma once

#include "core/base/arena.h"

struct listing {
    const char **names;
    size_t count;
};

/* The entries of a folder, with numbers in numeric order (mlx5_2 before mlx5_10). Empty where it cannot be read. */
struct listing list_folder(struct arena *arena, const char *path_format, ...) PRINTF_LIKE(2, 3);

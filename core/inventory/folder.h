#pragma once

#include "core/runtime/text.h"

/* The entries of a folder, with numbers in numeric order (mlx5_2 before mlx5_10). Empty where it cannot be read. */
struct strings list_folder(struct arena *arena, const char *path_format, ...) PRINTF_LIKE(2, 3);

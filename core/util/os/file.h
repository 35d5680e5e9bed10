/* Bounded reads and whole writes. */
#pragma once

#include "core/util/base.h"

bool write_all(int fd, const void *bytes, size_t size);

/* Closes `*fd` if it is open, and sets it to -1. It preserves errno. */
void close_fd(int *fd);

/* Reads a short file such as a sysfs value, without the blanks around it. */
bool read_value(char *value, size_t size, const char *path_format, ...) PRINTF_LIKE(3, 4);

/* Returns the contents followed by a NUL, for the caller to free, or NULL. `size` may be NULL. */
char *read_fd(int fd, size_t limit, size_t *size, struct error *error);
char *read_file(const char *path, size_t limit, size_t *size, struct error *error);

/* Writes the file whole or not at all. */
bool write_file(const char *path, const char *contents, struct error *error);

/* Whether write_file could work, so that a long run can fail at its start. */
bool can_write_file(const char *path, struct error *error);

/* Finds a file in a colon-separated list of folders. `mode` is that of access(2). */
bool find_in_path(const char *folders, const char *name, int mode, char *path, size_t size);

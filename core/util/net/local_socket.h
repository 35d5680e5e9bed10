/* Unix sockets between one user's processes. An abstract name leaves no file behind, and reaches into a container. */
#pragma once

#include "core/util/base.h"

#include <sys/types.h>

/* Both return a non-blocking socket, or -1 with errno set. Only the first 96 characters of a name count. */
int local_listen(const char *name);
int local_connect(const char *name);

/* Any user can take or reach such a name, so both ends check the other. The first is (uid_t)-1 on failure. */
uid_t peer_uid(int fd);
bool peer_is_own_user(int fd);

/* Unix sockets between one user's processes. An abstract name leaves no file behind, and reaches into a container. */
#pragma once

#include "core/util/base.h"

/* Both return a non-blocking socket, or -1 with errno set. Only the first 32 characters of a name count. */
int local_listen(const char *name);
int local_connect(const char *name);

bool peer_is_own_user(int fd);

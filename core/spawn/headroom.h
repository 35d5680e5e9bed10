/* Whether the user's limits leave room for comm-tune beside srun, which fails if it runs out of descriptors or threads.
 */
#pragma once

#include "core/util/base.h"

/* `node_count` is 0 where it is not known yet. */
bool limits_have_headroom(uint32_t node_count, struct error *error);

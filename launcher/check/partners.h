/* The nodes against which `check --node` tests its node. */
#pragma once

#include "launcher/check/run.h"

struct partners {
    const char *node;
    struct strings candidates; /* the best first */
    const char *partition;     /* one that holds them all, where the user named none */
    bool skips_allocation;     /* only root and SlurmUser may, and only so does srun reach a drained node */
    bool is_usage_error;
};

/* The caller sets `node`. False where Slurm does not know it, or this user cannot run anything on it. */
bool find_partners(struct arena *arena, const struct step_options *step, struct partners *partners,
                   struct error *error);
void drop_partners(struct partners *partners, const struct strings *nodes);

/* The user's options, and then those that select the node and the best candidates. */
struct step_options partner_options(struct arena *arena, const struct step_options *step,
                                    const struct partners *partners);

/* Slurm sets the submitter's limits after every plugin has run, from variables that it then removes. */
#include "core/slurm/limits.h"

#include "core/util/string.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/resource.h>

static const struct {
    int resource;
    const char *variable;
} limits[] = {{RLIMIT_MEMLOCK, "SLURM_RLIMIT_MEMLOCK"}, {RLIMIT_NOFILE, "SLURM_RLIMIT_NOFILE"}};

uint64_t limit_ceiling(const struct environment *job, enum limit limit)
{
    const char *pending = environment_get(job, limits[limit].variable);
    struct rlimit now = {RLIM_INFINITY, RLIM_INFINITY};
    uint64_t asked = UINT64_MAX;

    getrlimit(limits[limit].resource, &now);
    if (pending && *pending == 'U')
        parse_number(pending + 1, UINT64_MAX, &asked);
    return SMALLER(asked, now.rlim_max);
}

void limit_raise(const struct environment *job, enum limit limit, uint64_t least, uint64_t most)
{
    const char *variable = limits[limit].variable, *pending = environment_get(job, variable);
    struct rlimit now;
    char text[24];

    if (getrlimit(limits[limit].resource, &now) != 0 || (pending && *pending == 'U'))
        return;
    const uint64_t raised = SMALLER(most, now.rlim_max);
    if (pending && environment_number(job, variable, UINT64_MAX, 0) < least) {
        snprintf(text, sizeof text, "%" PRIu64, raised);
        environment_set(job, variable, text);
    }
    if (now.rlim_cur < least)
        setrlimit(limits[limit].resource, &(struct rlimit){raised, now.rlim_max});
}

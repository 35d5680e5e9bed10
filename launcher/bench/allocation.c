/* The nodes that `bench` runs on: getting them, and measuring their links. */
#include "launcher/bench/bench.h"

#include "core/plan/plan.h"
#include "core/report/check/check.h"
#include "core/util/string.h"
#include "launcher/check/run.h"
#include "launcher/commands.h"

#include <stdlib.h>
#include <string.h>

#define JOB_PREFIX "comm-tune-job "

/* This step keeps the allocation. Its tasks only wait for the end of their input. */
int hold_allocation(struct bench *bench, struct srun_child *holder)
{
    struct arena *arena = &bench->arena;
    struct arguments command = {0};
    struct error error;
    char field[256];

    if (getenv("SLURM_JOB_ID"))
        return 0;
    arguments_add(arena, &command, "srun");
    add_srun_options(arena, &command, &bench->step);
    ARGUMENTS_ADD(arena, &command, "--mpi=none", "--", "/bin/sh", "-c",
                  "echo \"$0$SLURM_JOB_ID $SLURM_JOB_PARTITION\"; read -r _; exit 0", JOB_PREFIX);
    if (!srun_start(holder, &command, &(struct arguments){(char *[]){SESSION_ENV_FLAGS "=launcher"}, 1}, false, &error))
        return exit_error(EXIT_FAILED, "%s", error.text);
    for (const char *line = NULL; (line = srun_read_line(arena, holder, INT64_MAX));) {
        const char *cursor = strstr(line, JOB_PREFIX);

        if (cursor)
            cursor += strlen(JOB_PREFIX);
        if (!list_next(&cursor, " ", field, sizeof field))
            continue;
        setenv("SLURM_JOB_ID", field, 1);
        if (list_next(&cursor, " ", field, sizeof field))
            setenv("SLURM_JOB_PARTITION", field, 1);
        return 0;
    }
    if (!is_interrupted() && srun_finish(arena, holder, 1000) == SRUN_USAGE_ERROR)
        return usage_error("srun rejected its options");
    return exit_error(EXIT_FAILED, "%s", is_interrupted() ? "it was interrupted" : "srun gave no allocation");
}

/* The slowest link limits a collective. One TCP stream may not saturate a fast link, so its speed is used then. */
static double network_rate(const struct tested_network *network, bool *is_declared)
{
    const struct link *slowest = NULL;

    for (const struct link *link = network->links; link < network->links + network->link_count; link++)
        if (link->best.result == MEASUREMENT_TAKEN && (!slowest || link->best.kbps < slowest->best.kbps))
            slowest = link;
    if (slowest && (!slowest->best.cpu_bound || slowest->best.kbps / 1000 >= network->declared_mbps))
        return slowest->best.kbps / 8e6;
    *is_declared = true;
    return network->declared_mbps / 8e3;
}

static void describe_platform(struct arena *arena, const struct verdict *verdict, struct platform *platform)
{
    const struct check *check = verdict->check;
    const struct step *step = verdict->step;
    struct text links = text_new(arena);
    struct strings nodes = {0};

    platform->has_rdma = verdict->plan->rdma == CHECK_PASSED;
    for (size_t i = 0; i < check->network_count; i++) {
        const struct tested_network *network = &check->networks[i];

        if (network->is_used && !network->chosen)
            platform->left_out = printable(arena, network->name);
        if (network->chosen && (network->rail != NULL) == platform->has_rdma) {
            platform->link_rate += network_rate(network, &platform->rate_is_declared);
            text_item(&links, ",", printable(arena, network->name));
        }
    }
    for (size_t i = 0; i < step->node_count; i++)
        strings_add(arena, &nodes, printable(arena, step->nodes[i].inventory.name));
    platform->links = links.string;
    platform->nodes = hostlist_compress(arena, &nodes);
    for (enum trait trait = 0; trait < TRAITS; trait++)
        platform->traits[trait] = arena_copy(arena, step_trait(arena, &step->nodes[0], verdict->plan, trait));
}

/* Findings are left to the ranks' own launch. */
int check_platform(struct bench *bench)
{
    static struct check_run run;
    const struct verdict *verdict = &run.verdict;
    int status = 0;

    check_run(&run, &bench->step, DEPTH_RATES);
    if (run.is_usage_error)
        status = usage_error("%s", verdict->failure);
    else if (verdict->failure)
        status = exit_error(EXIT_FAILED, "%s", check_summary(&bench->arena, verdict));
    else
        describe_platform(&bench->arena, verdict, &bench->platform);
    coordinator_close(&run.coordinator);
    return status;
}

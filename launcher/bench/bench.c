/* comm-tune bench */
#include "launcher/bench/bench.h"

#include "core/config/entries.h"
#include "core/util/string.h"
#include "launcher/commands.h"
#include "launcher/site.h"
#include "launcher/starter/starter.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define MEBIBYTE (UINT64_C(1) << 20)
#define LARGEST_SIZE (UINT64_C(1) << 50)

static struct bench bench = {.workload = {.gpus_per_task = 1, .iterations = 20, .warm_ups = 5}};

static bool take_size(const char *text, uint64_t *size, struct error *error)
{
    static const char units[] = "KMGT";
    char *end = NULL;
    const double number = isdigit((unsigned char)*text) ? strtod(text, &end) : 0;
    const char *unit = end && *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    const double bytes = number * (double)(UINT64_C(1) << (unit ? 10 * (unit - units + 1) : 0));

    if (!(bytes >= 1 && bytes <= (double)LARGEST_SIZE) ||
        (*(end += unit != NULL) && !same_word(end, "B") && !same_word(end, "iB")))
        return FAIL(error, "takes a size such as 8, 64K, 1M or 4G, not '%.60s'", text);
    *size = (uint64_t)bytes;
    return true;
}

static bool take_first_size(const char *text, struct error *error)
{
    return take_size(text, &bench.workload.first_size, error);
}

static bool take_last_size(const char *text, struct error *error)
{
    return take_size(text, &bench.workload.last_size, error);
}

static bool take_collectives(const char *list, struct error *error)
{
    char name[64];
    size_t picked = 0;

    while (list_next(&list, ",", name, sizeof name)) {
        if (!pick_name("collective", name, collective_names, COLLECTIVES, &picked, error))
            return false;
        bench.workload.collectives |= 1U << picked;
    }
    return true;
}

static bool take_backend(const char *name, struct error *error)
{
    size_t picked = 0;
    const bool known = pick_name("backend", name, (const char *const[]){"nccl", "mpi"}, 2, &picked, error);

    bench.workload.backend = picked == 0 ? BACKEND_NCCL : BACKEND_MPI;
    return known;
}

static bool complete_workload(struct error *error)
{
    struct workload *workload = &bench.workload;

    workload->ends_when_slow = workload->last_size == 0;
    if (workload->first_size == 0)
        workload->first_size = workload->last_size ? SMALLER(workload->last_size, MEBIBYTE) : MEBIBYTE;
    if (workload->factor == 0)
        workload->factor = workload->ends_when_slow ? 4 : 2;
    if (workload->ends_when_slow)
        workload->last_size = LARGER(workload->first_size, 1024 * MEBIBYTE);
    if (workload->collectives == 0)
        workload->collectives = bench.sweeps ? 1U << ALL_REDUCE : (1U << COLLECTIVES) - 1;
    if (!bench.sweeps && (bench.budget_s || bench.profile_name))
        return FAIL(error, "--budget and --save need --sweep");
    if (bench.profile_name && (!*bench.profile_name || strpbrk(bench.profile_name, ", \t\r\n#;\"'[]")))
        return FAIL(error, "--save takes a name without blanks, commas or quotes");
    return workload->first_size <= workload->last_size || FAIL(error, "-b is larger than -e");
}

static int measure(void)
{
    const struct run run =
        run_ranks(&bench, &(const struct run_options){&bench.workload, .changed = bench.json ? NULL : print_last_row});
    const int status =
        is_interrupted() && !bench.json
            ? EXIT_FAILED
            : print_result(bench.json ? json_pretty(&bench.arena, run_json(&bench, &run)) : table_ending(&bench, &run));

    return run.failure ? exit_error(EXIT_FAILED, "%s", run.failure) : status;
}

static int run_bench(char **operands)
{
    enum { RELEASE_MS = 3000 };
    static struct policy policy;
    struct srun_child holder = {.command.output_fd = -1, .input = -1, .output = -1};
    struct error error;

    if (!complete_workload(&error) || !take_srun_options(&bench.step, operands, &error) ||
        (bench.sweeps && !prepare_profile_folder(&bench, &error)))
        return usage_error("%s", error.text);
    load_site_policy(&policy, NULL);
    if (policy_is_disabled(&policy))
        return exit_error(EXIT_FAILED,
                          "the site has disabled comm-tune (enabled = no), so no job gets the settings to measure");
    interruption_fd();

    int status = hold_allocation(&bench, &holder);
    if (status == 0)
        status = check_platform(&bench);
    if (status == 0) {
        bench.mpi_option =
            mpi_option_for(&(struct launch){&bench.arena, &srun_starter, "srun",
                                            .segments = &(struct segment){bench.step.options}, .segment_count = 1});
        status = bench.sweeps ? sweep(&bench) : measure();
    }
    srun_finish(&bench.arena, &holder, is_interrupted() ? 0 : RELEASE_MS);
    arena_free(&bench.arena);
    return status;
}

static const struct command_option options[] = {
    {"minbytes", 'b', "SIZE", "the first size, such as 64K (default 1M)", .parse = take_first_size},
    {"maxbytes", 'e', "SIZE", "the last size (default: until a size is slow, at most 1G)", .parse = take_last_size},
    {"stepfactor", 'f', "N", "size factor (default 4; 2 with -e)", .number = &bench.workload.factor, 2, 1024},
    {"ngpus", 'g', "N", "GPUs for each task (default 1)", .number = &bench.workload.gpus_per_task, 1, 64},
    {"iters", 'n', "N", "timed iterations (default 20)", .number = &bench.workload.iterations, 1, 1000000},
    {"warmup_iters", 'w', "N", "untimed iterations (default 5)", .number = &bench.workload.warm_ups, 0, 1000000},
    {"collective", 0, "NAME,...", "all-reduce, all-gather, reduce-scatter, broadcast, all-to-all",
     .parse = take_collectives},
    {"backend", 0, "nccl|mpi", "the library (default: NCCL where the tasks have GPUs)", .parse = take_backend},
    {"sweep", 0, NULL, "search for faster settings, and write them to a profile", .flag = &bench.sweeps},
    {"budget", 0, "SECONDS", "the sweep's time limit (default 180)", .number = &bench.budget_s, 1, 86400},
    {"save", 0, "NAME", "the name or path of the sweep's profile", .text = &bench.profile_name},
    {"json", 0, NULL, "print JSON", .flag = &bench.json},
    {"tune", 0, "OPTION,...", "job options, as listed by comm-tune --help", .list = &bench.step.tunes},
    {0},
};

const struct subcommand bench_command = {
    .name = "bench",
    .usage = "bench [OPTION]... [-- SRUN-OPTION...]",
    .summary = "Time NCCL's or MPI's collectives with the settings that a job would get.",
    .options = options,
    .forwards_operands = true,
    .run = run_bench,
};

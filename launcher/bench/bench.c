/* comm-tune bench */
#include "launcher/bench/bench.h"

#include "core/config/entries.h"
#include "core/util/message.h"
#include "core/util/string.h"
#include "launcher/commands.h"
#include "launcher/launch/launch.h"

#include <ctype.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MEBIBYTE (UINT64_C(1) << 20)
#define LARGEST_SIZE (UINT64_C(1) << 50)

static bool take_size(int option, const char *text, uint64_t *size, struct error *error)
{
    static const char units[] = "KMGT";
    char *end = NULL;
    const double number = isdigit((unsigned char)*text) ? strtod(text, &end) : 0;
    const char *unit = end && *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
    const double bytes = number * (double)(UINT64_C(1) << (unit ? 10 * (unit - units + 1) : 0));

    if (!(bytes >= 1 && bytes <= (double)LARGEST_SIZE) ||
        (*(end += unit != NULL) && !same_word(end, "B") && !same_word(end, "iB")))
        return FAIL(error, "-%c takes a size such as 8, 64K, 1M or 4G, not '%.60s'", option, text);
    *size = (uint64_t)bytes;
    return true;
}

static bool take_count(const char *name, const char *text, uint32_t least, uint32_t most, uint32_t *count,
                       struct error *error)
{
    uint64_t number = 0;

    if (!parse_number(text, most, &number) || number < least)
        return FAIL(error, "%s takes a number from %u to %u, not '%.60s'", name, least, most, text);
    *count = (uint32_t)number;
    return true;
}

static bool take_collectives(const char *list, uint32_t *collectives, struct error *error)
{
    const char *names[COLLECTIVES];
    char name[64];
    size_t picked = 0;

    for (enum collective collective = 0; collective < COLLECTIVES; collective++)
        names[collective] = collective_name(collective);
    while (list_next(&list, ",", name, sizeof name)) {
        if (!pick_word("collective", name, names, COLLECTIVES, &picked, error))
            return false;
        *collectives |= 1U << picked;
    }
    return true;
}

static bool take_backend(const char *name, enum backend_choice *backend, struct error *error)
{
    size_t picked = 0;
    const bool known = pick_word("backend", name, (const char *const[]){"nccl", "mpi"}, 2, &picked, error);

    *backend = picked == 0 ? BACKEND_NCCL : BACKEND_MPI;
    return known;
}

static bool take_option(struct bench *bench, int option, struct error *error)
{
    enum { MOST_ITERATIONS = 1000000, MOST_FACTOR = 1024, MOST_GPUS = 64, LONGEST_BUDGET_S = 86400 };
    struct workload *workload = &bench->workload;

    bench->json |= option == 'J';
    bench->sweeps |= option == 'S';
    switch (option) {
    case 'b':
    case 'e':
        return take_size(option, optarg, option == 'b' ? &workload->first_size : &workload->last_size, error);
    case 'f':
        return take_count("-f", optarg, 2, MOST_FACTOR, &workload->factor, error);
    case 'g':
        return take_count("-g", optarg, 1, MOST_GPUS, &workload->gpus_a_task, error);
    case 'n':
        return take_count("-n", optarg, 1, MOST_ITERATIONS, &workload->iterations, error);
    case 'w':
        return take_count("-w", optarg, 0, MOST_ITERATIONS, &workload->warm_ups, error);
    case 'C':
        return take_collectives(optarg, &workload->collectives, error);
    case 'K':
        return take_backend(optarg, &workload->backend, error);
    case 'B':
        return take_count("--budget", optarg, 1, LONGEST_BUDGET_S, &bench->budget_s, error);
    case 'P':
        bench->profile_name = optarg;
        return (*optarg && !strpbrk(optarg, ", \t\r\n#;\"'[]")) ||
               FAIL(error, "--save takes a name without blanks, commas or quotes");
    case 'T':
        arguments_add(&bench->arena, &bench->step.tunes, optarg);
        return true;
    default:
        return true;
    }
}

static bool complete_workload(struct bench *bench, struct error *error)
{
    struct workload *workload = &bench->workload;

    workload->ends_when_slow = workload->last_size == 0;
    if (workload->first_size == 0)
        workload->first_size = workload->last_size ? SMALLER(workload->last_size, MEBIBYTE) : MEBIBYTE;
    if (workload->factor == 0)
        workload->factor = workload->ends_when_slow ? 4 : 2;
    if (workload->ends_when_slow)
        workload->last_size = LARGER(workload->first_size, 1024 * MEBIBYTE);
    if (workload->collectives == 0)
        workload->collectives = bench->sweeps ? 1U << ALL_REDUCE : (1U << COLLECTIVES) - 1;
    if (!bench->sweeps && (bench->budget_s || bench->profile_name))
        return FAIL(error, "--budget and --save need --sweep");
    return workload->first_size <= workload->last_size || FAIL(error, "-b is larger than -e");
}

static bool parse_choices(struct bench *bench, int argc, char **argv, bool *help, struct error *error)
{
    static const struct option options[] = {
        {"minbytes", required_argument, NULL, 'b'},
        {"maxbytes", required_argument, NULL, 'e'},
        {"stepfactor", required_argument, NULL, 'f'},
        {"ngpus", required_argument, NULL, 'g'},
        {"iters", required_argument, NULL, 'n'},
        {"warmup_iters", required_argument, NULL, 'w'},
        {"collective", required_argument, NULL, 'C'},
        {"backend", required_argument, NULL, 'K'},
        {"sweep", no_argument, NULL, 'S'},
        {"budget", required_argument, NULL, 'B'},
        {"save", required_argument, NULL, 'P'},
        {"json", no_argument, NULL, 'J'},
        {"tune", required_argument, NULL, 'T'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };

    for (int option = 0; (option = getopt_long(argc, argv, "+:b:e:f:g:n:w:h", options, NULL)) != -1;) {
        if (option == '?' || option == ':')
            return refuse_option(argv, option, error) || FAIL(error, "%s; srun's go behind --", error->text);
        *help |= option == 'h';
        if (!take_option(bench, option, error))
            return false;
    }
    return *help ||
           (complete_workload(bench, error) && take_srun_options(&bench->arena, &bench->step, argc, argv, error));
}

static int measure(struct bench *bench)
{
    const struct run run =
        run_ranks(bench, &(const struct run_terms){&bench->workload, .changed = bench->json ? NULL : print_last_row});
    const int status =
        is_interrupted() && !bench->json
            ? EXIT_FAILED
            : print_result(bench->json ? json_pretty(&bench->arena, run_json(bench, &run)) : table_ending(bench, &run));

    if (run.failure)
        say("error", "%s", run.failure);
    return run.failure ? EXIT_FAILED : status;
}

int command_bench(int argc, char **argv)
{
    enum { RELEASE_MS = 3000 };
    static struct bench bench = {.workload = {.gpus_a_task = 1, .iterations = 20, .warm_ups = 5}};
    struct srun_child holder = {.command.output_fd = -1, .input = -1, .output = -1};
    struct error error;
    bool help = false;

    if (!parse_choices(&bench, argc, argv, &help, &error))
        return usage_error("%s", error.text);
    if (help)
        return print_help();
    if (bench.sweeps && !prepare_profile_folder(&bench, &error))
        return usage_error("%s", error.text);
    interruption_fd();

    int status = hold_allocation(&bench, &holder);
    if (status == 0)
        status = check_platform(&bench);
    if (status == 0)
        bench.mpi_option =
            mpi_option_for(&(struct launch){&bench.arena, &srun_dialect, "srun",
                                            .segments = &(struct segment){bench.step.options}, .segment_count = 1});
    if (status == 0)
        status = bench.sweeps ? sweep(&bench) : measure(&bench);
    srun_finish(&bench.arena, &holder, is_interrupted() ? 0 : RELEASE_MS);
    arena_free(&bench.arena);
    return status;
}

/* The comm-tune command. */
#include "launcher/commands.h"

#include "core/agent/agent.h"
#include "core/coordinator/coordinator.h"
#include "core/util/message.h"
#include "core/util/os/file.h"
#include "core/util/string.h"

#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char help[] =
    "Usage:\n"
    "  comm-tune [--tune=WORD,...] [--dry-run] srun   SRUN-ARGS   [--] PROGRAM ...\n"
    "  comm-tune [--tune=WORD,...] [--dry-run] mpirun MPIRUN-ARGS [--] PROGRAM ...\n"
    "      Start a job on a network that was just proven, each task beside its GPU and NIC.\n"
    "      Words: on (default), strict, repair, observe, off, verbose, torch, ignore=FINDING, net=NAME|CIDR,\n"
    "             timeout=SECONDS, report=FILE, bind=auto|none, gpus=all|own, nics=all|own, profile=NAME\n"
    "  comm-tune check [--quick] [--all-pairs] [--json] [--html FILE] [--tune=WORD,...] [-- SRUN-ARGS]\n"
    "      Measure the links between the nodes, and name a slow node, a slow link or a split fabric.\n"
    "  comm-tune bench [-b SIZE] [-e SIZE] [-f FACTOR] [-g GPUS] [-n N] [-w N] [--collective NAME,...]\n"
    "                  [--backend nccl|mpi] [--sweep [--budget SECONDS] [--save NAME]] [--json] [--tune=WORD,...]\n"
    "                  [-- SRUN-ARGS]\n"
    "      Run NCCL's or MPI's collectives under the plan. --sweep looks for faster settings, and writes a profile.\n"
    "  comm-tune plan [--topology FILE] --ntasks N [--cpus-per-task N] [--all-ports] [--json]\n"
    "      Show where N tasks would be placed, on this node or on the one in FILE.\n"
    "  comm-tune snapshot\n"
    "      Write all that comm-tune sees of this node, for a bug report or for plan --topology.\n"
    "  comm-tune config [--partition NAME] [--json] [FILE]\n"
    "      Show each value of the site's policy with its source, or check FILE before it is rolled out.\n"
    "  comm-tune --help | --version\n";

int print_result(const char *text)
{
    if (write_all(STDOUT_FILENO, text, strlen(text)))
        return 0;
    say("error", "cannot write to standard output: %s", strerror(errno));
    return EXIT_FAILED;
}

int print_help(void)
{
    return print_result(help);
}

bool refuse_option(char **argv, int option, struct error *error)
{
    /* getopt has not passed a short option yet while more letters follow it. */
    if (option == '?' && optopt &&
        !(starts_with(argv[optind - 1], "--") && strchr(argv[optind - 1], '=') &&
          (!argv[optind] || argv[optind][1] != optopt)))
        return FAIL(error, "%s: unknown option '-%c'", argv[0], optopt);
    return FAIL(error, "%s: %s '%.60s'", argv[0], option == '?' ? "unknown option" : "no value for", argv[optind - 1]);
}

int usage_error(const char *format, ...)
{
    char text[1500];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    say("error", "%s (see comm-tune --help)", text);
    return EXIT_USAGE;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(int argc, char **argv);
    } commands[] = {{"task", command_task},    {"check", command_check}, {"bench", command_bench},
                    {"rank", command_rank},    {"plan", command_plan},   {"snapshot", command_snapshot},
                    {"config", command_config}};
    const char *name = argc > 1 ? argv[1] : "";

    if (streq(name, "coordinator"))
        return coordinator_main();
    if (streq(name, "agent"))
        return agent_main();
    if (streq(name, "--version"))
        return print_result("comm-tune " COMM_TUNE_VERSION "\n");
    if (streq(name, "--help") || streq(name, "-h") || streq(name, "help"))
        return print_help();
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (streq(name, commands[i].name))
            return commands[i].run(argc - 1, argv + 1);
    if (argc < 2)
        return usage_error("a command must follow: srun, mpirun, check, bench, plan, snapshot or config");
    if (*name == '-' || is_starter(name))
        return command_launch(argc - 1, argv + 1);
    return usage_error("unknown command '%.60s'. The commands are: srun, mpirun, check, bench, plan, snapshot, config",
                       name);
}

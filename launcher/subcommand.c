/* Parses a subcommand's options, and prints its help, its result and its errors. */
#include "launcher/commands.h"

#include "core/runtime/text.h"
#include "core/util/message.h"
#include "core/util/os/file.h"

#include <errno.h>
#include <getopt.h>
#include <string.h>
#include <unistd.h>

static struct arena arena;
static const char *usage_hint = " (see comm-tune --help)";

int exit_error(int status, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say("error", "%s%s", arena_vformat(&arena, format, arguments), status == EXIT_USAGE ? usage_hint : "");
    va_end(arguments);
    return status;
}

int print_result(const char *text)
{
    if (write_all(STDOUT_FILENO, text, strlen(text)))
        return 0;
    return exit_error(EXIT_FAILED, "write to standard output failed: %s", strerror(errno));
}

int print_help(const struct subcommand *subcommand)
{
    struct text help = text_new(&arena);

    text_add(&help, "Usage: comm-tune %s\n%s\n\nOptions:\n", subcommand->usage, subcommand->summary);
    for (const struct command_option *option = subcommand->options; option->name; option++)
        text_add(&help, "  %-3s --%-20s %s\n", option->letter ? (char[]){'-', option->letter, ',', '\0'} : "",
                 arena_format(&arena, "%s %s", option->name, option->value ? option->value : ""), option->help);
    text_add(&help, "  -h, --%-20s print this help\n%s", "help", subcommand->notes ? subcommand->notes : "");
    for (size_t i = 0; subcommand == &launch_command && subcommands[i]; i++)
        text_add(&help, "  %-10s %s\n", subcommands[i]->name, subcommands[i]->summary);
    return print_result(help.string);
}

static bool store(const struct command_option *option, const char *value, struct error *error)
{
    uint64_t number = option->min;

    if (option->value && streq(value, "--"))
        return FAIL(error, "needs a value");
    if (option->number && option->value && (!parse_number(value, option->max, &number) || number < option->min))
        return FAIL(error, "takes a number from %u to %u, not '%.60s'", option->min, option->max, value);
    if (option->number)
        *option->number = (uint32_t)number;
    if (option->flag)
        *option->flag = true;
    if (option->text)
        *option->text = value;
    if (option->list)
        arguments_add(&arena, option->list, value);
    return !option->parse || option->parse(value, error);
}

int run_subcommand(const struct subcommand *subcommand, int argc, char **argv)
{
    enum { MAX_OPTIONS = 30, LONG_ONLY = 256 };
    struct option names[MAX_OPTIONS + 2] = {{0}};
    struct text letters = text_new(&arena);
    struct error error;
    int count = 0;

    if (subcommand->name)
        usage_hint = arena_format(&arena, " (see comm-tune %s --help)", subcommand->name);
    text_add(&letters, "%s:h", subcommand->forwards_operands ? "+" : "");
    for (const struct command_option *option = subcommand->options; option->name; option++, count++) {
        names[count] = (struct option){option->name, option->value != NULL, NULL, LONG_ONLY + count};
        if (option->letter)
            text_add(&letters, "%c%s", option->letter, option->value ? ":" : "");
    }
    names[count] = (struct option){"help", no_argument, NULL, LONG_ONLY + count};
    for (int found = 0; (found = getopt_long(argc, argv, letters.string, names, NULL)) != -1;) {
        /* optind does not pass a short option while more letters follow it. */
        const bool is_short = found == '?' && optopt > 0 && optopt < LONG_ONLY;
        int index = found >= LONG_ONLY ? found - LONG_ONLY : 0;

        if (found == '?' || found == ':')
            return usage_error("%s '%.60s'%s", found == '?' ? "unknown option" : "no value for",
                               is_short ? (char[]){'-', (char)optopt, '\0'} : argv[optind - 1],
                               subcommand->name && subcommand->forwards_operands ? "; srun's options go after --" : "");
        while (found < LONG_ONLY && index < count && subcommand->options[index].letter != found)
            index++;
        if (index == count)
            return print_help(subcommand);
        if (!store(&subcommand->options[index], optarg, &error))
            return found < LONG_ONLY ? usage_error("-%c %s", found, error.text)
                                     : usage_error("--%s %s", names[index].name, error.text);
    }
    if (!subcommand->forwards_operands && argc - optind > subcommand->max_operands)
        return usage_error("unexpected argument '%.60s'", argv[optind + subcommand->max_operands]);
    return subcommand->run(argv + optind);
}

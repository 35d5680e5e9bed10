/* Finds where the starter's options end and the program begins. */
#include "launcher/starter/starter.h"

#include "core/inventory/program/program.h"
#include "core/util/string.h"

#include <string.h>

struct splitter {
    struct launch *launch;
    char *const *arguments;
    size_t count, at;
};

static bool has_dashes_from(const struct splitter *splitter, size_t from)
{
    for (size_t i = from; i < splitter->count; i++)
        if (streq(splitter->arguments[i], "--"))
            return true;
    return false;
}

/* A negative number is a value. */
static bool is_option(const char *argument)
{
    return argument[0] == '-' && argument[1] != '\0' && (argument[1] < '0' || argument[1] > '9');
}

/* An unquoted shell variable that is empty leaves no argument, and the next option takes its place. */
static bool value_is_missing(const struct splitter *splitter, size_t value)
{
    const struct process_starter *starter = splitter->launch->starter;

    if (value >= splitter->count || streq(splitter->arguments[value], "--"))
        return true;
    return starter->scans_all_arguments && is_option(splitter->arguments[value]) &&
           starter->count_values(splitter->launch, &splitter->arguments[value]) != UNKNOWN_OPTION;
}

/* A word after an unknown option is its value if a later -- marks the program, and the word cannot be the program. */
static int count_unknown_values(const struct splitter *splitter)
{
    const size_t next = splitter->at + 1;

    if (next == splitter->count || is_option(splitter->arguments[next]))
        return 0;
    return has_dashes_from(splitter, next) && is_option(splitter->arguments[next + 1]) &&
                   !find_program(splitter->launch->arena, &process_environment, splitter->arguments[next])
               ? 1
               : UNKNOWN_OPTION;
}

static bool take_option(struct splitter *splitter, struct segment *segment, struct error *error)
{
    char *const *option = &splitter->arguments[splitter->at];
    const size_t next = splitter->at + 1;
    int values = splitter->launch->starter->count_values(splitter->launch, option);

    if (values == UNKNOWN_OPTION && (values = count_unknown_values(splitter)) == UNKNOWN_OPTION) {
        splitter->launch->unclear_option = *option;
        arguments_add_all(splitter->launch->arena, &segment->program, option, splitter->count - splitter->at);
        splitter->at = splitter->count;
        return true;
    }
    /* In "-mca plm_rsh_args -x", the value is an option of ssh. */
    for (size_t i = 1; i <= (size_t)values; i++)
        if (value_is_missing(splitter, splitter->at + i) &&
            !(i == 2 && strstr(option[1], "_args") && next + 1 < splitter->count))
            return FAIL(error, "'%.60s%s%.60s' has no value: is a shell variable empty, and not in quotes?", option[0],
                        i > 1 ? " " : "", i > 1 ? option[1] : "");
    arguments_add_all(splitter->launch->arena, &segment->options, option, 1 + (size_t)values);
    splitter->at = next + (size_t)values;
    return true;
}

/* After an explicit --, a colon is the program's own unless another -- follows. */
static bool take_segment(struct splitter *splitter, struct segment *segment, struct error *error)
{
    char *const *arguments = splitter->arguments;

    while (splitter->at < splitter->count && is_option(arguments[splitter->at]) &&
           !streq(arguments[splitter->at], "--"))
        if (!take_option(splitter, segment, error))
            return false;

    const bool explicit = splitter->at < splitter->count && streq(arguments[splitter->at], "--");
    for (splitter->at += explicit; splitter->at < splitter->count; splitter->at++) {
        if (streq(arguments[splitter->at], ":") && (!explicit || has_dashes_from(splitter, splitter->at)))
            break;
        arguments_add(splitter->launch->arena, &segment->program, arguments[splitter->at]);
    }
    return true;
}

bool split_command(struct launch *launch, char *const *arguments, size_t count, struct error *error)
{
    struct splitter splitter = {launch, arguments, count, 0};

    do {
        if (!take_segment(&splitter, ARENA_PUSH(launch->arena, launch->segments, launch->segment_count), error))
            return false;
    } while (splitter.at++ < count);
    return true;
}

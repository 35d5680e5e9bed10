/* Reads the options of Open MPI's mpirun and of Hydra, which have the same form. */
#include "launcher/starter/starter.h"

#include <string.h>

struct known_option {
    char name[48];
    int values; /* UNKNOWN_OPTION where no name matches */
};

static struct known_option look_up(const struct mpirun_syntax *syntax, const char *argument)
{
    char *(*const find)(const char *, const char *) = syntax->ignores_case ? strcasestr : strstr;
    struct known_option option = {0}, abbreviated = {0};
    char typed[sizeof option.name] = "";
    bool is_ambiguous = false;

    argument += strspn(argument, "-");
    if (*argument != '=')
        list_next(&argument, "=", typed, sizeof typed);
    for (; *typed && !strchr(typed, ' ') && option.values < (int)COUNT_OF(syntax->by_value_count); option.values++) {
        const char *list = syntax->by_value_count[option.values];

        for (const char *at = list; (at = find(at, typed)); at++) {
            const char *rest = at;

            if ((at > list && at[-1] != ' ') || !list_next(&rest, " ", option.name, sizeof option.name))
                continue;
            if (!option.name[strlen(typed)])
                return option;
            /* Two names may be spellings of one option, as map-by and mapby are. The starter rejects any others. */
            is_ambiguous |= *abbreviated.name && abbreviated.values != option.values;
            abbreviated = option;
        }
    }
    return syntax->takes_abbreviations && *abbreviated.name && !is_ambiguous
               ? abbreviated
               : (struct known_option){.values = UNKNOWN_OPTION};
}

int mpirun_count_values(const struct launch *launch, char *const *option)
{
    const int values = look_up(launch->starter->syntax, *option).values;

    return strchr(*option, '=') ? LARGER(values - 1, 0) : values;
}

char *const *mpirun_find_option(const struct launch *launch, const char *names, size_t skip)
{
    for (const struct segment *segment = launch->segments; segment < launch->segments + launch->segment_count;
         segment++) {
        for (size_t i = 0; i < segment->options.count; i++) {
            char *const *option = &segment->options.items[i];

            if (**option != '-')
                continue;
            if (list_has(names, " ", look_up(launch->starter->syntax, *option).name) && skip-- == 0)
                return option;
            const int values = launch->starter->count_values(launch, option);

            i += (size_t)LARGER(values, 0);
        }
    }
    return NULL;
}

const char *mpirun_option(const struct launch *launch, const char *names, size_t skip)
{
    char *const *option = mpirun_find_option(launch, names, skip);

    if (!option)
        return NULL;
    if (strchr(*option, '='))
        return strchr(*option, '=') + 1;
    return mpirun_count_values(launch, option) > 0 && option[1] ? option[1] : "";
}

/* A colon starts the alternatives in Open MPI's "ssh : rsh". */
void add_words(struct arena *arena, struct arguments *command, const char *text)
{
    for (char word[1024]; list_next(&text, " \t", word, sizeof word) && !streq(word, ":");)
        arguments_add(arena, command, arena_copy(arena, word));
}

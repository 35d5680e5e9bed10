#include "launcher/site.h"

#include "core/runtime/command.h"
#include "core/slurm/conf.h"
#include "core/slurm/srun_options.h"
#include "core/util/clock.h"
#include "core/util/string.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

enum { QUESTION_MS = 5000 };

static void read_plugstack(struct conf_files *files, struct policy *policy, const char *path, int depth);

static void read_included(struct conf_files *files, struct policy *policy, const char *path, const char *pattern,
                          int depth)
{
    glob_t found = {0};

    if (glob(path_beside(files->arena, path, pattern), 0, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            read_plugstack(files, policy, found.gl_pathv[i], depth + 1);
    globfree(&found);
}

static void read_plugstack(struct conf_files *files, struct policy *policy, const char *path, int depth)
{
    struct place_in_file source = {path};
    char kind[16], word[PATH_MAX];
    char *text = read_conf_file(files, path, depth);

    for (char *rest = text; rest;) {
        char *line = strsep(&rest, "\n");
        const char *cursor = strsep(&line, "#");

        source.line++;
        if (!list_next(&cursor, " \t\r", kind, sizeof kind) || !list_next(&cursor, " \t\r", word, sizeof word))
            continue;
        if (streq(kind, "include"))
            read_included(files, policy, path, word, depth);
        else if (streq(path_name(word), "comm_tune.so"))
            while (list_next(&cursor, " \t\r", word, sizeof word))
                policy_add_argument(policy, word, source);
    }
    free(text);
}

void load_site_policy(struct arena *arena, struct policy *policy, const char *path)
{
    const char *named = slurm_conf_value(arena, "slurm.conf", "PlugStackConfig");

    read_plugstack(&(struct conf_files){arena}, policy,
                   path_beside(arena, slurm_conf_path(), is_empty(named) ? "plugstack.conf" : named), 0);
    policy_load(policy, path);
}

static bool has_partitions(const struct entries *entries)
{
    for (size_t i = 0; i < entries->count; i++)
        if (entries->items[i].section == SECTION_PARTITION)
            return true;
    return false;
}

const char *find_partition(struct arena *arena, const struct policy *policy, char *const *options, size_t count)
{
    const char *named = named_partition(options, count);
    struct arguments sinfo = {0};
    char word[256];

    if (named || !(has_partitions(&policy->file) || has_partitions(&policy->arguments)))
        return named;
    ARGUMENTS_ADD(arena, &sinfo, "sinfo", "--noheader", "--format=%P");
    for (const char *cursor = command_run(arena, &sinfo, now_ms() + QUESTION_MS).output;
         list_next(&cursor, " \n", word, sizeof word);)
        if (strchr(word, '*'))
            return arena_format(arena, "%.*s", (int)strcspn(word, "*"), word);
    return NULL;
}

#include "launcher/site.h"

#include "core/runtime/command.h"
#include "core/slurm/conf.h"
#include "core/slurm/srun_options.h"
#include "core/util/string.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

static void read_plugstack(struct conf_files *files, struct policy *policy, const char *path, int depth)
{
    struct place_in_file source = {path};
    char kind[16], field[PATH_MAX];
    char *text = read_conf_file(files, path, depth);

    for (char *rest = text; rest;) {
        char *line = strsep(&rest, "\n");
        const char *cursor = strsep(&line, "#");
        glob_t found = {0};

        source.line++;
        if (!list_next(&cursor, " \t\r", kind, sizeof kind) || !list_next(&cursor, " \t\r", field, sizeof field))
            continue;
        if (streq(kind, "include") && glob(conf_path(path, field).text, 0, NULL, &found) == 0)
            for (size_t i = 0; i < found.gl_pathc; i++)
                read_plugstack(files, policy, found.gl_pathv[i], depth + 1);
        else if (streq(path_name(field), "comm_tune.so"))
            while (list_next(&cursor, " \t\r", field, sizeof field))
                policy_add_argument(policy, field, source);
        globfree(&found);
    }
    free(text);
}

void load_site_policy(struct policy *policy, const char *path)
{
    const struct conf_value named = slurm_conf_get("slurm.conf", "PlugStackConfig");
    struct conf_files files = {0};

    read_plugstack(&files, policy, conf_path(NULL, *named.text ? named.text : "plugstack.conf").text, 0);
    policy_load(policy, path);
    if (files.exceeds_limit) {
        policy->broken = true;
        error_set(&policy->cause, "plugstack.conf is too large, or includes too many files or levels");
    }
}

const char *find_partition(struct arena *arena, const struct policy *policy, char *const *options, size_t count)
{
    const char *named = named_partition(options, count);
    char field[256];

    bool has_partitions = false;

    for (size_t i = 0; i < policy->entries.count; i++)
        has_partitions |= policy->entries.items[i].section == SECTION_PARTITION;
    if (named || !has_partitions)
        return named;
    for (const char *cursor = COMMAND_QUERY(arena, "sinfo", "--noheader", "--format=%P").output;
         list_next(&cursor, " \n", field, sizeof field);)
        if (strchr(field, '*'))
            return arena_format(arena, "%.*s", (int)strcspn(field, "*"), field);
    return NULL;
}

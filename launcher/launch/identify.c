/* Tells which process starter a program is. Its name says little: every MPI has an mpiexec. */
#include "launcher/starter/starter.h"

#include "core/inventory/program/program.h"
#include "core/util/os/file.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

const struct process_starter *const starters[] = {&srun_starter, &open_mpi_starter, &intel_hydra_starter,
                                                  &hydra_starter, NULL};

const struct process_starter unknown_starter = {.kind = STARTER_MPIRUN};

static bool matches_any(const char *patterns, const char *name)
{
    for (char pattern[32]; list_next(&patterns, "|", pattern, sizeof pattern);)
        if (fnmatch(pattern, name, 0) == 0)
            return true;
    return false;
}

static bool contains_any(const char *text, const char *parts)
{
    for (char part[32]; list_next(&parts, "|", part, sizeof part);)
        if (strstr(text, part))
            return true;
    return false;
}

static bool is_named_like_mpirun(const char *path)
{
    return matches_any("mpirun*|mpiexec*|orterun*|prterun*|prte", path_name(path));
}

/* Whether a script has `mpiexec "$@"`. Any other script could take --version for a reason to run its job. */
static bool passes_arguments_to_mpirun(const char *script)
{
    bool names_mpirun = false;

    for (char word[PATH_MAX]; list_next(&script, " \t\r\n\"", word, sizeof word);) {
        if (names_mpirun && streq(word, "$@"))
            return true;
        names_mpirun = is_named_like_mpirun(word);
    }
    return false;
}

static const struct process_starter *find_by_marker(const char *path)
{
    enum { MAX_PROGRAM_SIZE = 64 * 1024 * 1024 };
    struct error ignored;
    size_t size = 0, i = 0;
    char *bytes = read_file(path, MAX_PROGRAM_SIZE, &size, &ignored);

    while (starters[i] &&
           !(bytes && starters[i]->marker && memmem(bytes, size, starters[i]->marker, strlen(starters[i]->marker) + 1)))
        i++;
    free(bytes);
    return starters[i];
}

const struct process_starter *identify_starter(struct launch *launch)
{
    const char *path = find_program(launch->arena, &process_environment, launch->starter_path);
    char real[PATH_MAX] = "";

    launch->starter_libraries = read_elf(launch->arena, path).libraries;
    if (path && !realpath(path, real))
        return NULL;
    for (size_t i = 0; starters[i]; i++)
        if (matches_any(starters[i]->names, path_name(launch->starter_path)) ||
            matches_any(starters[i]->names, path_name(real)) ||
            (is_named_like_mpirun(real) && contains_any(launch->starter_libraries, starters[i]->libraries)))
            return starters[i];
    if (!path)
        return is_named_like_mpirun(launch->starter_path) ? &open_mpi_starter : NULL;

    const struct process_starter *marked = find_by_marker(path);

    if (marked || !(is_named_like_mpirun(path) || is_named_like_mpirun(real) ||
                    passes_arguments_to_mpirun(read_script(launch->arena, path))))
        return marked;
    const char *version = COMMAND_QUERY(launch->arena, path, "--version").output;
    size_t i = 0;

    while (starters[i] && !contains_any(version, starters[i]->versions))
        i++;
    return starters[i] ? starters[i] : &unknown_starter;
}

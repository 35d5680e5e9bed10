#include "core/model/node/program.h"

#include "core/util/string.h"

#include <string.h>

/* MPICH and its relatives (Intel MPI, MVAPICH) share ABI version 12. */
enum mpi_kind linked_mpi(const char *libraries)
{
    if (strstr(libraries, "libmpich") || strstr(libraries, "libmpi.so.12") || strstr(libraries, "libmpifort."))
        return MPI_MPICH;
    return strstr(libraries, "libmpi.so") || strstr(libraries, "libmpi_mpifh") ? MPI_OPEN_MPI : MPI_NONE;
}

const char *mpi_needing(enum pmi pmi)
{
    return pmi == PMI_X ? "Open MPI" : "MPICH or Intel MPI";
}

const char *srun_option_for(enum pmi pmi)
{
    return pmi == PMI_X ? "--mpi=pmix" : "--mpi=pmi2";
}

bool program_has(const struct program *program, const char *library)
{
    char name[128];

    for (const char *list = program->libraries; list && list_next(&list, " ", name, sizeof name);)
        if (starts_with(name, library))
            return true;
    return false;
}

bool program_uses_mpi(const struct program *program)
{
    return program->libraries && (linked_mpi(program->libraries) != MPI_NONE || program_has(program, "mpi4py"));
}

bool program_names(const struct program *program, const char *variable)
{
    return variable && list_has(program->variables, " ", variable);
}

bool program_may_set(const struct program *program, const char *variable)
{
    return !program->sets_only_variables || program_names(program, variable);
}

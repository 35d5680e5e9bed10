/* The job's program: where it is, and what it is linked to. */
#pragma once

#include "core/runtime/arena.h"
#include "core/util/os/environment.h"

/* As srun and mpirun look for it: in the job's PATH, and then in the current folder. NULL where it is missing. */
const char *find_program(struct arena *arena, const struct environment *job, const char *name);

enum mpi_kind { MPI_NONE, MPI_OPEN_MPI, MPI_MPICH };

/* The names of the libraries that an ELF file needs, each followed by a blank. "" for any other file. */
const char *needed_libraries(struct arena *arena, const char *path);
enum mpi_kind linked_mpi(const char *libraries);

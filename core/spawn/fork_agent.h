/*
 * Open MPI starts each rank through its fork agent, which PRRTE calls the exec agent. The plugin makes that
 * `comm-tune fork-agent`, so the ranks of a plain mpirun are wrapped as under the launcher.
 */
#pragma once

#include "core/util/os/environment.h"

#include <sys/types.h>

#define FORK_AGENT_SUBCOMMAND "fork-agent"
#define FORK_AGENT_VARIABLES "OMPI_MCA_orte_fork_agent", "PRTE_MCA_odls_base_exec_agent"

/*
 * The ranks beside mpirun are in no step, so they do not inherit the session's variables. They fetch them from the
 * srun that starts the daemons. These two run in that srun, and return at once.
 */
int listen_for_ranks(pid_t mpirun);
bool serve_session_env(int listen_fd);

/* In a rank. It sets nothing where its mpirun has no such srun. */
void fetch_session_env(void);

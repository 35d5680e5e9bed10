#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=4
# The launcher needs no plugin, and picks --mpi itself.
comm-tune srun --cpus-per-task=4 -- ./allreduce_mpi

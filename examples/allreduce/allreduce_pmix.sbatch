#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=1
#SBATCH --cpus-per-task=4
srun --comm-tune --mpi=pmix --cpus-per-task=4 ./allreduce_pmix

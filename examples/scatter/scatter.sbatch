#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks=4
#SBATCH --comm-tune
srun --mpi=pmix "${PYTHON:-python3}" scatter.py

#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
# Give one task to each GPU, for example --ntasks-per-node=8 --gpus-per-node=8.
srun --comm-tune=torch "${PYTHON:-python3}" train.py

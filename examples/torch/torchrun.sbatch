#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
# torchrun needs no rendezvous flags, and starts one worker for each GPU.
srun --comm-tune=torch "${PYTHON:-python3}" -m torch.distributed.run train.py

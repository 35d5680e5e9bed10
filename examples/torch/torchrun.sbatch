#!/bin/bash
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
# torchrun needs no rendezvous flags, and starts one worker for each GPU.
# Debian 12's torchrun crashes by itself unless it is given PET_REDIRECTS=1 and PET_TEE=1.
srun --comm-tune=torch "${PYTHON:-python3}" -m torch.distributed.run train.py

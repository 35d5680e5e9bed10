#!/bin/bash
#SBATCH --ntasks=1
#SBATCH --gpus=1
#SBATCH --cpus-per-task=8
# Five cores at least: one feeds the GPU, and four analyse.
comm-tune srun --cpus-per-task=8 -- ./producer

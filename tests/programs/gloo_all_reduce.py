"""Times Gloo's all-reduce of 8 MiB under srun, for about a second. Rank 0 prints the rate."""

import os
import time

import torch
import torch.distributed as dist

SIZE = 8 << 20

dist.init_process_group("gloo", "tcp://10.77.0.1:29511", rank=int(os.environ["SLURM_PROCID"]),
                        world_size=int(os.environ["SLURM_NTASKS"]))
values = torch.zeros(SIZE // 4)
dist.all_reduce(values)
start, rounds = time.perf_counter(), 0
# The first value carries each rank's vote to stop, so that all stop in the same round.
while values[0] == 0:
    values[0] = time.perf_counter() - start > 1
    dist.all_reduce(values)
    rounds += 1
if dist.get_rank() == 0:
    print(f"all-reduce-ok {SIZE * rounds / (time.perf_counter() - start) / 1e6:.1f} MB/s")
dist.destroy_process_group()

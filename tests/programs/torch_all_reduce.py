"""Times PyTorch's all-reduce of 64 MiB on two ranks, where bus bandwidth is size over time."""

import time

import torch
import torch.distributed as dist

SIZE, WARM_UPS, ITERATIONS = 64 << 20, 5, 20


def seconds(data, times):
    start = time.perf_counter()
    for _ in range(times):
        dist.all_reduce(data)
    torch.cuda.synchronize()
    return time.perf_counter() - start


dist.init_process_group("nccl")
values = torch.zeros(SIZE // 4, device="cuda")
seconds(values, WARM_UPS)
print(f"{SIZE * ITERATIONS / seconds(values, ITERATIONS) / 1e9:.4f} GB/s")
dist.destroy_process_group()

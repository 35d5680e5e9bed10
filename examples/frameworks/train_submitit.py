"""A function for submitit, which sets PyTorch's rank variables itself."""

import submitit
import torch
import torch.distributed as dist


def train() -> str:
    submitit.helpers.TorchDistributedEnvironment().export()
    dist.init_process_group("gloo")
    total = torch.tensor([dist.get_rank() + 1])
    dist.all_reduce(total)
    result = f"result: {dist.get_world_size()} ranks, sum {total.item()}"
    dist.destroy_process_group()
    return result

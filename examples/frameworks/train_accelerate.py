"""Fits a line with accelerate."""

import torch
from accelerate import Accelerator

accelerator = Accelerator(cpu=not torch.cuda.is_available())
torch.manual_seed(accelerator.process_index)
model = torch.nn.Linear(1, 1)
model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.3))
for _ in range(30):
    x = torch.randn(64, 1, device=accelerator.device)
    loss = ((model(x) - (3 * x + 1)) ** 2).mean()
    optimizer.zero_grad()
    accelerator.backward(loss)
    optimizer.step()
accelerator.print(f"result: {accelerator.num_processes} ranks, loss {accelerator.reduce(loss).item():.3e}")
accelerator.wait_for_everyone()
accelerator.end_training()

"""Fits a line with Lightning."""

import os

import lightning
import torch


class Line(lightning.LightningModule):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, x: torch.Tensor) -> torch.Tensor:
        return ((self.layer(x) - (3 * x + 1)) ** 2).mean()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.SGD(self.parameters(), lr=0.1)


torch.manual_seed(0)
model = Line()
trainer = lightning.Trainer(num_nodes=int(os.environ["SLURM_NNODES"]), devices=int(os.environ["SLURM_NTASKS_PER_NODE"]),
                            strategy="ddp", max_epochs=1, barebones=True)
trainer.fit(model, torch.utils.data.DataLoader(torch.randn(1024, 1), batch_size=32))
trainer.print(f"result: {trainer.world_size} ranks, slope {model.layer.weight.item():.6f}")

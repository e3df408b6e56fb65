"""Trains a classifier on Fashion-MNIST under Lightning. Its checkpoints hold the loader's place.

Usage: python classifier_lightning.py [FOLDER] [--epochs N] [--processes N] [--resume CHECKPOINT]
"""

import argparse
from pathlib import Path

import lightning
import torch
from classifier import fashion_mnist
from torch import nn

from ringfeed.torch import DataLoader


class Classifier(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(nn.Flatten(), nn.Linear(28 * 28, 128), nn.ReLU(), nn.Linear(128, 10))

    def training_step(self, batch: dict[str, torch.Tensor]) -> torch.Tensor:
        return nn.functional.cross_entropy(self.layers(batch["image"] / 255), batch["label"].long())

    def validation_step(self, batch: dict[str, torch.Tensor]) -> None:
        right = self.layers(batch["image"] / 255).argmax(1) == batch["label"]
        self.log("accuracy", right.float().mean(), batch_size=len(right), sync_dist=True)

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), 2e-3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--resume", type=Path)
    arguments = parser.parse_args()

    lightning.seed_everything(0)
    train = DataLoader(fashion_mnist(arguments.folder, "train"), 128, shuffle=True, seed=0, num_workers=1)
    test = DataLoader(fashion_mnist(arguments.folder, "t10k"), 1000)
    trainer = lightning.Trainer(max_epochs=arguments.epochs, devices=arguments.processes, logger=False)
    trainer.fit(Classifier(), train, test, ckpt_path=arguments.resume)
    trainer.print(f"accuracy {trainer.callback_metrics['accuracy']:.4f}")


if __name__ == "__main__":
    main()

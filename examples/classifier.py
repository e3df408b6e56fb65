"""Trains a classifier on Fashion-MNIST with PyTorch, and resumes it exactly if it is stopped.

Usage: python classifier.py [FOLDER] [--epochs N] [--checkpoint FILE]
"""

import argparse
from pathlib import Path

import torch
from torch import nn

import ringfeed
from ringfeed.torch import DataLoader


def fashion_mnist(folder: Path, part: str) -> ringfeed.Source:
    return ringfeed.zip(
        image=ringfeed.open(folder / f"{part}-images-idx3-ubyte.gz"),
        label=ringfeed.open(folder / f"{part}-labels-idx1-ubyte.gz"),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path, default=Path("/usr/share/datasets/fashion-mnist"))
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--checkpoint", type=Path)
    arguments = parser.parse_args()

    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(28 * 28, 128), nn.ReLU(), nn.Linear(128, 10))
    optimiser = torch.optim.Adam(model.parameters(), 2e-3)
    train = DataLoader(fashion_mnist(arguments.folder, "train"), 128, shuffle=True, seed=0, num_workers=1)
    test = DataLoader(fashion_mnist(arguments.folder, "t10k"), 1000)
    parts = {"model": model, "optimiser": optimiser, "loader": train}
    if arguments.checkpoint and arguments.checkpoint.exists():
        for name, state in torch.load(arguments.checkpoint).items():
            parts[name].load_state_dict(state)

    for epoch in range(train.epoch, arguments.epochs):
        for step, batch in enumerate(train, 1):
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(batch["image"] / 255), batch["label"].long()).backward()
            optimiser.step()
            if arguments.checkpoint and step % 200 == 0:
                unfinished = arguments.checkpoint.with_suffix(".part")
                torch.save({name: part.state_dict() for name, part in parts.items()}, unfinished)
                unfinished.replace(arguments.checkpoint)
        with torch.no_grad():
            right = sum(int((model(batch["image"] / 255).argmax(1) == batch["label"]).sum()) for batch in test)
        print(f"epoch {epoch}: accuracy {right / len(test.dataset):.4f}")


if __name__ == "__main__":
    main()

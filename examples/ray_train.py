"""Data-parallel training under Ray Train.

    python ray_train.py DATA --workers 2

It fits y = slope * x + offset. DATA has the fields x and y, and every machine must be able to read it: give a URL or a
shared folder. If it is read as a stream it must know its lengths, as a snapshot does.
"""

import argparse
from pathlib import Path
from typing import Any

import ray.train
import ray.train.torch
import torch
import torch.distributed as dist

import ringfeed
from ringfeed.torch import DataLoader


def train(config: dict[str, Any]) -> None:
    """Runs in each of Ray's workers, where the torch backend has set RANK and WORLD_SIZE."""
    line = torch.nn.Linear(1, 1, dtype=torch.float64)
    model, optimizer = ray.train.torch.prepare_model(line), torch.optim.SGD(line.parameters(), lr=0.25)

    # Not passed to Ray's prepare_data_loader(), since it reads only this rank's share as it is.
    loader = DataLoader(ringfeed.open(config["data"]), 8, shuffle=True, num_workers=2, world_size="auto", seed=0)
    for epoch in range(config["epochs"]):
        samples = 0
        for batch in loader:
            everywhere = torch.tensor(loader.real_size)
            dist.all_reduce(everywhere)
            samples += int(everywhere)

            # Padding goes through the model, so that every rank joins in the backward pass, but not into the loss.
            misses = (model(batch["x"].unsqueeze(1)).squeeze(1) - batch["y"])[: loader.real_size]
            optimizer.zero_grad()
            (misses.square().sum() * dist.get_world_size() / max(int(everywhere), 1)).backward()
            optimizer.step()
        ray.train.report({"samples": samples})
        if dist.get_rank() == 0:
            print(f"epoch {epoch}: {samples} samples, y = {line.weight.item():.3f} x + {line.bias.item():.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--workers", type=int, default=2, help="Ray's, each of which is a rank")
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()

    # Ray's workers have a working folder of their own.
    data = arguments.data if "://" in arguments.data else str(Path(arguments.data).absolute())
    ray.train.torch.TorchTrainer(
        train,
        train_loop_config={"data": data, "epochs": arguments.epochs},
        scaling_config=ray.train.ScalingConfig(num_workers=arguments.workers),
    ).fit()

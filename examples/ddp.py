"""Data-parallel training that can be stopped, and resumed on another number of ranks.

    torchrun --standalone --nproc-per-node 2 ddp.py DATA --checkpoint run.pt --stop-after 100
    torchrun --standalone --nproc-per-node 3 ddp.py DATA --checkpoint run.pt

It fits y = slope * x + offset. DATA has the fields id, x and y: JSON Lines such as {"id": 0, "x": 0.5, "y": 2.5}, say.
If it is read as a stream it must know its lengths, as a snapshot does.
"""

import argparse
import json
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

import ringfeed
from ringfeed.torch import DataLoader


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--options", type=json.loads, default={}, help="the source's, as a JSON object")
    parser.add_argument("--batch-size", type=int, default=8, help="of each rank; a stream must resume with the same")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--checkpoint", type=Path, required=True, help="resumed from if it exists, and saved to")
    parser.add_argument("--stop-after", type=int, help="save and exit after this many steps")
    # Under Python 3.11 torchrun refuses a name that abbreviates two of its own options, as --log does.
    parser.add_argument("--trace", type=Path, help="a folder where each rank appends each step's epoch and ids")
    return parser.parse_args()


def learn(model: torch.nn.Module, optimizer: torch.optim.Optimizer, batch: dict[str, Any], real: int) -> None:
    """Padding goes through the model, so that every rank joins in the backward pass, but is left out of the loss."""
    everywhere = torch.tensor(real)
    dist.all_reduce(everywhere)
    misses = model(batch["x"].unsqueeze(1)).squeeze(1) - batch["y"]

    # DDP takes the mean over the ranks, and this makes it the mean over the real rows.
    loss = misses[:real].square().sum() * dist.get_world_size() / max(int(everywhere), 1)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def save(path: Path, model: torch.nn.Module, optimizer: torch.optim.Optimizer, loader: DataLoader[Any]) -> None:
    """Every rank calls this at the same step. A crash in the middle leaves the earlier checkpoint."""
    states: list[Any] = [None] * dist.get_world_size()
    dist.all_gather_object(states, loader.state_dict())
    if dist.get_rank() == 0:
        draft = path.with_name(path.name + ".draft")
        place = ringfeed.merge_states(states)
        torch.save({"model": model.state_dict(), "optimizer": optimizer.state_dict(), "loader": place}, draft)
        draft.replace(path)


def train(arguments: argparse.Namespace) -> None:
    line = torch.nn.Linear(1, 1, dtype=torch.float64)
    model, optimizer = DistributedDataParallel(line), torch.optim.SGD(line.parameters(), lr=0.25)
    source = ringfeed.open(arguments.data, **arguments.options)
    loader = DataLoader(source, arguments.batch_size, shuffle=True, num_workers=2, world_size="auto", seed=0)
    if arguments.checkpoint.exists():
        saved = torch.load(arguments.checkpoint)
        line.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        loader.load_state_dict(saved["loader"])

    steps = 0
    for epoch in range(loader.epoch, arguments.epochs):
        for batch in loader:
            learn(model, optimizer, batch, loader.real_size)
            if arguments.trace:
                with (arguments.trace / f"rank{dist.get_rank()}.jsonl").open("a") as trace:
                    print(json.dumps({"epoch": epoch, "ids": batch["id"][: loader.real_size].tolist()}), file=trace)
            steps += 1
            if steps == arguments.stop_after:
                return save(arguments.checkpoint, line, optimizer, loader)
        save(arguments.checkpoint, line, optimizer, loader)
        if dist.get_rank() == 0:
            print(f"epoch {epoch}: y = {line.weight.item():.3f} x + {line.bias.item():.3f}")


if __name__ == "__main__":
    options = parse_arguments()
    dist.init_process_group("gloo")
    train(options)
    dist.destroy_process_group()

"""How often timm's pretrained resnet18 predicts the same through ringfeed's bicubic pipeline as through timm's own.

    python3 bench/peers/compare.py --only images --prepare
    build-peers/env/bin/python bench/peers/agreement.py build-peers/data/images/timed/folder

For scale, it says the same of torchvision's transforms on tensors. The model comes from the Hugging Face Hub.
"""

import argparse
import itertools
from pathlib import Path
from typing import Any

import timm
import torch
from torchvision import datasets, io
from torchvision.transforms import v2

import ringfeed
import ringfeed.torch

MODEL, BATCH_SIZE = "resnet18.a1_in1k", 20


def recipe_of(config: dict[str, Any]) -> v2.Compose:
    side = config["input_size"][-1]
    resize = v2.Resize(int(side / config["crop_pct"]), v2.InterpolationMode(config["interpolation"]))
    to_float = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(config["mean"], config["std"])]
    return v2.Compose([resize, v2.CenterCrop(side), *to_float])


def decode(path: str) -> Any:
    return io.decode_image(path, io.ImageReadMode.RGB)


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="photographs, in a folder for each class")
    parser.add_argument("--batches", type=int, default=50, help=f"of {BATCH_SIZE} images (default 50)")
    arguments = parser.parse_args()

    model = timm.create_model(MODEL, pretrained=True).eval()
    config = timm.data.resolve_model_data_config(model)
    recipe, std = recipe_of(config), torch.tensor(config["std"]).reshape(3, 1, 1)
    folders = [
        datasets.ImageFolder(arguments.folder, timm.data.create_transform(**config)),
        datasets.ImageFolder(arguments.folder, recipe, loader=decode),
    ]
    loaders = [torch.utils.data.DataLoader(folder, BATCH_SIZE) for folder in folders]
    ours = ringfeed.torch.DataLoader(ringfeed.open(arguments.folder).augment(recipe), BATCH_SIZE)

    same: dict[str, list[bool]] = {"ringfeed": [], "torchvision on tensors": []}
    distances: dict[str, list[float]] = {name: [] for name in same}
    for (theirs, _), (tensors, _), batch in itertools.islice(zip(*loaders, ours, strict=True), arguments.batches):
        expected = model(theirs).argmax(1)
        for name, images in zip(same, (batch["image"], tensors), strict=True):
            same[name] += (model(images).argmax(1) == expected).tolist()
            distances[name] += (255 * std * (images - theirs)).abs().mean((1, 2, 3)).tolist()

    for name, agrees in same.items():
        count = len(agrees)
        print(
            f"{name}: the same top-1 on {sum(agrees)} of {count} images ({sum(agrees) / count:.1%}), "
            f"with pixels {sum(distances[name]) / count:.3f} levels from timm's on average"
        )


if __name__ == "__main__":
    main()

"""Refuses torchvision's transforms where a function's NumPy arrays would reach them, since v2 skips arrays."""

import contextlib
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from ringfeed._compat import torchvision
from ringfeed._errors import ArgumentError
from ringfeed._fields import Field, is_string
from ringfeed._sources.node import Node
from ringfeed._sources.stages.outputs import MismatchError, leaves_of, type_text

_FEW_CHANNELS = (1, 2, 3, 4)
_WAY_OUT = "Use source.augment(recipe), or call it on a tensor or a PIL image in a function of your own"


def _is_channels_last(field: Field, is_alone: bool) -> bool:
    if len(field.shape) == 3:
        return field.shape[2] in _FEW_CHANNELS or field.shape[0] not in _FEW_CHANNELS
    return is_alone and len(field.shape) == 2  # beside other arrays, it is more likely a mask or boxes


def _fault_of(step: Any, source: Node, batched: bool) -> str | None:
    if torchvision.needs_tensor(step):
        return "does not work on the NumPy arrays or the bytes that a transform is given"
    if not torchvision.is_theirs(step) or type(step).__name__ not in torchvision.TAKE_ARRAYS:
        return None
    if batched:
        return "would take a whole batch for one image"
    if not torchvision.is_v2(step) and source._layout != "single":
        return "takes one image, and would be given the whole sample"
    arrays = [field for field in source.fields if field.shape and not is_string(field)]
    if not arrays:
        return "decodes nothing, and the source has no array"
    if odd := [field for field in arrays if not _is_channels_last(field, len(arrays) == 1)]:
        return f"would take `{odd[0].name}`, which is {type_text(odd[0])}, for an image of height, width and channels"
    return None


def check_torchvision(function: Any, source: Node, batched: bool) -> None:
    """For a function that is itself one of torchvision's transforms."""
    for step in torchvision.first_steps(function):
        if fault := _fault_of(step, source, batched):
            raise ArgumentError(f"transform: torchvision's {type(step).__name__} {fault}. {_WAY_OUT}")


def _may_be_image(value: Any) -> bool:
    return isinstance(value, bytes) or (isinstance(value, np.ndarray) and value.ndim >= 2)


@contextlib.contextmanager
def watching_torchvision(who: str) -> Iterator[None]:
    """For a trial, of a function that may call them."""

    def check(step: Any, inputs: tuple[Any, ...]) -> None:
        if not (torchvision.is_v2(step) and torchvision.needs_tensor(step)):
            return
        values = [value for _, value in leaves_of(inputs)]
        if any(map(_may_be_image, values)) and not any(map(torchvision.is_tensor_or_pil, values)):
            name = type(step).__name__
            raise MismatchError(f"{who} gave torchvision's {name} a NumPy array or bytes, which it skips. {_WAY_OUT}")

    if "torchvision.transforms.v2" not in sys.modules:
        yield
        return
    with sys.modules["torch"].nn.modules.module.register_module_forward_pre_hook(check):
        yield

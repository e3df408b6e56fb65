"""A recipe of torchvision's objects, of dicts, or of both, as the plain data that the `augment` stage reads."""

import functools
import json
from collections.abc import Iterator, Mapping
from typing import Any

from ringfeed._compat import torchvision
from ringfeed._compat.torchvision import Held
from ringfeed._errors import ArgumentError
from ringfeed._sources.stages.stage import exact

_GIVES: dict[str, Held] = {"ToImage": "Image", "ToTensor": "Tensor", "PILToTensor": "Tensor", "ToPILImage": "PIL"}
_TAKES_TENSORS = ("ToPILImage", "ToDtype", "ConvertImageDtype", "Normalize", "RandomErasing")

_WAY_OUT = """Put that step in a transform, between the operations before it and those after it:

    def own_step(sample):  # the image is uint8, channels first
{body}

    source.augment(before{keywords}).transform(own_step).augment(after{keywords})"""

_FIELD_OPTIONS = ("images", "masks", "boxes", "box_labels", "box_format")


def _own_step(options: Mapping[str, Any]) -> list[str]:
    """Lines of Python that hand a step all the fields that must move together."""
    images, masks, boxes = (list(map(json.dumps, options[key] or ())) for key in ("images", "masks", "boxes"))
    images = images or ['"image"']
    if len(images) == 1 and not masks and not boxes:
        return [f"return sample | {{{images[0]}: step(torch.tensor(sample[{images[0]}]))}}"]

    box_format = json.dumps(str(options["box_format"] or "xyxy").upper())
    lines = ["from torchvision.tv_tensors import BoundingBoxes, Image, Mask", "parts = {}"]
    lines += [f"parts[{name}] = Image(sample[{name}].copy())" for name in images]
    lines += [f"parts[{name}] = Mask(sample[{name}].copy())" for name in masks]
    for name in boxes:
        lines.append(f"size = sample[{images[0]}].shape[-2:]")
        lines.append(f"parts[{name}] = BoundingBoxes(sample[{name}].copy(), format={box_format}, canvas_size=size)")
    return [*lines, "return sample | step(parts)  # one of v2's, which moves them all"]


def _way_out(options: Mapping[str, Any]) -> str:
    body = "\n".join(f"        {line}" for line in _own_step(options))
    keywords = "".join(f", {key}={options[key]!r}" for key in _FIELD_OPTIONS if options[key] is not None)
    return _WAY_OUT.format(body=body, keywords=keywords)


def _name_of(item: Any) -> str | None:
    if not isinstance(item, Mapping):
        return torchvision.operation_name(type(item))
    name = item.get("op")
    return name if isinstance(name, str) and name in torchvision.OPERATIONS else None


def _members_of(item: Any) -> list[Any] | None:
    if _name_of(item) not in torchvision.CONTAINERS:
        return None
    if not isinstance(item, Mapping):
        return torchvision.members_of(item)
    return list(item["transforms"]) if torchvision.is_list(item.get("transforms")) else None


def _walk(items: list[Any]) -> Iterator[Any]:
    for item in items:
        yield item
        yield from _walk(_members_of(item) or [])


def _first_held(items: list[Any]) -> Held:
    """A recipe that makes a tensor of its image was written for PIL images, up to there."""
    for name in map(_name_of, _walk(items)):
        if name in _TAKES_TENSORS:
            break
        if name in _GIVES:
            return "PIL"
    return "any"


def _unknown(item: Any, way_out: str) -> str:
    if isinstance(item, Mapping) and isinstance(item.get("op"), str):
        return f"there is no operation {item['op']!r}; help(ringfeed.augment) lists those that there are. {way_out}"
    if isinstance(item, type) and torchvision.operation_name(item):
        return f"it is the class {item.__name__}; call it, as in {item.__name__}(...)"
    if isinstance(item, functools.partial) and isinstance(item.func, type) and torchvision.operation_name(item.func):
        return "it makes a transform; call it, as in weights.transforms()"
    if not callable(item):
        return f'expected a torchvision transform, or a dict such as {{"op": "Resize", "size": 256}}, not {item!r}'
    name = getattr(item, "__name__", type(item).__name__)
    if base := next(filter(None, map(torchvision.operation_name, type(item).__mro__)), None):
        return f"{name} is a subclass of {base}, and may do something else. Use {base} itself if not. {way_out}"
    return f"there is no operation {name}; help(ringfeed.augment) lists those that there are. {way_out}"


class _Reader:
    def __init__(self, items: list[Any], options: Mapping[str, Any]) -> None:
        self._held = _first_held(items)
        self._options = options

    def _check_labels(self, item: Any, name: str) -> None:
        option = "box_labels" if name == "SanitizeBoundingBoxes" else "labels"
        if torchvision.has_own_labels_getter(item) and self._options[option] is None:
            raise ArgumentError(f"its `labels_getter` cannot run here; name what it finds with augment's `{option}=`")

    def _operation(self, item: Any, name: str) -> dict[str, Any]:
        settings: dict[str, Any]
        if isinstance(item, Mapping):
            settings = torchvision.plain(item)
        else:
            self._check_labels(item, name)
            settings = torchvision.settings_of(item, name, self._held)
        if (members := _members_of(item)) is not None:
            settings["transforms"] = self.operations(members)
        self._held = _GIVES.get(name, self._held)
        return settings

    def operations(self, items: list[Any]) -> list[dict[str, Any]]:
        made = []
        for place, item in enumerate(items, 1):
            if (name := _name_of(item)) is None:
                raise ArgumentError(f"operation {place}: {_unknown(item, _way_out(self._options))}")
            try:
                made.append(self._operation(item, name))
            except ArgumentError as error:
                raise ArgumentError(f"operation {place}, {name}: {error}") from None
        return made


def plain_recipe(recipe: Any, options: Mapping[str, Any], place: str) -> list[Any]:
    """`options` are the stage's, and `place` begins an error."""
    if torchvision.is_list(recipe):
        items = list(recipe)
    elif torchvision.operation_name(type(recipe)) == "Compose":
        items = torchvision.members_of(recipe)
    else:
        items = [recipe]
    try:
        return list(map(exact, _Reader(items, options).operations(items)))
    except ArgumentError as error:
        raise ArgumentError(f"{place}: {error}") from None

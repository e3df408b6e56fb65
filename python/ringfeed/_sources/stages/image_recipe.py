"""A recipe of torchvision's objects, of dicts, or of both, as the plain data that the `augment` stage reads."""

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
        return sample | {"image": step(torch.tensor(sample["image"]))}

    source.augment(before).transform(own_step).augment(after)"""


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


def _unknown(item: Any) -> str:
    if isinstance(item, Mapping) and isinstance(item.get("op"), str):
        return f"there is no operation {item['op']!r}; help(ringfeed.augment) lists those that there are. {_WAY_OUT}"
    if isinstance(item, type) and torchvision.operation_name(item):
        return f"it is the class {item.__name__}; call it, as in {item.__name__}(...)"
    if not callable(item):
        return f'expected a torchvision transform, or a dict such as {{"op": "Resize", "size": 256}}, not {item!r}'
    name = getattr(item, "__name__", type(item).__name__)
    if base := next(filter(None, map(torchvision.operation_name, type(item).__mro__)), None):
        return f"{name} is a subclass of {base}, and may do something else. Use {base} itself if not. {_WAY_OUT}"
    return f"there is no operation {name}; help(ringfeed.augment) lists those that there are. {_WAY_OUT}"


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
                raise ArgumentError(f"operation {place}: {_unknown(item)}")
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

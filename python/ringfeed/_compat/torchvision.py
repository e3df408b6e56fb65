"""Reading the settings of torchvision's transforms. It imports nothing: whoever has a transform has imported it."""

import enum
import inspect
import sys
from collections.abc import Mapping
from typing import Any, Literal

from ringfeed._compat.versions import Library
from ringfeed._errors import ArgumentError

TORCHVISION = Library("torchvision", (0, 17), (0, 28), "give the recipe as plain data")

# What torchvision would hand an operation: a PIL image, a tv_tensors.Image, a plain tensor, or any of them.
Held = Literal["PIL", "Image", "Tensor", "any"]

# The operations that ringfeed has, each with the arguments that torchvision keeps as attributes of the same names.
OPERATIONS = {
    "Resize": "size interpolation max_size antialias",
    "CenterCrop": "size",
    "RandomCrop": "size padding pad_if_needed fill padding_mode",
    "RandomResizedCrop": "size scale ratio interpolation antialias",
    "Pad": "padding fill padding_mode",
    "RandomHorizontalFlip": "p",
    "RandomVerticalFlip": "p",
    "RandomRotation": "degrees interpolation expand center fill",
    "RandomAffine": "degrees translate scale shear interpolation fill center",
    "ColorJitter": "brightness contrast saturation hue",
    "Grayscale": "num_output_channels",
    "RandomGrayscale": "p",
    "RGB": "",
    "GaussianBlur": "kernel_size sigma",
    "RandomSolarize": "threshold p",
    "RandomPosterize": "bits p",
    "RandomEqualize": "p",
    "RandomAutocontrast": "p",
    "RandomInvert": "p",
    "RandomAdjustSharpness": "sharpness_factor p",
    "RandAugment": "num_ops magnitude num_magnitude_bins interpolation fill",
    "TrivialAugmentWide": "num_magnitude_bins interpolation fill",
    "RandomErasing": "p scale ratio value",
    "MixUp": "alpha num_classes",
    "CutMix": "alpha num_classes",
    "Compose": "",
    "RandomApply": "p",
    "RandomChoice": "p",
    "Identity": "",
    "ToImage": "",
    "ToTensor": "",
    "PILToTensor": "",
    "ToPILImage": "",
    "ToPureTensor": "",
    "ToDtype": "dtype scale",
    "ConvertImageDtype": "dtype",
    "Normalize": "mean std",
    "ClampBoundingBoxes": "",
    "SanitizeBoundingBoxes": "min_size min_area",
}
CONTAINERS = ("Compose", "RandomApply", "RandomChoice")

TAKE_ARRAYS = ("ToImage", "ToTensor", "ToPILImage")
_TAKE_ANYTHING = (*CONTAINERS, "RandomOrder", "Lambda", "Identity", "ToPureTensor")

# The caller reads the first two. The others change nothing in a result.
_READ_ELSEWHERE = ("transforms", "labels_getter", "inplace", "clamping_mode")

# In the order of Pillow's constants, which v2 keeps as it was given them.
_PILLOW_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")

_IMAGE_TYPES = {
    "PIL": ("PIL.Image", "Image"),
    "Image": ("torchvision.tv_tensors", "Image"),
    "Tensor": ("torch", "Tensor"),
}


def _loaded(module: str, name: str) -> Any:
    return getattr(sys.modules.get(module), name, None)


def _is_v2(kind: type) -> bool:
    return kind is _loaded("torchvision.transforms.v2", kind.__name__)


def _is_preset(kind: type) -> bool:
    """What the transforms() of a classification model's weights gives."""
    return kind is _loaded("torchvision.transforms._presets", "ImageClassification")


def _steps_of_preset(preset: Any) -> list[Any]:
    v1 = sys.modules["torchvision.transforms"]
    with TORCHVISION.internals():
        return [
            v1.Resize(preset.resize_size, preset.interpolation, antialias=preset.antialias),
            v1.CenterCrop(preset.crop_size),
            v1.PILToTensor(),
            v1.ConvertImageDtype(_loaded("torch", "float32")),
            v1.Normalize(preset.mean, preset.std),
        ]


def operation_name(kind: type) -> str | None:
    """For the very class that torchvision exports. A subclass may override anything, and has none."""
    if kind is _loaded("torch.nn", "Sequential") or _is_preset(kind):
        return "Compose"
    if kind is _loaded("torch.nn", "Identity"):
        return "Identity"
    is_exported = _is_v2(kind) or kind is _loaded("torchvision.transforms", kind.__name__)
    return kind.__name__ if is_exported and kind.__name__ in OPERATIONS else None


def is_list(value: object) -> bool:
    return isinstance(value, list | tuple) or type(value) is _loaded("torch.nn", "ModuleList")


def members_of(container: Any) -> list[Any]:
    if _is_preset(type(container)):
        return _steps_of_preset(container)
    return list(getattr(container, "transforms", container))


def is_theirs(value: object) -> bool:
    """Whether it is any of torchvision's transforms, and not a subclass of the user's."""
    return str(type(value).__module__).startswith("torchvision.transforms.")


def is_v2(value: object) -> bool:
    return _is_v2(type(value))


def first_steps(transform: Any) -> list[Any]:
    """Those that may be the first to get its input."""
    name = type(transform).__name__ if is_theirs(transform) else operation_name(type(transform))
    if name not in (*CONTAINERS, "RandomOrder"):
        return [transform]
    members = members_of(transform)
    firsts = members[:1] if name in ("Compose", "RandomApply") else members
    return [step for member in firsts for step in first_steps(member)]


def needs_tensor(transform: Any) -> bool:
    """Whether it works only on tensors and PIL images. v2 hands anything else back as it is."""
    return is_theirs(transform) and type(transform).__name__ not in (*TAKE_ARRAYS, *_TAKE_ANYTHING)


def is_tensor_or_pil(value: object) -> bool:
    return any(isinstance(value, _loaded(*_IMAGE_TYPES[kind]) or ()) for kind in ("PIL", "Tensor"))


def form_of(value: Any) -> str | None:
    """What an array made of it would no longer say: a PIL image's mode, or the format of BoundingBoxes."""
    if isinstance(value, _loaded("PIL.Image", "Image") or ()):
        return str(value.mode)
    if isinstance(value, _loaded("torchvision.tv_tensors", "BoundingBoxes") or ()):
        return str(value.format.value).lower()
    return None


def has_own_labels_getter(transform: Any) -> bool:
    """Whether a function of the user's finds its labels, which ringfeed cannot run."""
    if operation_name(type(transform)) not in ("MixUp", "CutMix", "SanitizeBoundingBoxes"):
        return False
    with TORCHVISION.internals():
        return not str(getattr(transform._labels_getter, "__module__", "")).startswith("torchvision.")


def plain(value: Any) -> Any:
    """A setting with words for torch's dtypes and enums."""
    if isinstance(value, Mapping):
        return {key: plain(part) for key, part in value.items()}
    if isinstance(value, enum.Enum):
        return value.value
    if type(value) is _loaded("torch", "dtype"):
        return str(value).removeprefix("torch.")
    return value


def _by_kind(values: Mapping[Any, Any], held: Held) -> dict[str, Any]:
    """From a dict by type, what the image and the masks get."""
    kinds = [held] if held in ("Image", "Tensor") else sorted(_IMAGE_TYPES, key=lambda kind: (kind != held, kind))
    keys = [*(_loaded(*_IMAGE_TYPES[kind]) for kind in kinds), "others"]
    image = next((values[key] for key in keys if key in values), None)
    return {"image": image, "mask": values.get(_loaded("torchvision.tv_tensors", "Mask"), values.get("others"))}


def _check_other_arguments(transform: Any, name: str) -> None:
    """One that ringfeed lacks, such as a newer release may add, must have its default."""
    known = (*OPERATIONS[name].split(), *_READ_ELSEWHERE)
    for key, parameter in inspect.signature(type(transform)).parameters.items():
        if key not in known and getattr(transform, key, parameter.default) != parameter.default:
            raise ArgumentError(f"ringfeed does not have its argument `{key}`; leave that as it is by default")


def _read_dtype(dtype: Any, held: Held) -> Any:
    if not isinstance(dtype, Mapping):
        return dtype
    if plain(dtype.get(_loaded("torchvision.tv_tensors", "BoundingBoxes"))) not in (None, "float32"):
        raise ArgumentError("boxes are always float32; convert them in a transform() after this stage")
    return _by_kind(dtype, "any" if held == "PIL" else held)


def _as_pillow_resizes(settings: dict[str, Any]) -> None:
    settings["antialias"] = True
    if settings["interpolation"] == "nearest":
        settings["interpolation"] = "nearest-exact"


def _read_random_crop(settings: dict[str, Any], of_v2: bool) -> dict[str, Any]:
    if of_v2 and settings["padding"]:
        left, right, top, bottom = settings["padding"]
        return settings | {"padding": [left, top, right, bottom]}
    if settings["padding"] and settings["pad_if_needed"]:  # v1 pads twice, so it reflects the first padding too
        pad = {"op": "Pad"} | {key: settings[key] for key in OPERATIONS["Pad"].split()}
        return {"op": "Compose", "transforms": [pad, settings | {"padding": None}]}
    return settings


def settings_of(transform: Any, name: str, held: Held) -> dict[str, Any]:
    """The operation as plain data, but for a container's members."""
    if type(transform).__module__.startswith("torch.nn") or _is_preset(type(transform)):
        return {"op": name}
    _check_other_arguments(transform, name)
    settings: dict[str, Any] = {"op": name}
    with TORCHVISION.internals():
        settings |= {key: getattr(transform, key) for key in OPERATIONS[name].split()}

    if isinstance(settings.get("fill"), Mapping):
        settings["fill"] = _by_kind(settings["fill"], held)
    if "dtype" in settings:
        settings["dtype"] = _read_dtype(settings["dtype"], held)
    settings = plain(settings)
    if isinstance(number := settings.get("interpolation"), int) and 0 <= number < len(_PILLOW_FILTERS):
        settings["interpolation"] = _PILLOW_FILTERS[number]
    if "antialias" in settings and held == "PIL":
        _as_pillow_resizes(settings)
    if name == "RandomErasing" and settings["value"] is None:
        settings["value"] = "random"
    if name == "RandomCrop":
        return _read_random_crop(settings, is_v2(transform))
    return settings

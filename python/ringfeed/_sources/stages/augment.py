"""Decoding and augmenting images, with the masks and boxes that go with them."""

import enum
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal

from ringfeed._compat import torchvision
from ringfeed._errors import ArgumentError
from ringfeed._sources.node import Node, S, checked
from ringfeed._sources.stages.decoding import image_options
from ringfeed._sources.stages.forms import check_forms, forms_of, guarded
from ringfeed._sources.stages.image_recipe import plain_recipe
from ringfeed._sources.stages.outputs import IMAGE
from ringfeed._sources.stages.stage import apply
from ringfeed._sources.stages.varying import varying

Names = str | Sequence[str]


def _listed(option: str, names: Names | None) -> list[str] | None:
    if names is None:
        return None
    listed = list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    if not all(isinstance(name, str) for name in listed):
        raise TypeError(f"augment: `{option}` is a field's name or a list of them, not {names!r}")
    return listed


def _plain_views(views: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(views, Mapping):
        raise ArgumentError('augment: `views` must be a dict of recipes by name, such as {"large": ..., "small": ...}')
    return {name: plain_recipe(recipe, options, f"augment: the view {name!r}") for name, recipe in views.items()}


def _images_of(source: Node, options: Mapping[str, Any]) -> list[str]:
    """The stage picks them, so it is asked: they are the fields that it would turn into floats."""
    if options["images"] is not None:
        return list(options["images"])
    asked = {**options, "recipe": [{"op": "ToTensor"}], "views": None, "labels": None, "mask_dtype": None}
    floats = {field.name for field in apply(source, "augment", asked).fields if field.dtype == "float32"}
    floats.difference_update(options["boxes"] or ())
    return [field.name for field in source.fields if field.dtype == "uint8" and field.name in floats]


def _read_rightly(source: S, options: Mapping[str, Any]) -> S:
    """The source, made sure to give no PIL image or BoundingBoxes whose array the stage would misread."""
    if not source._has_transform:
        return source
    try:
        images = _images_of(source, options)
    except ArgumentError:  # the stage will say so, unless an image's mode is the better explanation
        named = [*(options["masks"] or ()), *(options["boxes"] or ())]
        others = [field.name for field in source.fields if field.name not in named]
        check_forms(source, {name: IMAGE for name in others if _are_modes(forms_of(source, name))})
        return source
    read_as = dict.fromkeys(images, IMAGE)
    read_as |= dict.fromkeys(options["boxes"] or (), str(options["box_format"] or "xyxy").lower())
    check_forms(source, read_as)
    return guarded(source, read_as)


def _are_modes(forms: list[str]) -> bool:
    return not any(map(str.islower, forms))


def augment(
    source: S,
    recipe: Any = None,
    *,
    views: Mapping[str, Any] | None = None,
    images: Names | None = None,
    masks: Names | None = None,
    mask_dtype: Any = None,
    boxes: Names | None = None,
    box_labels: Names | None = None,
    box_format: Literal["xyxy", "xywh", "cxcywh"] | enum.Enum | None = None,
    labels: str | None = None,
    layout: Literal["chw", "hwc"] = "chw",
    input_layout: Literal["chw", "hwc"] | None = None,
    exif: bool | None = None,
    full_decode: bool = False,
    max_pixels: int | None = None,
) -> S:
    """Decodes and augments images natively, by a torchvision recipe. They may be encoded bytes or uint8 arrays.

        source.augment(v2.Compose([v2.RandomResizedCrop(224), v2.RandAugment(), v2.ToImage(),
                                   v2.ToDtype(torch.float32, scale=True), v2.Normalize(mean, std)]))
        source.augment([{"op": "RandomResizedCrop", "size": 224}, {"op": "RandomHorizontalFlip"}])

    `recipe` is a Compose (v2 or v1), one transform, a classifier's weights.transforms(), or a list of those and of
    dicts under v2's names. With none, images are only decoded. The operations are:

        Resize, CenterCrop, RandomCrop, RandomResizedCrop, Pad, RandomHorizontalFlip, RandomVerticalFlip,
        RandomRotation, RandomAffine, ColorJitter, Grayscale, RandomGrayscale, RGB, GaussianBlur, RandomSolarize,
        RandomPosterize, RandomEqualize, RandomAutocontrast, RandomInvert, RandomAdjustSharpness, RandAugment,
        TrivialAugmentWide, RandomErasing, Compose, RandomApply, RandomChoice, Identity, ToImage, ToTensor, PILToTensor,
        ToPILImage, ToPureTensor, ToDtype, ConvertImageDtype, Normalize, ClampBoundingBoxes, SanitizeBoundingBoxes,
        and at the end MixUp and CutMix, which make soft labels of the field `labels`.

    Any other is an error: run it in a transform() between two of these stages.

    `views` is a dict of recipes in place of one. Each gives a field of its name, all from one decode.
    `images` names the fields to work on, if their names and types leave doubt. All get the same random settings.
    `masks` names fields that follow the geometry and keep their values. They come as `mask_dtype`: by default an
    array's own, and int64 if they are encoded.
    `boxes` names a field of shape [n, 4] in pixels, in `box_format`, by default that of a transform's BoundingBoxes,
    or else "xyxy". They are clipped, and one that leaves the image is dropped, along with its entry in each of the
    fields `box_labels`.
    `layout` is the output's, and `input_layout` that of arrays whose shape leaves doubt.
    `exif` turns images upright, by default only those of a Hugging Face Dataset, whose Image's `mode` is followed too.
    `full_decode` stops a large JPEG from being decoded at a reduced size.
    An image of more than `max_pixels` is a bad sample.
    """
    options: dict[str, Any] = {
        "images": _listed("images", images),
        "masks": _listed("masks", masks),
        "mask_dtype": torchvision.plain(mask_dtype),
        "boxes": _listed("boxes", boxes),
        "box_labels": _listed("box_labels", box_labels),
        "box_format": torchvision.plain(box_format),
        "labels": labels,
        "layout": layout,
        "input_layout": input_layout,
        "exif": exif,
        "full_decode": full_decode or None,
        "max_pixels": max_pixels,
    }
    source = checked(source)
    if box_format is None:
        options["box_format"] = next((form for name in options["boxes"] or () for form in forms_of(source, name)), None)
    if recipe is not None:
        options["recipe"] = plain_recipe(recipe, options, "augment")
    if views is not None:
        options["views"] = _plain_views(views, options)

    # A function's trial may have met only images with the same number of boxes.
    per_box = [*(options["boxes"] or ()), *(options["box_labels"] or ())]
    source = _read_rightly(varying(source, per_box), options)
    return apply(source, "augment", image_options(source, options))

"""How a Hugging Face Dataset would decode its files. That follows their bytes to the stage that decodes them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple, TypeVar

from ringfeed._errors import ArgumentError
from ringfeed._sources.layout import nested
from ringfeed._sources.node import Node, S

T = TypeVar("T")


class Decoding(NamedTuple):
    """The settings of a Dataset's column. The defaults stand for bytes from anywhere else."""

    kind: str | None = None  # "Image" or "Audio"
    mode: str | None = None
    sampling_rate: int | None = None
    num_channels: int | None = None
    mono: bool = True  # before datasets 4
    stream_index: int | None = None


def with_decodings(source: S, decodings: Mapping[str, Decoding]) -> S:
    made = source._make(source._handle, (with_decodings, source, decodings), [source])
    made._decodings = decodings
    return made


def _files_in(source: Node) -> list[str]:
    pickled = nested(source._layout).pickled
    return [field.name for field in source.fields if field.dtype == "bytes" and field.name not in pickled]


def _decodings_of(source: Node) -> dict[str, set[Decoding]]:
    """For each field of bytes. It has several where sources have been joined."""
    found: dict[str, set[Decoding]] = {name: set() for name in _files_in(source)}
    for given, taken in zip(source._inputs, source._taken, strict=True):
        theirs = _decodings_of(given)
        is_function = source._is_stage and not taken
        for name, own in found.items():
            if name in taken:
                own.update(theirs.get(taken[name], ()))
            elif is_function:  # it has handed the field on, or renamed one of those that are gone
                own.update(*(theirs[old] for old in ([name] if name in theirs else theirs.keys() - found.keys())))
    found |= {name: {decoding} for name, decoding in source._decodings.items()}
    return {name: own or {Decoding()} for name, own in found.items()}


def _agreed(decodings: Iterable[Decoding], setting: Callable[[Decoding], T], refusal: str) -> T | None:
    values = set(map(setting, decodings))
    if len(values) > 1:
        raise ArgumentError(refusal.format(" and ".join(sorted(map(repr, values)))))
    return next(iter(values), None)


def _chosen(found: Mapping[str, set[Decoding]], names: Iterable[str]) -> set[Decoding]:
    return {decoding for name in names for decoding in found.get(name, ())}


def _of_kind(found: Mapping[str, set[Decoding]], kind: str) -> list[str]:
    return [name for name, decodings in found.items() if any(each.kind == kind for each in decodings)]


def audio_options(source: Node, field: Any, sample_rate: int | None, mono: bool | None) -> dict[str, Any]:
    """Those that the caller gave, or else the Dataset's."""
    found = _decodings_of(source)
    if field is None:
        field = ["audio"] if "audio" in found or len(found) != 1 else list(found)
    names = field if isinstance(field, list) else [field]
    decodings = _chosen(found, [name for name in names if isinstance(name, str)])
    if any(each.stream_index for each in decodings):
        raise ArgumentError(
            "decode_audio: the Dataset's Audio has a `stream_index`, but only a file's first stream is decoded; "
            "to take that one, cast the column to an Audio without it"
        )
    if sample_rate is None:
        refusal = "decode_audio: a Dataset's Audio has a sampling_rate that not all clips share ({}); set `sample_rate`"
        sample_rate = _agreed(decodings, lambda each: each.sampling_rate, refusal)
    if mono is None:
        ways_out = "give mono=False for each file's own channels, or mono=True for their mean"
        if counts := [each.num_channels for each in decodings if each.num_channels not in (None, 1)]:
            raise ArgumentError(f"decode_audio: the Dataset's Audio has num_channels={counts[0]}; {ways_out}")
        mono = _agreed(decodings, lambda each: each.mono, f"decode_audio: only some clips are to be mono; {ways_out}")
    return {"sample_rate": sample_rate, "mono": None if mono is True else mono}


def _channels(decoding: Decoding) -> str:
    if decoding.mode not in (None, "RGB", "L"):
        raise ArgumentError(
            f'augment: the Dataset\'s Image has mode="{decoding.mode}", but images are decoded to "RGB" or "L"; '
            "cast the column to an Image with one of those"
        )
    return decoding.mode or "RGB"


def image_options(source: Node, options: Mapping[str, Any]) -> dict[str, Any]:
    """augment's options, with what the Dataset would do first: turn each image upright, and convert it to its mode."""
    found, masks = _decodings_of(source), options["masks"] or ()
    if modes := [each.mode for each in _chosen(found, masks) if each.mode]:
        raise ArgumentError(
            f'augment: the Dataset converts a mask to mode="{modes[0]}", but masks keep their stored values; '
            "to take those, cast the column to an Image with no mode"
        )
    images = options["images"] or [name for name in _of_kind(found, "Image") if name not in masks]
    decodings, made = _chosen(found, images), dict(options)
    if options["exif"] is None:
        refusal = "augment: a Dataset turns its images upright, but some come from elsewhere; set `exif` for all"
        made["exif"] = _agreed(decodings, lambda each: each.kind == "Image", refusal)
    made["exif"] = made["exif"] or None

    refusal = "augment: the images have the modes {}; cast the Datasets' columns to one, or choose with `images`"
    if _agreed(decodings, _channels, refusal) == "L":
        first = [{"op": "Grayscale"}]
        if "views" in options:
            made["views"] = {name: first + recipe for name, recipe in options["views"].items()}
        else:
            made["recipe"] = first + options.get("recipe", [])
    return made

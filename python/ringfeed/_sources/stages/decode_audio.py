"""Encoded audio as arrays of floats."""

from collections.abc import Sequence

from ringfeed._sources.node import S, checked
from ringfeed._sources.stages.decoding import audio_options
from ringfeed._sources.stages.stage import apply, exact


def decode_audio(
    source: S,
    field: str | Sequence[str] | None = None,
    *,
    sample_rate: int | None = None,
    mono: bool | None = None,
    crop_seconds: float | None = None,
    max_bytes: int | None = None,
) -> S:
    """Decodes a field of WAV, FLAC, Ogg or MP3 files' bytes into float32, and resamples it to `sample_rate`.

        clips = ringfeed.open("train-*.tar").decode_audio("flac", sample_rate=16000).bucket(200 * 16000)

    `field` is by default `audio`, or the only field of bytes. A clip is [frames], the mean of its channels, or with
    mono=False [channels, frames]. With no `sample_rate` each clip keeps its own, which is given as `name_sample_rate`.
    For a Hugging Face Dataset, the two default to the settings of its Audio column.

    `crop_seconds` takes that much from a random place, and all of a shorter clip. A list of fields, such as a noisy and
    a clean recording, is cropped at one place.

    A null, or a file that is damaged or cut short, is a bad sample. So is one that takes more than `max_bytes` as
    floats, by default 1 GiB.
    """
    source = checked(source)
    options = {"field": exact(field), "crop_seconds": exact(crop_seconds), "max_bytes": max_bytes}
    return apply(source, "decode_audio", options | audio_options(source, exact(field), exact(sample_rate), mono))

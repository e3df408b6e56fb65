"""Audio files for the tests, and what soundfile and soxr make of them."""

import io
import struct

import numpy as np
import pyarrow as pa
import soundfile
import soxr

import ringfeed

# The container and the coding, in soundfile's words.
KINDS = {
    "wav": ("WAV", "PCM_16"),
    "flac": ("FLAC", "PCM_16"),
    "vorbis": ("OGG", "VORBIS"),
    "opus": ("OGG", "OPUS"),
    "mp3": ("MP3", "MPEG_LAYER_III"),
}


def noise(frames, channels=1, seed=0):
    return np.random.default_rng(seed).uniform(-0.5, 0.5, (frames, channels))


def encode(values, rate, container="WAV", coding="PCM_16", **keywords):
    file = io.BytesIO()
    soundfile.write(file, values, rate, coding, format=container, **keywords)
    return file.getvalue()


def reference(file, sample_rate=None, *, mono=True):
    with soundfile.SoundFile(io.BytesIO(file)) as opened:
        values = opened.read(opened.frames, dtype="float32", always_2d=True)
    values = values.mean(axis=1) if mono else values
    return (soxr.resample(values, opened.samplerate, sample_rate) if sample_rate else values).T


def source_of(*files, **columns):
    table = pa.table({"audio": pa.array(files, pa.binary()), **columns})
    return ringfeed.from_arrow(table, mode="map")


def decode(file, **options):
    return source_of(file).decode_audio(**options)[0]["audio"]


def assert_same(found, expected, tolerance=1e-6):
    assert (found.dtype, found.shape) == (np.float32, expected.shape)
    assert np.abs(found - expected).max(initial=0) <= tolerance


def patched(file, offset, layout, *values):
    changed = bytearray(file)
    struct.pack_into(layout, changed, offset, *values)
    return bytes(changed)

"""The data of the workload `speech`, and its check: FLAC clips of a synthetic voice, with LibriSpeech's lengths."""

import csv
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt
import soundfile
import soxr

from checks import require
from workloads import SPEECH_BUDGET, SPEECH_RATE, Batch, Job

RATES = 44100, 48000
FILES, CHECKED_FILES = 256, 64
ROWS = 28_539  # as in train-clean-100. They name the files in turn, so that no trial ends an epoch
TEXT = "HE SAID THAT THE ROAD WOULD BE LONG AND THAT WE HAD BETTER SET OUT BEFORE THE SUN WAS UP " * 4

Floats = npt.NDArray[np.float64]


def syllable(random: np.random.Generator, rate: int, pitch: float) -> Floats:
    """Pulses or a hiss, through the resonances of a vowel."""
    frames = 256 * int(random.uniform(0.08, 0.3) * rate / 256)
    hertz = np.fft.rfftfreq(frames, 1 / rate)
    if random.random() < 0.25:
        sound, formants = random.standard_normal(frames), [(random.uniform(3000, 7000), 1500.0)]
    else:
        cycles = np.cumsum(np.linspace(*pitch * random.uniform(0.85, 1.2, 2), frames)) / rate
        sound = cycles % 1 - 0.5 + 0.02 * random.standard_normal(frames)
        formants = [(random.uniform(low, high), 100.0) for low, high in ((300, 800), (900, 2300), (2400, 3400))]
    gain = sum(1 / np.hypot(1, (hertz - centre) / width) for centre, width in formants)
    shaped = np.fft.irfft(np.fft.rfft(sound) * gain) * np.hanning(frames)
    return shaped * random.uniform(0.05, 0.5) / np.abs(shaped).max()


def utterance(random: np.random.Generator, rate: int) -> Floats:
    """Most last 10 to 17 seconds, and the mean is about 12."""
    seconds = random.triangular(10, 15, 17) if random.random() < 0.75 else random.uniform(1.5, 11)
    voice, pitch = np.zeros(int(seconds * rate)), random.uniform(90, 240)
    at = 0
    while at < len(voice):
        sound = syllable(random, rate, pitch)[: len(voice) - at]
        voice[at : at + len(sound)] = sound
        at += len(sound) + int(random.choice([0, 0, 0.03, 0.3]) * rate)
    return voice + 0.0005 * random.standard_normal(len(voice))  # the room


def write(folder: Path, small: bool) -> None:
    random, clips = np.random.default_rng(0), []
    (folder / "clips").mkdir(exist_ok=True)
    for number in range(CHECKED_FILES if small else FILES):
        path, rate = f"clips/{number:03}.flac", RATES[number % len(RATES)]
        voice = utterance(random, rate)
        soundfile.write(folder / path, voice, rate)
        clips.append((path, math.ceil(1000 * len(voice) / rate) / 1000))
    with (folder / "clips.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["audio", "seconds", "text"])
        for number in range(len(clips) if small else ROWS):
            path, seconds = clips[number % len(clips)]
            table.writerow([path, seconds, f"{number} {TEXT[: int(14 * seconds)]}"])


def check(job: Job, batches: Iterable[Batch]) -> None:
    """A batch is the padded clips, their lengths and their transcripts."""
    rows = job.table()
    order: list[int] = []
    for clips, lengths, texts in batches:
        values: Any = np.asarray(clips)
        require(values.dtype == np.float32, f"the clips are {values.dtype}")
        require(values.size <= SPEECH_BUDGET, "a batch is over the budget")
        for clip, length, text in zip(values, lengths.tolist(), texts, strict=True):
            order.append(int(text.split()[0]))
            stored, rate = soundfile.read(job.folder / rows[order[-1]]["audio"], dtype="float32")
            expected = soxr.resample(stored, rate, SPEECH_RATE)
            require(length == len(expected) and not clip[length:].any(), "a clip has another length")
            require(np.allclose(clip[:length], expected, atol=1e-5), "a clip has other values")
    require(sorted(order) == list(range(len(rows))), "the clips are not those of the data, each once")
    require(order != sorted(order), "the clips are not shuffled")

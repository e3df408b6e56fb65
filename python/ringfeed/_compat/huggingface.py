"""The internals of Hugging Face's `datasets`, without importing it."""

import inspect
import sys
from typing import Any, NamedTuple

from ringfeed._compat.versions import Library

DATASETS = Library("datasets", oldest=(3, 0), newest=(5, 0), way_out="leave out `world_size`")

# The steps of a stream that resume exactly. A shuffle is not among them, since its state lacks its buffer.
_EXACT = (
    *("ExamplesIterable", "ArrowExamplesIterable", "FormattedExamplesIterable", "SelectColumnsIterable"),
    *("MappedExamplesIterable", "FilteredExamplesIterable", "RebatchedArrowExamplesIterable"),
    *("SkipExamplesIterable", "TakeExamplesIterable", "RepeatExamplesIterable"),
    *("CyclingMultiSourcesExamplesIterable", "RandomlyCyclingMultiSourcesExamplesIterable"),
    "VerticallyConcatenatedMultiSourcesExamplesIterable",
)


def is_stream(thing: object) -> bool:
    return issubclass(type(thing), getattr(sys.modules.get("datasets"), "IterableDataset", ()))


def _is_exact(step: Any) -> bool:
    name = type(step).__name__
    if name not in _EXACT or inspect.iscoroutinefunction(getattr(step, "function", None)):
        return False
    if name == "RebatchedArrowExamplesIterable" and getattr(step, "batch_size", None) != 1:
        return False  # once resumed it miscounts its chunks, and the next resume loses rows
    return all(
        map(_is_exact, [step.ex_iterable] if hasattr(step, "ex_iterable") else getattr(step, "ex_iterables", ()))
    )


def has_whole_state(stream: Any) -> bool:
    """False also for internals that are not known here, since a replay needs none of them."""
    return _is_exact(getattr(stream, "_ex_iterable", None))


def ignores(dataset: Any, state: Any) -> bool:
    """A stream starts again, in silence, if its state is of another epoch."""
    return is_stream(dataset) and isinstance(state, dict) and state.get("epoch", dataset.epoch) != dataset.epoch


def forget_loaded_state(dataset: Any) -> None:
    """An IterableDataset would start every later epoch from the place that was loaded. Any other is left alone."""
    if getattr(dataset, "_starting_state_dict", None):
        dataset._starting_state_dict = None


def node_of(dataset: Any) -> tuple[int, int] | None:
    """The rank and world size that split_dataset_by_node() was given, if it made this."""
    if not is_stream(dataset):
        return None
    with DATASETS.internals():
        split = dataset._distributed
        return (split.rank, split.world_size) if split else None


def is_dataset(thing: object) -> bool:
    return issubclass(type(thing), getattr(sys.modules.get("datasets"), "Dataset", ()))


class Storage(NamedTuple):
    """What a Dataset reads. Its tables pickle as the names of their files, where they have any."""

    data: Any
    indices: Any  # None, or a table of the rows that select(), shuffle() or filter() has left
    fingerprint: str


_STORAGE = DATASETS._replace(way_out="pass ringfeed.from_arrow(dataset.with_format('arrow')[:])")


def storage_of(dataset: Any) -> Storage:
    with _STORAGE.internals():
        return Storage(dataset.data, dataset._indices, dataset._fingerprint)


def is_decoded(feature: Any) -> bool:
    """Whether reading it makes an image, audio or the like of what is stored."""
    with _STORAGE.internals():
        return bool(sys.modules["datasets.features.features"].require_decoding(feature))

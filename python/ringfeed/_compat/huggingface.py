"""The internals of Hugging Face's `datasets`, without importing it."""

from typing import Any


def forget_loaded_state(dataset: Any) -> None:
    """An IterableDataset would start every later epoch from the place that was loaded. Any other is left alone."""
    if getattr(dataset, "_starting_state_dict", None):
        dataset._starting_state_dict = None

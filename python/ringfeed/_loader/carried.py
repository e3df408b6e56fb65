"""Carries a native stream from one of the library's loaders to the next, by way of its saved state.

The state holds a shuffle's shards, which must outlast a change of world size. Where `steps_per_epoch` cuts a stream
into epochs, it also holds the place, which could otherwise be found only by reading through all earlier epochs.
"""

import json
from collections.abc import Callable
from typing import Any, TypeVar

from ringfeed._errors import ArgumentError, StateError, warn

Pool = TypeVar("Pool")


def _place(stream: str) -> dict[str, Any]:
    """Empty if it is damaged, which the library reports."""
    try:
        return dict(json.loads(stream))
    except (ValueError, TypeError):
        return {}


def is_within(stream: str, epoch: int) -> bool:
    """Whether some of this epoch had been delivered."""
    place = _place(stream)
    return place.get("epoch") == str(epoch) and "step_epoch" not in place and place.get("step") != "0"


def open_from(stream: str | None, epoch: int, open_pool: Callable[[str | None], Pool]) -> Pool:
    """Data and options may change between epochs. The epoch is then the one that a new loader would give."""
    if stream is None:
        return open_pool(None)
    place = _place(stream)
    try:
        return open_pool(stream)
    except (StateError, ArgumentError) as error:
        if not place:
            raise
        reason = str(error)
    pool = open_pool(None)
    if "steps" in place and ("mid_pass" in place or "pass" in place or place.get("step") != "0"):
        warn(
            f"the stream cannot go on where it stopped, so epoch {epoch} is the one that a new loader would give, and "
            f"samples may come again or be passed over: {reason}"
        )
    return pool

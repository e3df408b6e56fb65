"""What has been delivered of each source, over all the library's loaders that a run goes through."""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

# The samples, tokens and passes of each source. They are plain tuples, since a state pickles them.
Tally: TypeAlias = Mapping[str, tuple[int, int, int]]

_NOTHING = 0, 0, 0


class SourceProgress(NamedTuple):
    """What one rank has delivered of a source. A packed document is one sample, and padding does not count.

    `passes` counts those that have been begun, so it is 1 until the source's samples start to come again.
    """

    samples: int
    tokens: int
    passes: int


def advanced(base: Tally, then: Tally, now: Tally) -> Tally:
    """Adds to `base` what the library has counted between `then` and `now`."""
    result = dict(base)
    for name, counts in now.items():
        own, before = base.get(name, _NOTHING), then.get(name, _NOTHING)
        samples, tokens, passes = (own[i] + counts[i] - before[i] for i in range(3))
        result[name] = samples, tokens, passes
    return result


def with_passes(tally: Tally, later: Tally) -> Tally:
    """The samples and tokens of the first, and the passes of the second."""
    return {name: (*tally.get(name, _NOTHING)[:2], counts[2]) for name, counts in later.items()}


def own_tally(saved: Mapping[tuple[int, int], Tally], rank: int, world_size: int) -> Tally:
    """A rank's own, or else its share of the job's. Ranks that did not save are taken to be like the rest."""
    if (rank, world_size) in saved or not saved:
        return saved.get((rank, world_size), {})
    saved_size = next(iter(saved))[1]

    def share(counts: tuple[int, ...]) -> int:
        return (sum(counts) * saved_size // len(saved) + world_size - 1 - rank) // world_size

    result = {}
    for name in {name: None for tally in saved.values() for name in tally}:
        samples, tokens, passes = zip(*(tally.get(name, _NOTHING) for tally in saved.values()), strict=True)
        result[name] = share(samples), share(tokens), max(passes)
    return result

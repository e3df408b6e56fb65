"""Keeps two tables that are opened alike from numbering one category in two ways, unseen.

The library gives valid.csv the codes of the train.csv beside it. That leaves data frames, and files with other names.
"""

import gc
import weakref
from collections.abc import Mapping
from typing import Any

from ringfeed._errors import ArgumentError
from ringfeed._sources.node import Node

# The sources that have learnt their own names, each with those names and with what it was opened on.
_learnt: weakref.WeakKeyDictionary[Node, tuple[dict[str, list[str]], object]] = weakref.WeakKeyDictionary()


def _disagree(ours: list[str], theirs: list[str]) -> bool:
    """Columns that have no name in common are taken to be unrelated."""
    shared = min(len(ours), len(theirs))
    return ours[:shared] != theirs[:shared] and not set(ours).isdisjoint(theirs)


def _find_conflict(ours: dict[str, list[str]], origin: object) -> str | None:
    for theirs, their_origin in list(_learnt.values()):
        for column, names in ours.items():
            if their_origin != origin and _disagree(names, theirs.get(column, [])):
                return column
    return None


def check_codes(source: Node, options: Mapping[str, Any], origin: object) -> None:
    """`origin` is equal for the same data, which may be opened again after it has changed."""
    if options.get("categories") is not None or not (ours := source.categories):
        return
    if _find_conflict(ours, origin) is not None:
        gc.collect()  # so that the answer does not depend on when the collector last ran
    column = _find_conflict(ours, origin)
    if column is not None and column not in (options.get("types") or {}):
        raise ArgumentError(
            f"the category `{column}` was packed with other codes than it has in a source that is already open; pack "
            "it again with that source's names, as in categories=train.categories, or pass categories={} for its own"
        )
    if column is not None:
        raise ArgumentError(
            f"the category `{column}` would have other codes here than in a source that is already open; for the same "
            "codes, pass that source's names, as in categories=train.categories, or pass categories={} for its own"
        )
    _learnt[source] = ours, origin

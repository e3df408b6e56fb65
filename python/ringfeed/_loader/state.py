"""The dict that `state_dict()` gives. ringfeed-state(5) describes it."""

from collections.abc import Iterable, Mapping
from typing import Any

from ringfeed import _core
from ringfeed._errors import StateError

FORMAT, VERSION = "ringfeed-python-state", 1


def make_state(epoch: int, seed: int | None) -> dict[str, Any]:
    """At the start of an epoch. It holds nothing that torch.load() refuses by default."""
    return {
        "format": FORMAT,
        "version": VERSION,
        "epoch": epoch,
        "batches": 0,
        "seed": None if seed is None else str(seed),
    }


def _is_state(value: object) -> bool:
    return isinstance(value, Mapping) and value.get("format") == FORMAT


def _way_out(value: object) -> str:
    if isinstance(value, list | tuple) and any(map(_is_state, value)):
        return "; give this rank's own, or join the list with ringfeed.merge_states()"
    if isinstance(value, Mapping) and (keys := [key for key in value if _is_state(value[key])]):
        return f"; it holds one under the key {keys[0]!r}"
    return f", but of type {type(value).__name__}" if not isinstance(value, Mapping) else ""


def checked(state: Mapping[str, Any]) -> dict[str, Any]:
    if not _is_state(state):
        raise StateError(f"this is not a state that a ringfeed loader's state_dict() gave{_way_out(state)}")
    if state.get("version") != VERSION:
        raise StateError(
            f"the state is of version {state.get('version')!r}, and this ringfeed reads {VERSION}; upgrade it"
        )
    for name in "epoch", "batches":
        if type(state.get(name)) is not int or state[name] < 0:
            raise StateError(f'the state is damaged: "{name}" is {state.get(name)!r}')
    if not str(state.get("seed") or 0).isdecimal():
        raise StateError(f'the state is damaged: "seed" is {state["seed"]!r}')
    for name in "loader", "stream":
        if not isinstance(state.get(name), str | None):
            raise StateError(f'the state is damaged: "{name}" is {state[name]!r}')
    return dict(state)


def merge_states(states: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Joins the states of all ranks, saved at one step, into one from which a job of any world size resumes.

    Only iterable data needs this: any rank's state of a map-style job serves all ranks.
    """
    if _is_state(states):
        raise StateError("merge_states() takes a list of the states of all ranks, not one state")
    every = [checked(state) for state in states]
    if len({(state["epoch"], state.get("seed"), bool(state.get("loader"))) for state in every}) != 1:
        raise StateError("the states must be those of all ranks of one job, saved at the same step")
    key = "loader" if every[0].get("loader") else "stream"
    texts = [state[key].encode() for state in every if state.get(key)]
    return every[0] | {key: _core.merge_states(texts)} if texts else every[0]

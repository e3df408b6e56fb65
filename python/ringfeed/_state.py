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


def checked(state: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(state, Mapping) or state.get("format") != FORMAT:
        raise StateError("this is not a state that a ringfeed loader's state_dict() gave")
    if state.get("version") != VERSION:
        raise StateError(
            f"the state is of version {state.get('version')!r}, and this ringfeed reads {VERSION}; upgrade it"
        )
    for name in "epoch", "batches":
        if type(state.get(name)) is not int or state[name] < 0:
            raise StateError(f'the state is damaged: "{name}" is {state.get(name)!r}')
    if not str(state.get("seed") or 0).isdecimal():
        raise StateError(f'the state is damaged: "seed" is {state["seed"]!r}')
    return dict(state)


def merge_states(states: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Joins the states of all ranks, saved at one step, into one from which a job of any world size resumes.

    Only iterable data needs this: any rank's state of a map-style job serves all ranks.
    """
    every = [checked(state) for state in states]
    if len({(state["epoch"], state.get("seed"), bool(state.get("loader"))) for state in every}) != 1:
        raise StateError("the states must be those of all ranks of one job, saved at the same step")
    if not every[0].get("loader"):
        return every[0]
    return every[0] | {"loader": _core.merge_states([state["loader"].encode() for state in every])}

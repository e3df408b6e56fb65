"""A loader's place, and the dict that `state_dict()` makes of it. ringfeed-state(5) describes that."""

import base64
import json
import pickle
from collections.abc import Iterable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from ringfeed import _core
from ringfeed._errors import StateError
from ringfeed._loader.tally import Tally

FORMAT, VERSION = "ringfeed-python-state", 2


class State(NamedTuple):
    """The library's state, and beside it what the library cannot know."""

    epoch: int = 0
    batches: int = 0
    seed: int | None = None
    library: str | None = None
    resumes: bool = False  # that state is the place. Otherwise it gives only what outlasts an epoch
    first_step: int = 0
    steps_per_epoch: int | None = None
    origin: "State | None" = None  # the latest merged state that the job has resumed from
    group: tuple[int, int] = (0, 1)  # the rank and size of the process group, where the loader divides nothing
    sampler: dict[str, Any] | None = None
    verdicts: Sequence[int] = ()
    callers: Mapping[tuple[int, int], bytes] = {}  # the state of the caller's dataset, by rank and world size
    is_live: bool = False  # that one has made the batches, so it is later than what the library carries
    datasets: Mapping[int, bytes] = {}  # each worker's, from a state of version 1
    dataset_epoch: int | None = None
    tallies: Mapping[tuple[int, int], Tally] = {}  # what has been delivered, by rank and world size
    to_skip: tuple[int, int] = (0, 0)  # the steps that skip() has yet to pass over, and the samples in one of them
    tokenizers: Sequence[str] = ()  # their fingerprints. Other data may follow an epoch, but the model knows only these
    loaded: bool = False  # it has come from outside, so the dataset is not yet in this state

    def describe(self) -> SimpleNamespace:
        """The members of rf_state_info."""
        assert self.library is not None
        return SimpleNamespace(**_core.describe_state(self.library))

    def at_epoch(self, epoch: int) -> "State":
        origin = self.origin.at_epoch(epoch) if self.origin and self.origin.epoch >= epoch else self.origin
        start = self._replace(
            epoch=epoch, batches=0, resumes=False, first_step=0, origin=origin, sampler=None, verdicts=()
        )
        is_stale = not self.loaded and (self.callers or self.datasets)
        return start._replace(callers={}, is_live=False, datasets={}) if is_stale else start

    def to_dict(self) -> dict[str, Any]:
        """torch.distributed.checkpoint needs the same keys always, and may take each key from another rank."""
        rest = {name: value for name, value in self._asdict().items() if name not in ("library", "loaded")}
        rest["origin"] = self.origin and self.origin.to_dict()
        return {
            "format": FORMAT,
            "version": VERSION,
            "epoch": rest.pop("epoch"),
            "batches": rest.pop("batches"),
            "seed": None if rest.pop("seed") is None else str(self.seed),
            "loader": json.dumps({"library": self.library, "python": base64.b64encode(pickle.dumps(rest, 4)).decode()}),
        }


def _members_of_version_1(given: Mapping[str, Any]) -> dict[str, Any]:
    """Where the library could not save, the batches were counted. A partial load leaves our own "loader" in place."""
    library = given.get("loader")
    if library and "python" in json.loads(library):
        library = None
    members = {name: given[name] for name in ("sampler", "verdicts", "datasets", "dataset_epoch") if name in given}
    return members | {"library": library, "resumes": bool(library), "first_step": 0 if library else given["batches"]}


def _members(given: Mapping[str, Any]) -> dict[str, Any]:
    parts = json.loads(given["loader"])
    members: dict[str, Any] = pickle.loads(base64.b64decode(parts["python"]))
    return members | {"library": parts["library"], "origin": members["origin"] and from_dict(members["origin"])}


def _is_state(value: object) -> bool:
    return isinstance(value, Mapping) and value.get("format") == FORMAT


def _way_out(value: object) -> str:
    if isinstance(value, list | tuple) and any(map(_is_state, value)):
        return "; give this rank's own, or join the list with ringfeed.merge_states()"
    if isinstance(value, Mapping) and (keys := [key for key in value if _is_state(value[key])]):
        return f"; it holds one under the key {keys[0]!r}"
    return f", but of type {type(value).__name__}" if not isinstance(value, Mapping) else ""


def from_dict(given: Mapping[str, Any]) -> State:
    if not _is_state(given):
        raise StateError(f"this is not a state that a ringfeed loader's state_dict() gave{_way_out(given)}")
    version, seed = given.get("version"), given.get("seed")
    if version not in (1, VERSION):
        raise StateError(f"the state is of version {version!r}, and this ringfeed reads up to {VERSION}; upgrade it")
    for name in "epoch", "batches":
        if type(given.get(name)) is not int or given[name] < 0:
            raise StateError(f'the state is damaged: "{name}" is {given.get(name)!r}')
    if not str(seed or 0).isdecimal():
        raise StateError(f'the state is damaged: "seed" is {seed!r}')
    try:
        members = _members_of_version_1(given) if version == 1 else _members(given)
        return State(given["epoch"], given["batches"], None if seed is None else int(seed), **members, loaded=True)
    except (KeyError, TypeError, ValueError, EOFError, pickle.UnpicklingError) as error:
        raise StateError(f'the state is damaged: "loader" cannot be read ({error!r:.200})') from None


def merged(states: list[State]) -> State:
    if len({(state.epoch, state.seed, state.resumes) for state in states}) != 1:
        raise StateError("the states must be those of all ranks of one job, saved at the same step")
    first = states[0]._replace(callers={rank: own for state in states for rank, own in state.callers.items()})
    first = first._replace(tallies={rank: own for state in states for rank, own in state.tallies.items()})
    if len(states) > 1 and len({state.library and state.describe().digest for state in states}) == 1:
        return first
    if len({state.group for state in states}) != 1:
        raise StateError("these loaders have no `world_size`, so each state is its own rank's; load each where it was")
    if not states[0].resumes and not any(s.library and (s.describe().shards or s.describe().carriers) for s in states):
        return first  # nothing of a map-style epoch outlasts it, wherever each rank has left it
    texts = [state.library.encode() for state in states if state.library]
    return first._replace(library=_core.merge_states(texts), origin=None) if texts else first


def merge_states(states: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Joins the states of all ranks, saved at one step, into one from which a job of any world size resumes at once.

    The equal states of tensor-parallel peers may be among them. Any rank's state of a map-style job serves all ranks.
    """
    if _is_state(states):
        raise StateError("merge_states() takes a list of the states of all ranks, not one state")
    return merged([from_dict(state) for state in states]).to_dict()

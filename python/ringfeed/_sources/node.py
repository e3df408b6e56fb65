"""All of a source but its stages. They are written against this class, so that `Source` can have them as methods."""

import datetime
import functools
import json
import operator
import os
import random
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, Self, TypeVar

import numpy as np

from ringfeed import _core
from ringfeed._compat.multiprocessing import is_spawning
from ringfeed._errors import FileError, SampleError
from ringfeed._fields import Field, is_whole_array, summary_of
from ringfeed._sources.columns import VALUES, Columns, Convert
from ringfeed._sources.layout import Layout, carried, nested
from ringfeed._sources.nulls import Nulls, find_nulls, united
from ringfeed._worker import current, seeds


class Node:
    """A source's place in the graph, what it holds, and reading it in this process."""

    _handle: _core.Handle
    _recipe: tuple[Any, ...]  # a function and its arguments, which make the source again when it is unpickled
    _inputs: tuple[Self, ...]  # the sources that it reads, which are among the recipe's arguments
    _taken: tuple[Mapping[str, str], ...]  # for each input, the fields that come from it, with their names there
    _work: object  # what its handle calls, which the handle does not keep alive
    _runs_python: bool
    _opens_files: bool = False  # its recipe finds whatever has those names by then
    _is_stage: bool = False  # it does the same to whichever samples its one input has
    _has_stage: bool
    _has_transform: bool  # which seeds the global generators, and may raise
    _tokenizers: tuple[str, ...]  # the fingerprints of all that it runs
    _layout: Layout
    _decodings: Mapping[str, Any] = MappingProxyType({})  # a Dataset's, for the fields whose files start here
    _nulls: Nulls  # those that are known without reading it
    _revise_nulls: Callable[[Any, Nulls], Nulls] | None = None  # given it, and the nulls that its inputs were seen with
    _fields: tuple[Field, ...]
    _length: int | None
    _iterable: bool
    _replayable: bool
    _max_shards: int | None

    def __new__(cls, *arguments: object, **keywords: object) -> Self:
        raise TypeError("a Source is made by a function, such as ringfeed.open() or ringfeed.from_arrays()")

    @classmethod
    def _make(
        cls,
        handle: _core.Handle,
        recipe: tuple[Any, ...],
        inputs: Sequence[Self] = (),
        layout: Layout | None = None,
        taken: Sequence[Mapping[str, str]] | None = None,
    ) -> Self:
        """Unless `taken` says otherwise, a field comes from each input that has one of its name."""
        made = object.__new__(cls)
        made._fields, made._length, made._iterable, made._replayable, made._max_shards = handle.describe()
        names = [field.name for field in made.fields]
        if taken is None:
            taken = [{field.name: field.name for field in each.fields if field.name in names} for each in inputs]
        if layout is None:
            layout = carried([each._layout for each in inputs], taken)
            if inputs and [field.name for field in inputs[0].fields] == names:
                layout = layout if nested(inputs[0]._layout).root == "dict" else inputs[0]._layout
        made._handle, made._recipe, made._layout, made._work = handle, recipe, layout, None
        made._inputs, made._taken = tuple(inputs), tuple(taken)
        made._runs_python = any(each._runs_python for each in inputs)
        made._has_stage = any(each._has_stage for each in inputs)
        made._tokenizers = tuple(sorted({each for source in inputs for each in source._tokenizers}))
        made._has_transform = any(each._has_transform for each in inputs)
        made._nulls = made._inherited([each._nulls for each in inputs])
        return made

    def _inherited(self, of_inputs: Sequence[Nulls]) -> Nulls:
        nulls: Nulls = {}
        for taken, theirs in zip(self._taken, of_inputs, strict=True):
            nulls |= {name: theirs[old] or nulls.get(name, False) for name, old in taken.items() if old in theirs}
        return nulls

    def _on(self, inputs: Sequence[Self]) -> Self:
        """The same step on other inputs."""
        if all(new is old for new, old in zip(inputs, self._inputs, strict=True)):
            return self
        swaps = {id(old): new for new, old in zip(inputs, self._inputs, strict=True)}
        made: Self = self._recipe[0](*_swapped(self._recipe[1:], swaps))
        return made

    def __reduce__(self) -> tuple[Any, ...]:
        if self._opens_files and is_spawning():
            return _reopened, (self._handle.fingerprint(), repr(self), *self._recipe)
        return self._recipe[0], self._recipe[1:]

    def __repr__(self) -> str:
        style = "iterable" if self.iterable else "map-style"
        count = "an unknown number of" if self.length is None else self.length
        return f"<{style} ringfeed source of {count} samples: {summary_of(self.fields)}>"

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if self.length is None:
            raise TypeError(
                "the source's length is not known until it has been read; a snapshot records it, and files that are "
                'opened with mode="map" have one'
            )
        return self.length

    @property
    def fields(self) -> tuple[Field, ...]:
        return self._fields

    @property
    def classes(self) -> list[str] | None:
        """Those of the first field that has any, such as the `label` of a folder of images."""
        return next((list(field.classes) for field in self.fields if field.classes is not None), None)

    @property
    def categories(self) -> dict[str, list[str]]:
        """The names of each column that `types` makes a category, stacked or not, in the order of their codes.

        Open a validation set with `categories=train.categories` to give it the same codes.
        """
        names: dict[str, list[str]] = json.loads(self._handle.categories())
        return names

    @property
    def length(self) -> int | None:
        """The samples in an epoch, if that is known."""
        return self._length

    @property
    def iterable(self) -> bool:
        """Whether it is read in order, rather than by index."""
        return self._iterable

    @property
    def replayable(self) -> bool:
        """Whether it can be read again, and so be resumed."""
        return self._replayable

    @property
    def max_shards(self) -> int | None:
        """How many workers can read it at once, over all ranks, if there is a limit."""
        return self._max_shards

    @property
    def passed_over(self) -> list[str]:
        """What opening found to be no data, such as a README or rows of empty cells."""
        return self._handle.passed_over()

    @functools.cached_property
    def _found_nulls(self) -> Nulls:
        """A stage must not run here. Its inputs show the nulls that it hands on, and a trial those that it makes."""
        if not self._has_stage:
            return find_nulls(self._handle, self.fields, self.replayable)
        pairs = zip(self._inputs, self._taken, strict=True)
        nulls = self._inherited([each._found_nulls if taken else {} for each, taken in pairs])
        whole = [field.name for field in self.fields if field.nullable and is_whole_array(field)]
        nulls = {name: nulls[name] for name in whole if name in nulls}
        return self._revise_nulls(self, nulls) if nulls and self._revise_nulls and self.replayable else nulls

    def _known_nulls(self) -> Nulls:
        return united(self._found_nulls, self._nulls)

    def _columns(self, convert: Convert) -> Columns:
        nulls = {} if convert is VALUES else self._known_nulls()
        return Columns(self.fields, self._layout, nulls, convert)

    def _here(self, read: Callable[..., Any], *arguments: Any) -> Any:
        """Makes a call that reads the source in this process, where a transform would seed the caller's generators."""
        if not self._has_transform:
            return read(*arguments)
        try:
            with seeds.preserved():
                return read(*arguments)
        except SampleError as error:
            raise current.mailbox.find(error) or error from None

    def _read(self, options: dict[str, Any]) -> Iterator[Any]:
        loader, columns = _core.open_loader(self._handle, options, None, None), self._columns(VALUES)
        while (batch := self._here(loader.next, True)) is not None:
            yield from columns.samples(batch)

    def __iter__(self) -> Iterator[Any]:
        """The samples in the order of the files, read in this process."""
        return self._read({"batch_size": 64, "shards": 1})

    def __getitems__(self, indices: Iterable[int]) -> list[Any]:
        """Samples by index, for use within a Python dataset. Built-in augmentations are seeded from `random`."""
        if self.iterable:
            raise TypeError('an iterable source has no indices; open it with mode="map"')
        try:
            asked = [range(len(self))[operator.index(index)] for index in indices]
        except IndexError:
            raise IndexError(f"an index is outside a source of {len(self)} samples") from None
        picker = _pickers.pop(self, None) or _Picker(self)  # taken out, so that no other thread has it meanwhile
        batch = self._here(picker.pick, asked)
        _pickers[self] = picker
        for oldest in _pickers.keyrefs()[:-_MOST_PICKERS]:
            if (source := oldest()) is not None:
                _pickers.pop(source, None)
        return picker.columns.samples(batch)

    def __getitem__(self, index: int) -> Any:
        return self.__getitems__([index])[0]


S = TypeVar("S", bound=Node)  # always Source


def _swapped(value: Any, swaps: Mapping[int, Node]) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_swapped(each, swaps) for each in value)
    if type(value) is dict:
        return {key: _swapped(each, swaps) for key, each in value.items()}
    return swaps.get(id(value), value)


class _Picker:
    """A loader in this process that gives whichever samples it is asked for."""

    def __init__(self, source: Node) -> None:
        self.columns = source._columns(VALUES)
        asked: list[list[int]] = []
        self._asked = asked
        self._loader = _core.open_loader(source._handle, {}, lambda position: asked.pop() if asked else None, None)

    def pick(self, indices: list[int]) -> Any:
        self._asked[:] = [indices]
        self._loader.set_epoch(random.getrandbits(62))  # it keys the samples' random streams
        return self._loader.next(True)


# Those of the sources that were indexed last. Each holds a descriptor, and a dataset may have thousands of sources.
_MOST_PICKERS = 8
_pickers: weakref.WeakKeyDictionary[Node, _Picker] = weakref.WeakKeyDictionary()
os.register_at_fork(after_in_child=_pickers.clear)


# Each makes a source of another library's dataset, or returns None. They are added by modules that import this one.
adapters: list[Callable[[Any, Mapping[str, Any]], Any]] = []


def adapted(given: object, options: Mapping[str, Any]) -> Any:
    """`options` are those of from_arrow()."""
    return next(filter(None, (adapter(given, options) for adapter in adapters)), None)


def checked(given: S) -> S:
    """What a stage or a combination makes of its argument."""
    if isinstance(given, Node):
        return given
    made: S | None = adapted(given, {})
    if made is not None:
        return made
    raise TypeError(f"expected a native source, such as ringfeed.open() gives, not a {type(given).__name__}")


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    if isinstance(value, datetime.date):
        return value.isoformat()
    if hasattr(value, "tolist"):
        return value.tolist()
    ways = "; give torchvision's transforms to source.augment(), and a function of each sample to source.transform()"
    advice = ways if callable(value) else ""
    raise TypeError(f"an option cannot be a {type(value).__name__}{advice}")


def options_text(options: Mapping[str, Any]) -> str:
    return json.dumps(options, default=_plain)


def _reopened(fingerprint: str, shown: str, make: Callable[..., Node], *arguments: Any) -> Node:
    """A process that is being started stands in for a fork, and so must have the data that its parent opened."""
    source = make(*arguments)
    if source._handle.fingerprint() != fingerprint:
        raise FileError(
            f"the files of {shown} have changed since it was opened, so a new process would read other data; open it "
            "again once nothing writes to them, or open a snapshot, which leaves out files that are added"
        )
    return source

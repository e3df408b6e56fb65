"""Calling a Python function as a stage. The extension does the common cases, and asks a Work for the rest."""

import copy
import inspect
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, NamedTuple

from ringfeed import _core
from ringfeed._fields import Field
from ringfeed._sources.columns import Array
from ringfeed._sources.layout import Layout, Nested
from ringfeed._sources.node import Node, S
from ringfeed._sources.nulls import Nulls
from ringfeed._sources.stages import generators
from ringfeed._sources.stages.inputs import Arranger, with_nulls
from ringfeed._sources.stages.outputs import MismatchError, Output, Slot, Splitter
from ringfeed._sources.stages.stage import derive
from ringfeed._worker import current, seeds
from ringfeed._worker.failure import Mailbox

Kind = Literal["transform", "batched", "filter", "flat_map"]
KINDS = ("transform", "batched", "filter", "flat_map")  # as the extension numbers them, and the forms
_FORMS = ("dict", "list", "single", "other")


class Function(NamedTuple):
    """The user's function, and how it is called."""

    call: Callable[..., Any]
    kind: Kind
    nulls: Nulls  # batched: the columns of whole numbers that it gets as masked arrays

    @property
    def stage(self) -> str:
        return "transform" if self.kind == "batched" else self.kind


def function_of(call: Callable[..., Any], kind: Kind, source: Node) -> Function:
    function = Function(call, kind, source._known_nulls() if kind == "batched" else {})
    if not callable(call):
        raise TypeError(f"{function.stage}: expected a function, not a {type(call).__name__}")
    return function


def _takes_rng(call: Any) -> bool:
    """An `rng` that has a value already, by default or from functools.partial(), is the function's own."""
    try:
        parameters = list(inspect.signature(getattr(call, "forward", call)).parameters.values())
    except (TypeError, ValueError):  # a built-in one
        return False
    return any(
        each.name == "rng"
        and each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
        and (each.default is None or each.default is each.empty)
        for each in parameters[1:]
    )


def _form(layout: Layout) -> int:
    return _FORMS.index("other" if isinstance(layout, Nested) else layout)


class Work:
    """A function at work on one source. A filter has no `output`."""

    def __init__(self, function: Function, source: Node, output: Output | None) -> None:
        self._function, self._fields, self._output = function, source.fields, output
        self._who = f"the {function.stage}"
        self._takes_rng = _takes_rng(function.call)
        self._arranger = Arranger(source.fields, source._layout, function.nulls, function.kind == "batched")
        self._arranges = self._arranger.is_needed
        self._is_plain = not (self._arranges or self._takes_rng or function.kind == "flat_map")
        self.direct: Callable[[Any], Any] | None = None  # which the extension then calls in place of call()
        self._given_layout = source._layout
        self._owned: list[tuple[int, generators.Generator]] = []
        self._searched_in: Mailbox | None = None  # which stands for the process, since each worker sets its own
        self._slots = [Slot(field, output, self._who) for field in output.fields] if output else []
        if output:
            self.values = Splitter(output, self._who).values

    def handle_on(self, source: Node) -> _core.Handle:
        def side(fields: tuple[Field, ...], layout: Layout) -> tuple[tuple[Field, ...], tuple[str, ...], int]:
            return fields, tuple(field.name for field in fields), _form(layout)

        return _core.function_stage(
            source._handle,
            KINDS.index(self._function.kind),
            self._function.stage,
            self._who,
            (weakref.ref(self), current.post, MismatchError, seeds.locate),
            side(source.fields, "list" if self._arranges else self._given_layout),
            side(self._output.fields, self._output.layout) if self._output else side((), "dict"),
            bytes(slot.is_encoded for slot in self._slots),
        )

    def _run(self, sample: Any, seed: int) -> Any:
        return self._apply(self._arranger.arrange(sample) if self._arranges else sample, seed)

    def _apply(self, sample: Any, seed: int) -> Any:
        if self._takes_rng:
            result = self._function.call(sample, rng=generators.of_sample(seed))
        else:
            result = self._function.call(sample)
        return self._results(result) if self._function.kind == "flat_map" else result

    def _results(self, result: Any) -> Any:
        if isinstance(result, Mapping | str | bytes) or not isinstance(result, Iterable):
            found = "None" if result is None else f"a {type(result).__name__}"
            raise MismatchError(f"the flat_map gave {found}, but it must yield samples or return a list of them, or []")
        return iter(result)

    def _run_to_end(self, sample: Any, seed: int) -> Any:
        """A generator function draws only as it is read."""
        result = self._run(sample, seed)
        return iter(list(map(copy.deepcopy, result))) if self._function.kind == "flat_map" else result

    def _run_first(self, sample: Any, seed: int) -> Any:
        """A first call may make a generator, or a table from one. So it leaves them alone, and may then be repeated."""
        call = self._function.call
        try:
            with generators.preserved([] if current.mailbox.shared else generators.owned_by(call)):
                result = self._run_to_end(copy.deepcopy(sample), seed)
        except Exception:
            if not self._search():
                raise
        else:
            if not self._search():
                return result
        seeds.seed_all(seed)
        return self._run_seeded(sample, seed)

    def _search(self) -> bool:
        self._owned = generators.owned_by(self._function.call)
        self._searched_in = current.mailbox
        self.direct = self._function.call if self._is_plain and not self._owned else None
        return bool(self._owned)

    def _run_seeded(self, sample: Any, seed: int) -> Any:
        if current.mailbox.shared:
            generators.seed(self._owned, seed)
            return self._run(sample, seed)
        with generators.preserved(self._owned):
            generators.seed(self._owned, seed)
            return self._run_to_end(sample, seed)

    # The extension calls the rest, and `values`.

    def call(self, sample: Any, seed: int) -> Any:
        """The global generators have been seeded."""
        if self._searched_in is not current.mailbox:
            return self._run_first(sample, seed)
        return self._run_seeded(sample, seed) if self._owned else self._run(sample, seed)

    def with_nulls(self, index: int, column: Array, nulls: Array) -> Any:
        return with_nulls(column, self._fields[index], nulls)

    def stored(self, index: int, value: Any) -> Any:
        return self._slots[index].stored(value)

    def column(self, index: int, column: Any, count: int) -> Any:
        return self._slots[index].column(column, count)

    def keeps(self, result: Any) -> bool:
        value = result.item() if getattr(result, "shape", None) == () else result
        if isinstance(value, int):
            return bool(value)
        found = "None" if result is None else f"a {type(result).__name__}"
        advice = "is a `return` missing?" if result is None else "convert it with bool(), any() or all()"
        raise MismatchError(f"the filter gave {found}, but it must give True or False; {advice}")


def staged(source: S, function: Function, output: Output | None) -> S:
    """The stage itself, once its output is known."""
    work = Work(function, source, output)
    handle = work.handle_on(source)
    made = derive(source, handle, (staged, source, function, output), work=work, taken={} if output else None)
    if output:
        made._layout = output.layout
        made._nulls = output.nulls if output.declared else {}
        made._found_nulls = {} if output.declared else output.nulls
    return made

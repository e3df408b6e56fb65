"""What tokenize and tokenize_chat share: a stage that puts fields of ids in the place of fields of text."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ringfeed import _core
from ringfeed._errors import ArgumentError
from ringfeed._fields import VARIABLE, Field, summary_of
from ringfeed._sources.node import Node, S
from ringfeed._sources.stages.stage import derive
from ringfeed._sources.stages.token_probes import keep_to_one_thread
from ringfeed._weak import weakly
from ringfeed._worker import current


@dataclass
class TokenStage:
    name: str
    encode: Callable[..., Iterable[Any]]  # as python/ext/tokens.c says
    inputs: list[str]
    outputs: list[str]
    dtype: str
    fingerprint: str
    takes_bytes: bool = False
    prefix: Sequence[int] = ()
    suffix: Sequence[int] = ()
    least: int = 0  # of the values that `encode` may give

    def run(self, *columns: list[Any]) -> Iterable[Any]:
        if current.mailbox.shared:
            keep_to_one_thread()
        return self.encode(*columns)


def text_field(stage: str, source: Node, name: str, option: str) -> Field:
    for field in source.fields:
        if field.name == name and field.dtype == "text":
            return field
    problem = "is not text" if any(field.name == name for field in source.fields) else "is no field"
    raise ArgumentError(f"{stage}: `{name}` {problem}; choose with {option}= among {summary_of(source.fields)}")


def check_outputs(stage: str, source: Node, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    for field in source.fields:
        if field.name in outputs and field.name not in inputs:
            raise ArgumentError(
                f"{stage}: the source has a field `{field.name}` already; drop or rename it with select"
            )


def dtype_name(stage: str, dtype: Any, choices: Sequence[str]) -> str:
    """It may be a name, or a dtype of NumPy's or torch's."""
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    if name not in choices:
        raise ArgumentError(f"{stage}: `dtype` must be one of {', '.join(choices)}, not {dtype!r}")
    return name


def check_fits(stage: str, what: str, largest: int, dtype: str) -> None:
    if largest > np.iinfo(dtype).max:
        raise ArgumentError(f"{stage}: {what} {largest}, which does not fit {dtype}; choose a wider `dtype`")


def tokenized(source: S, stage: TokenStage) -> S:
    names = [field.name for field in source.fields]
    kept = [at for at, name in enumerate(names) if name not in stage.inputs]
    fields = [source.fields[at] for at in kept] + [Field(name, stage.dtype, (VARIABLE,)) for name in stage.outputs]
    handle = _core.tokenized(
        source._handle,
        stage.name,
        f"{stage.name}-{stage.fingerprint}",
        weakly(stage.run),
        current.post,
        stage.takes_bytes,
        ([names.index(name) for name in stage.inputs], kept),
        (list(stage.prefix), list(stage.suffix)),
        (stage.least, np.iinfo(stage.dtype).max),
        fields,
    )
    made = derive(source, handle, (tokenized, source, stage), work=stage, taken={names[at]: names[at] for at in kept})
    made._tokenizers += (stage.fingerprint,)
    return made

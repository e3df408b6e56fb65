"""The records behind the rows of a batch."""

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from ringfeed import _core
from ringfeed._errors import Error, UnsupportedError
from ringfeed._loader.tally import SourceProgress, Tally

# What the library has noted of a batch, or why it could not; None if there has been no batch.
Noted: TypeAlias = "_core.Origins | Error | None"


class Origin(NamedTuple):
    """One record.

    `source` is its name in a mix, and otherwise "data". `record` counts from 0 in `file`, bad records included. Where
    there is no file, it is the index in the dataset.
    """

    source: str
    file: str | None
    record: int | None


def of_python_iterable() -> Error:
    return UnsupportedError(
        "an iterable written in Python does not tell where its samples come from; put that in the samples, or read the "
        "data with ringfeed.open()"
    )


@dataclass
class Delivered:
    """What the loop has had, kept for a trainer that reads ahead of it. A copy has no latest batch."""

    tally: Tally
    noted: Noted = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Delivered, (self.tally,)

    def origins(self) -> list[list[Origin]]:
        if isinstance(self.noted, Error):
            raise type(self.noted)(*self.noted.args)
        return [[Origin(*record) for record in row] for row in self.noted.rows()] if self.noted else []

    def progress(self) -> dict[str, SourceProgress]:
        return {name: SourceProgress(*counts) for name, counts in self.tally.items()}

"""Selecting columns from pyarrow's record batches."""

from collections.abc import Iterable
from typing import Any


def projected(schema: Any, columns: list[str], batches: Iterable[Any]) -> object:
    """What an opener returns for just these columns, whatever else the batches have."""
    import pyarrow

    return pyarrow.schema(map(schema.field, columns)), (batch.select(columns) for batch in batches)

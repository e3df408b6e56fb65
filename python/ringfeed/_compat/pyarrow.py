"""Telling pyarrow's classes by name, without importing it."""


def _is_from_pyarrow(data: object, name: str) -> bool:
    return any(kind.__name__ == name and kind.__module__.startswith("pyarrow") for kind in type(data).__mro__)


def is_dataset(data: object) -> bool:
    return _is_from_pyarrow(data, "Dataset")


def is_table(data: object) -> bool:
    """A Table or a RecordBatch, which share a private base class."""
    return _is_from_pyarrow(data, "_Tabular")

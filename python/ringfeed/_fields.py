"""What a sample is made of."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

VARIABLE = -1


@dataclass(frozen=True)
class Field:
    """One named value of a sample. A dimension of -1 differs from sample to sample."""

    name: str
    dtype: str
    shape: tuple[int, ...] = ()
    _: KW_ONLY
    classes: tuple[str, ...] | None = None  # what 0, 1, ... stand for
    nullable: bool = False
    padded: bool = False
    json: bool = False


def field_from_core(
    name: str, dtype: str, shape: tuple[int, ...], classes: tuple[str, ...] | None, *flags: int
) -> Field:
    """The extension calls this and the next."""
    nullable, padded, is_json = map(bool, flags)
    return Field(name, dtype, shape, classes=classes, nullable=nullable, padded=padded, json=is_json)


def fields_to_core(fields: Sequence[Field]) -> list[tuple[Any, ...]]:
    def encoded(name: str) -> bytes:
        return name.encode(errors="surrogateescape")

    return [
        (
            encoded(f.name),
            f.dtype,
            f.shape,
            list(map(encoded, f.classes)) if f.classes else None,
            f.nullable,
            f.padded,
            f.json,
        )
        for f in fields
    ]


def is_string(field: Field) -> bool:
    return field.dtype in ("bytes", "text")


def is_listed(field: Field) -> bool:
    """Whether a batch has it as a list, rather than as one array."""
    return is_string(field) or (VARIABLE in field.shape and not field.padded)


def is_whole_array(field: Field) -> bool:
    """Whether a batch has it as one array of integers or bools."""
    return not is_listed(field) and "float" not in field.dtype


def summary_of(fields: Sequence[Field]) -> str:
    return ", ".join(f"{field.name}: {field.dtype}{list(field.shape) or ''}" for field in fields)

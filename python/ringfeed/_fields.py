"""What a sample is made of."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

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
    pad_value: float = 0  # these three are for a padded field: see pad()
    pad_side: Literal["left", "right"] = "right"
    pad_multiple: int = 1

    def __post_init__(self) -> None:
        if self.pad_side not in ("left", "right"):
            raise ValueError(f'the field `{self.name}`: pad_side must be "left" or "right", not {self.pad_side!r}')
        if not 1 <= self.pad_multiple < 2**32:
            raise ValueError(f"the field `{self.name}`: pad_multiple must be from 1 to 2**32 - 1")
        if not self.padded and (self.pad_value, self.pad_side, self.pad_multiple) != (0, "right", 1):
            raise ValueError(f"the field `{self.name}`: pad_value, pad_side and pad_multiple need padded=True")


def field_from_core(
    name: str,
    dtype: str,
    shape: tuple[int, ...],
    classes: tuple[str, ...] | None,
    pad_value: float,
    pad_multiple: int,
    *flags: int,
) -> Field:
    """The extension calls this and the next."""
    nullable, padded, is_json, pad_left = map(bool, flags)
    return Field(
        name,
        dtype,
        shape,
        classes=classes,
        nullable=nullable,
        padded=padded,
        json=is_json,
        pad_value=math.nan if math.isnan(pad_value) else pad_value,  # one NaN object, so that fields compare equal
        pad_side="left" if pad_left else "right",
        pad_multiple=max(pad_multiple, 1),
    )


def fields_to_core(fields: Sequence[Field]) -> list[tuple[Any, ...]]:
    def encoded(name: str) -> bytes:
        return name.encode(errors="surrogateescape")

    return [
        (
            encoded(f.name),
            f.dtype,
            f.shape,
            list(map(encoded, f.classes)) if f.classes else None,
            f.pad_value,
            f.pad_multiple,
            f.nullable,
            f.padded,
            f.json,
            f.pad_side == "left",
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

"""The internals of gigatoken, without importing it."""

from typing import Any


def definition_of(tokenizer: Any) -> str | bytes | None:
    """The tokenizer.json that a Tokenizer was made from, if it was. The tokenizer itself cannot be pickled."""
    definition: str | bytes | None = getattr(tokenizer, "_hf_json", None)
    return definition

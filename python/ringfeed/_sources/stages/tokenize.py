"""Text to token ids, with the user's own tokenizer."""

from typing import Any

import numpy as np

from ringfeed._errors import ArgumentError
from ringfeed._sources.node import S, checked
from ringfeed._sources.stages.token_encoders import Encoder, Function, encoders_for
from ringfeed._sources.stages.token_probes import Findings, digest_of, examine
from ringfeed._sources.stages.token_stage import (
    TokenStage,
    check_fits,
    check_outputs,
    dtype_name,
    text_field,
    tokenized,
)

_NAME = "tokenize"
_DTYPES = "int64", "int32", "uint32", "uint16"


def _token_id(option: str, given: Any, tokenizer: Any, encoder: Encoder) -> int | None:
    if given is None or given is False:
        return None
    if given is True:
        own = getattr(tokenizer, f"{option}_token_id", None)
        if option == "eos" and hasattr(type(tokenizer), "eot_token"):  # tiktoken's name, which raises if it has none
            own = encoder.token_id("<|endoftext|>")
        if own is None:
            raise ArgumentError(f"{_NAME}: the tokenizer names no `{option}` token of its own; give its id")
        return int(own)
    if isinstance(given, str):
        found = encoder.token_id(given)
        if found is None:
            raise ArgumentError(f"{_NAME}: `{option}` is {given!r}, which the tokenizer does not list; give its id")
        return found
    if not isinstance(given, int | np.integer) or given < 0:
        raise ArgumentError(f"{_NAME}: `{option}` must be a token's id or text, or True, not {given!r}")
    return int(given)


def tokenize(
    source: S,
    tokenizer: Any,
    *,
    field: str = "text",
    eos: int | str | bool | None = None,
    bos: int | str | bool | None = None,
    output: str = "tokens",
    dtype: Any = "int64",
    fingerprint: str | None = None,
) -> S:
    """Replaces the text in `field` with its token ids, in `output`. The other fields stay.

        ringfeed.open("corpus/").tokenize(AutoTokenizer.from_pretrained("gpt2"), eos=True).pack_sequences(2049)

    `tokenizer` is one of tokenizers, transformers, tiktoken or gigatoken, or a function from a text to its ids. The
    ids are those that it gives by default, but with no padding or truncation. A null text is a bad sample.

    `eos` and `bos` add a token, unless the tokenizer adds that one itself. Each is an id, a token's text, or True for
    the tokenizer's own. `dtype` is int64, which torch's losses need, or int32, uint32 or uint16.

    A state that was saved under another tokenizer is refused. To tell, the tokenizer is tried on some fixed texts in a
    forked process. For a function that cannot take them, give any `fingerprint` that changes when it does.
    """
    source = checked(source)
    if text_field(_NAME, source, field, "field").json:
        raise ArgumentError(f"{_NAME}: `{field}` holds JSON, not text; for a list of messages use tokenize_chat")
    check_outputs(_NAME, source, [field], [output])
    dtype = dtype_name(_NAME, dtype, _DTYPES)
    encoders = encoders_for(tokenizer)
    first, last = _token_id("bos", bos, tokenizer, encoders[0]), _token_id("eos", eos, tokenizer, encoders[0])
    if fingerprint is not None and not isinstance(encoders[0], Function):
        raise ArgumentError(f"{_NAME}: `fingerprint` is for a function; this tokenizer is known by its vocabulary")

    found = examine(encoders) if fingerprint is None else Findings(str(fingerprint))
    encoder = encoders[found.encoder]
    prefix, suffix = list(encoder.prefix), list(encoder.suffix)
    if first is not None and first != found.first:
        prefix.insert(0, first)
    if last is not None and last != found.last:
        suffix.append(last)
    for option, token in ("bos", first), ("eos", last):
        if token is not None and found.size is not None and token >= found.size:
            raise ArgumentError(
                f"{_NAME}: `{option}` is {token}, but the tokenizer's ids end at {found.size - 1}; if the model has "
                "such a token, add it to the tokenizer, or pass the tokenizer's method `encode`"
            )
    check_fits(_NAME, "the tokenizer has ids up to", (found.size or 1) - 1, dtype)
    check_fits(_NAME, "`bos` or `eos` is", max(prefix + suffix, default=0), dtype)

    digest = digest_of(found.fingerprint, field, prefix, suffix)
    stage = TokenStage(_NAME, encoder.encode, [field], [output], dtype, digest, encoder.takes_bytes, prefix, suffix)
    return tokenized(source, stage)

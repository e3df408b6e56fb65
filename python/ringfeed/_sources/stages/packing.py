"""Grouping sequences of any length: into rows of one length, or into batches under a budget."""

import sys
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from ringfeed._errors import ArgumentError
from ringfeed._sources.node import S, checked
from ringfeed._sources.stages.stage import apply, exact
from ringfeed._sources.stages.varying import varying

Padding = float | Mapping[str, float] | None


def _with_varying_arrays(source: S) -> S:
    return varying(source, [field.name for field in checked(source).fields])


def pack_sequences(
    source: S,
    length: int,
    *,
    field: str | None = None,
    cut: Literal["anywhere", "long", "never"] | None = None,
    padding: Padding = None,
    mask_first: bool | None = None,
    pool_tokens: int | None = None,
    pool_bytes: int | None = None,
) -> S:
    """Packs documents into rows of `length` tokens.

        rows = ringfeed.open("chats.jsonl").tokenize_chat(tokenizer).pack_sequences(2048, cut="never")

    `field` has the tokens; by default it is `tokens`, `input_ids` or the only array. Every other array must have a
    value for each token, and is packed alongside. Single numbers and strings are left out. A row gains `segments`,
    which numbers its documents from 1 and is 0 in padding, and `positions`, which counts within each.

    By default a document is cut wherever a row ends. With cut="long" only one that is longer than a row is, and with
    cut="never" such a one is a bad sample. Those two fit documents to rows within a pool of `pool_tokens` tokens and
    at most `pool_bytes`.

    `padding` is the tokens' value, or a dict with one for any field. The default is -100 for `labels`, and otherwise
    0. A document's first label becomes padding too if it is the first token, since it would be predicted from another
    document. mask_first=False keeps it.
    """
    options = {"length": length, "field": field, "cut": cut, "padding": exact(padding), "mask_first": mask_first}
    pool = {"pool_tokens": pool_tokens, "pool_bytes": pool_bytes}
    return apply(_with_varying_arrays(source), "pack_sequences", options | pool)


def bucket(
    source: S,
    max_tokens: int,
    *,
    field: str | None = None,
    axis: int | None = None,
    cut: Literal["long", "never"] | None = None,
    padding: Padding = None,
    pool_tokens: int | None = None,
    pool_bytes: int | None = None,
) -> S:
    """Makes batches of samples of about one length, in which the rows times the longest are at most `max_tokens`.

        loader = ringfeed.DataLoader(clips.bucket(60 * 16000, field="audio"), 256, shuffle=True)

    The loader's batch size is the most rows, so set it high. The length is that of `field`, which by default is
    `tokens`, `input_ids` or the only array that varies. `axis` says which dimension counts, if several vary. A sample
    over the budget is a bad sample, or with cut="long" is cut into pieces.

    `field` may also be a number that gives the length, such as a duration in seconds, with the budget in its unit.
    Reading and decoding can then come after this stage, so that its pools hold no audio.

    All fields are kept, and each array that varies is padded. `padding` is the value for `field`, or a dict with one
    for any field. The default is -100 for `labels`, and otherwise 0. Samples are sorted within a pool of `pool_tokens`
    tokens and at most `pool_bytes`.
    """
    options = {"max_tokens": max_tokens, "field": field, "axis": axis, "cut": cut, "padding": exact(padding)}
    pool = {"pool_tokens": pool_tokens, "pool_bytes": pool_bytes}
    if field is not None and isinstance(axis, int):
        source = varying(source, [field], axis)
    return apply(_with_varying_arrays(source), "bucket", options | pool)


def cu_seqlens(segments: Any) -> tuple[Any, int]:
    """Where the documents of a packed batch begin, and the longest length, for attention over variable lengths.

        offsets, longest = ringfeed.cu_seqlens(batch["segments"])
        out = flash_attn_varlen_func(q, k, v, offsets, offsets, longest, longest, causal=True)

    The offsets are int32, count through the rows laid end to end, and end with their total. They are a tensor on the
    same device if `segments` is one. A row's padding is a sequence of its own, so that no token attends to it and the
    kernel leaves no output unwritten.
    """
    torch = sys.modules.get("torch")
    if torch and isinstance(segments, torch.Tensor):
        offsets, longest = cu_seqlens(segments.cpu().numpy())
        return torch.from_numpy(offsets).to(segments.device), longest

    rows = np.asarray(segments)
    if rows.ndim not in (1, 2) or rows.dtype.kind not in "iu":
        found = "a dict" if isinstance(segments, Mapping) else f"{rows.dtype} of shape {rows.shape}"
        raise ArgumentError(f'cu_seqlens takes the integers of a packed batch["segments"], not {found}')
    if rows.size > np.iinfo(np.int32).max:
        raise ArgumentError(f"cu_seqlens are int32, and cannot count {rows.size} tokens; give fewer rows")
    begins = np.ones(rows.shape, bool)
    np.not_equal(rows[..., 1:], rows[..., :-1], out=begins[..., 1:])
    offsets = np.append(np.flatnonzero(begins), rows.size).astype(np.int32)
    return offsets, int(np.diff(offsets).max(initial=0))

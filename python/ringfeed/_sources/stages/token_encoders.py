"""The quickest way from texts to ids that each tokenizer library offers. None is imported unless the program has."""

import functools
import hashlib
import importlib
import json
import weakref
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from ringfeed._compat.gigatoken import definition_of
from ringfeed._errors import ArgumentError


def is_instance(thing: object, module: str, *names: str) -> bool:
    """By the names of its classes, since asking transformers for a class may import torch."""
    return any(kind.__name__ in names and kind.__module__.partition(".")[0] == module for kind in type(thing).__mro__)


class Encoder:
    """A tokenizer, as the stage calls it."""

    takes_bytes = False  # UTF-8, in place of str
    prefix: tuple[int, ...] = ()  # ids that the user's own call has around those of encode()
    suffix: tuple[int, ...] = ()

    def encode(self, texts: list[Any]) -> Iterable[Any]:
        """Each text's ids, as a list or as an array of uint32 or int64."""
        raise NotImplementedError

    def vocabulary(self) -> object:
        """Its tokens and merges, if it shows them. Their repr() is the same in every process."""
        return None

    def size(self) -> int | None:
        """One more than the largest id, if that is known."""
        return None

    def token_id(self, token: str) -> int | None:
        return None


def _as_ids(result: Any) -> Any:
    if isinstance(result, list) and not (result and isinstance(result[0], str | list)):
        return result
    if isinstance(result, Mapping) and "input_ids" in result:
        return _as_ids(result["input_ids"])
    if isinstance(result, bytes):
        result = memoryview(result)
    ids = np.asarray(getattr(result, "ids", result))
    if ids.ndim != 1 or (ids.size and ids.dtype.kind not in "iu"):
        raise TypeError(f"tokenize: the function must give a flat list or array of token ids, not {result!r:.80}")
    return np.ascontiguousarray(ids, np.uint32 if ids.dtype == np.uint32 else np.int64)


class Function(Encoder):
    def __init__(self, function: Callable[[str], Any]) -> None:
        self._function = function

    def encode(self, texts: list[str]) -> Iterable[Any]:
        return map(_as_ids, map(self._function, texts))


class Transformers(Encoder):
    """Any tokenizer of transformers, through its own call."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def encode(self, texts: list[str]) -> Iterable[Any]:
        return (self._tokenizer(text, verbose=False)["input_ids"] for text in texts)

    def vocabulary(self) -> object:
        return sorted(self._tokenizer.get_vocab().items())

    def size(self) -> int:
        return int(max(self._tokenizer.get_vocab().values())) + 1

    def token_id(self, token: str) -> int | None:
        found: int | None = self._tokenizer.get_vocab().get(token)
        return found


class Tokenizers(Encoder):
    """A copy of a tokenizers.Tokenizer, since transformers leaves each call's padding and truncation in its own."""

    def __init__(self, definition: str, splits_special_tokens: bool) -> None:
        self._arguments = definition, splits_special_tokens
        self.backend = importlib.import_module("tokenizers").Tokenizer.from_str(definition)
        self.backend.no_padding()
        self.backend.no_truncation()
        self.backend.encode_special_tokens = splits_special_tokens

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared_copy, self._arguments

    def encode(self, texts: list[str]) -> Iterable[Any]:
        encode = getattr(self.backend, "encode_batch_fast", self.backend.encode_batch)  # it skips the offsets
        # An Encoding takes about 100 bytes a token, so a few at a time stay in the cache.
        return (each.ids for start in range(0, len(texts), 8) for each in encode(texts[start : start + 8]))

    def vocabulary(self) -> object:
        definition = json.loads(self._arguments[0])
        model = definition["model"]
        merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in model.get("merges", ())]
        added = [(token["id"], token["content"]) for token in definition["added_tokens"]]
        return model["vocab"], merges, added, self._arguments[1]

    def size(self) -> int:
        return int(max(self.backend.get_vocab().values(), default=0)) + 1

    def token_id(self, token: str) -> int | None:
        found: int | None = self.backend.token_to_id(token)
        return found


# The corpora of a mix share one copy, and so its memory and its cache of words.
_copies: weakref.WeakValueDictionary[tuple[bytes, bool], Tokenizers] = weakref.WeakValueDictionary()


def _shared_copy(definition: str, splits_special_tokens: bool) -> Tokenizers:
    key = hashlib.sha256(definition.encode()).digest(), splits_special_tokens
    copy = _copies.get(key) or Tokenizers(definition, splits_special_tokens)
    _copies[key] = copy
    return copy


def copy_of(tokenizer: Any, *, post_processor: bool = True) -> Tokenizers | None:
    """Of a tokenizer of tokenizers, or of the one within transformers'. None if it is written in Python, or part is."""
    try:
        definition = getattr(tokenizer, "backend_tokenizer", tokenizer).to_str()
    except Exception:  # tokenizers raises no narrower class
        return None
    if not post_processor:
        definition = json.dumps(json.loads(definition) | {"post_processor": None})
    splits = getattr(tokenizer, "split_special_tokens", getattr(tokenizer, "encode_special_tokens", False))
    return _shared_copy(definition, bool(splits))


class Tiktoken(Encoder):
    """A special token's name in a text is ordinary text, as for encode_ordinary()."""

    def __init__(self, encoding: Any) -> None:
        self._encoding = encoding

    def encode(self, texts: list[str]) -> Iterable[Any]:
        if not hasattr(self._encoding, "encode_to_numpy"):
            return map(self._encoding.encode_ordinary, texts)
        return map(functools.partial(self._encoding.encode_to_numpy, disallowed_special=()), texts)

    def vocabulary(self) -> object:
        tokens = [*self._encoding.token_byte_values(), *sorted(self._encoding.special_tokens_set)]
        return tokens, list(map(self._encoding.encode_single_token, tokens))

    def size(self) -> int:
        return int(self._encoding.n_vocab)

    def token_id(self, token: str) -> int | None:
        try:
            return int(self._encoding.encode_single_token(token))
        except KeyError:
            return None


@functools.lru_cache(maxsize=1)  # for the corpora of a mix, as they are unpickled
def _gigatoken_from(definition: str | bytes) -> Any:
    return importlib.import_module("gigatoken").Tokenizer.from_json(definition)


class Gigatoken(Encoder):
    """Its encode() is as quick as its encode_batch(), which would import awkward and may use threads."""

    takes_bytes = True

    def __init__(self, given: Any) -> None:
        self._tokenizer = given if is_instance(given, "gigatoken", "Tokenizer") else given.tokenizer
        if is_instance(given, "gigatoken", "HFCompat"):  # which alone follows the post-processor
            whole, plain = given.encode("a"), given.encode("a", add_special_tokens=False)
            start = next(at for at in range(len(whole) + 1) if whole[at : at + len(plain)] == plain)
            self.prefix, self.suffix = tuple(whole[:start]), tuple(whole[start + len(plain) :])

    def __getstate__(self) -> tuple[Any, ...]:
        definition = definition_of(self._tokenizer)
        if definition is None:
            raise TypeError(
                "tokenize: a gigatoken.Tokenizer that was not made from a tokenizer.json cannot be pickled; pass "
                'multiprocessing_context="fork", or a function that loads it at its first call'
            )
        return definition, self.prefix, self.suffix

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        definition, self.prefix, self.suffix = state
        self._tokenizer = _gigatoken_from(definition)

    def encode(self, texts: list[bytes]) -> Iterable[Any]:
        return map(self._tokenizer.backend.encode, texts)

    def vocabulary(self) -> object:
        return self._tokenizer.vocab, self._tokenizer.merges

    def size(self) -> int:
        return int(self._tokenizer.vocab_size)

    def token_id(self, token: str) -> int | None:
        wanted = token.encode()
        return next((number for number, text in self._tokenizer.vocab.items() if text == wanted), None)


def is_from_transformers(tokenizer: object) -> bool:
    return is_instance(tokenizer, "transformers", "PreTrainedTokenizerBase")


def encoders_for(tokenizer: Any) -> list[Encoder]:
    """The quickest first. The last is right by definition, and another is used only where it gives the same ids."""
    if is_from_transformers(tokenizer):
        return [each for each in (copy_of(tokenizer), Transformers(tokenizer)) if each]
    if is_instance(tokenizer, "tokenizers", "Tokenizer", "BaseTokenizer"):
        if copy := copy_of(tokenizer):
            return [copy]
        raise ArgumentError("tokenize: a Tokenizer with parts in Python cannot be copied; pass its method `encode`")
    if is_instance(tokenizer, "tiktoken", "Encoding"):
        return [Tiktoken(tokenizer)]
    if is_instance(tokenizer, "gigatoken", "Tokenizer", "HFCompat", "TiktokenCompat"):
        return [Gigatoken(tokenizer)]
    if callable(tokenizer) and not isinstance(tokenizer, type):
        return [Function(tokenizer)]
    raise TypeError(
        "tokenize: expected a tokenizer of tokenizers, transformers, tiktoken or gigatoken, or a function from text to "
        f"ids, not {tokenizer!r:.80}"
    )

"""Finds out which tokenizer this is, from its vocabulary and the ids that it gives for some fixed texts.

That happens in a worker of its own. In the training process a tokenizer might start threads, and the workers that are
forked later would wait for them for ever.
"""

import hashlib
import operator
import os
import pickle
import string
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from ringfeed import _core
from ringfeed._errors import ArgumentError, Error, TimeoutError, WorkerError
from ringfeed._fields import Field
from ringfeed._sources.stages.token_encoders import Encoder
from ringfeed._worker.failure import Mailbox
from ringfeed._worker.main import WorkerConfig, WorkerMain
from ringfeed._worker.shared_memory import MemoryFile

T = TypeVar("T")

# Saved states depend on these, so they never change. The short ones are for a function with a small vocabulary.
_PROBES = (
    *string.printable,
    *("", "the", "the of and a to in is", "1 2 3", "hello world", "ACGT"),
    "It was the best of times; she'd said so, hadn't she? UPPER Case, hyphen-ated (and \"quoted\").",
    "In 1987, 12345678 of 3.14159 cost $1,000.50.",
    "def f(x):\n\tif x:\r\n        return x_1  +  2\n\n\n  ",
    " Caf\xe9 cafe\u0301 Stra\xdfe \ufb01n \uff21 \u041c\u0438\u0440 \u4f60\u597d\u3002 \U0001f600\xa0",
    "<|endoftext|> <s> </s> [SEP] <|im_end|>",
    " ".join(f"item {number} follows" for number in range(1000)),  # long enough to meet a truncation
)
_TIMEOUT = 120.0
_WAY_OUT = 'name it yourself, as in fingerprint="words-v1", and it is not tried'


class Findings(NamedTuple):
    fingerprint: str
    encoder: int = 0  # which of those that were offered to use
    size: int | None = None
    first: int | None = None  # the id that it puts before every text, if any
    last: int | None = None


def keep_to_one_thread() -> None:
    """In a worker. The workers fill the cores already, and a pool that was started before the fork has no threads."""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"


def digest_of(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]


def _ids(encoder: Encoder, text: str) -> list[int]:
    [ids] = encoder.encode([text.encode() if encoder.takes_bytes else text])
    return [*encoder.prefix, *map(operator.index, ids), *encoder.suffix]


def _probe(encoder: Encoder) -> list[list[int] | None]:
    """None for a text that it refuses. It is an error to refuse all that have any token."""
    results: list[list[int] | None] = []
    failures = []
    for text in _PROBES:
        try:
            results.append(_ids(encoder, text))
        except Exception as failure:
            results.append(None)
            failures.append(failure)
    if failures and not any(results):
        raise failures[0]
    return results


def _constant(results: Sequence[list[int] | None], at: int) -> int | None:
    """The id that is at this end of every result, though they differ. An empty text must have it too."""
    rows = {tuple(ids) for ids in results if ids is not None}
    ends = {ids[at] if ids else None for ids in rows}
    return ends.pop() if len(ends) == 1 and len(rows) > 1 else None


def _examine(encoders: Sequence[Encoder]) -> Findings:
    results = _probe(encoders[-1])
    chosen = next((at for at, encoder in enumerate(encoders) if _probe(encoder) == results), None)
    if chosen is None:
        raise ArgumentError(
            "tokenize: the tokenizer gives other ids for the same text each time, so no run could be repeated; turn "
            "off its dropout or sampling, or call it in a transform, whose generators are seeded"
        )
    encoder = encoders[chosen]
    fingerprint = digest_of(results, encoder.vocabulary())
    return Findings(fingerprint, chosen, encoder.size(), _constant(results, 0), _constant(results, -1))


def _in_a_worker(function: Callable[[], T]) -> T:
    """The function runs as the worker starts, and the one sample that is loaded tells that it has ended."""
    answer = MemoryFile()

    def run(worker: int) -> None:
        keep_to_one_thread()
        nowhere = os.open(os.devnull, os.O_WRONLY)  # its warnings would be about texts that are not the user's
        os.dup2(nowhere, 1)
        os.dup2(nowhere, 2)
        os.pwrite(answer.fd, pickle.dumps(function()), 0)

    worker_main = WorkerMain(1, 0, 0, 1, "fork", Mailbox(shared=True), None)
    worker_main.fork_with(WorkerConfig(None, None, run, None))
    sample = np.zeros(1, np.uint8)
    place = sample.ctypes.data, bytes(8), 0, False, False
    source = _core.from_arrays([Field("done", "uint8")], [place], 1, False, sample)
    loader = _core.open_loader(source, {"workers": 1, "epochs": 1, "timeout": _TIMEOUT}, None, worker_main)
    try:
        loader.next(True)
    except Error as error:
        raise worker_main.mailbox.find(error) or error from None
    finally:
        loader.close()
    result: T = pickle.loads(answer.read())
    return result


def examine(encoders: Sequence[Encoder]) -> Findings:
    try:
        return _in_a_worker(lambda: _examine(encoders))
    except TimeoutError:
        raise TimeoutError(
            f"tokenize: the tokenizer gave no result in {_TIMEOUT:g} s in a forked process; {_WAY_OUT}. If it waits "
            'for threads that were started before the fork, also pass multiprocessing_context="spawn"'
        ) from None
    except WorkerError as error:
        raise WorkerError(f"tokenize: the process that the tokenizer was tried in has died: {error}") from None
    except ArgumentError:
        raise
    except Exception as failure:
        failure.add_note(
            f"tokenize tried the tokenizer on some texts, to know it at a resume. If it cannot take them, {_WAY_OUT}."
        )
        raise

"""GPT-2's tokenizer from the job's data, and each library's quickest call."""

import os
from collections.abc import Callable, Sequence
from typing import Any

from workloads import Job

os.environ["TOKENIZERS_PARALLELISM"] = "false"  # the workers fill the cores


def load(job: Job) -> Any:
    path = str(job.folder / "tokenizer.json")
    if job.workload.options["library"] == "gigatoken":
        import gigatoken

        return gigatoken.Tokenizer(path)
    import tokenizers

    return tokenizers.Tokenizer.from_file(path)


def batch_encoder(tokenizer: Any) -> Callable[[list[Any]], Sequence[Any]]:
    """Gives an array or a list of ids for each text."""
    if hasattr(tokenizer, "encode_batch_fast"):
        return lambda texts: [each.ids for each in tokenizer.encode_batch_fast(texts)]
    return lambda texts: list(map(tokenizer.encode, texts))

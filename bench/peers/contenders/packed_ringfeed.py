"""Raw text to training rows, with ringfeed's stages."""

from collections.abc import Iterator

import ringfeed
import ringfeed.torch
from contenders import gpt2
from workloads import EOS, PACKED_LENGTH, PACKED_ROWS, Batch, Job


def load(job: Job, workers: int) -> Iterator[Batch]:
    rows = ringfeed.open(job.path, fields=["text"]).tokenize(gpt2.load(job), eos=EOS).pack_sequences(PACKED_LENGTH)
    loader = ringfeed.torch.DataLoader(rows, PACKED_ROWS, True, num_workers=workers, persistent_workers=True, seed=0)
    for batch in job.epochs(loader):
        tokens = batch["tokens"]
        if not job.endless:  # the others drop the tokens that fill no row
            tokens = tokens[batch["segments"][:, -1] > 0]
        yield (tokens.view(-1),)

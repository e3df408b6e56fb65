"""ringfeed's own DataLoader, which gives NumPy arrays and strings."""

from collections.abc import Iterator
from typing import Any

import ringfeed
from workloads import Batch, Job


def load(job: Job, workers: int, kind: Any = ringfeed.DataLoader) -> Iterator[Batch]:
    source = ringfeed.open(job.path, **job.workload.options)
    options = {"num_workers": workers, "persistent_workers": workers > 0, "seed": 0}
    options["in_order"] = not job.workload.unordered
    for batch in job.epochs(kind(source, job.batch_size, job.workload.shuffle, **options)):
        yield tuple(batch.values())

"""The digest by which a replay is checked."""

import collections
import dataclasses
import os
import pathlib

import numpy as np
import torch
from support import run_script

from ringfeed._worker.digest import digest_after, digest_of


@dataclasses.dataclass
class Record:
    value: object


def samples(n):
    """One of each kind, all of which differ for another n."""
    import pandas as pd
    import pyarrow as pa
    from PIL import Image

    cycle = Record([n])
    cycle.value += [cycle, {"again": cycle}]
    padded = np.frombuffer(bytearray(os.urandom(16)), np.dtype([("a", "i1"), ("b", "i8")], align=True))
    padded[0] = n, n
    large = np.arange(100_000) + n
    plain_ones = n, n + 0.5, n << 70, f"é{n}", f"\udc80{n}", b"%d" % n, [None, (n,)], [*range(1000), n][::-1]
    containers = (
        {"a", "b", str(n)},
        dict.fromkeys({"a", "b", "c"}, n),
        collections.UserDict(a=n),
        collections.deque([n]),
    )
    arrays = np.int8(n), large, large[::-2], padded, np.array([str(n), None]), np.array([n], "M8[s]"), np.longdouble(n)
    tensor = torch.arange(6.0).view(2, 3) + n
    tensors = tensor, tensor.T, tensor.bfloat16().T, torch.nn.Parameter(tensor), tensor.to_sparse()
    tables = pd.DataFrame({"a": [n], "b": ["x"]}), pa.table({"a": [0, 1, 2]}).slice(n, 1)
    objects = Record(n), cycle, pathlib.Path(str(n)), Image.new("L", (4, 4), n), (n, lambda: 0, (one for one in ""))
    return [*plain_ones, *containers, *arrays, *tensors, *tables, *objects]


def test_a_digest_tells_samples_apart_and_is_the_same_in_another_process(tmp_path):
    ones, twos = ([digest_of(sample) for sample in samples(n)] for n in (1, 2))
    assert [index for index, one in enumerate(ones) if one == twos[index]] == []
    script = f"""
        import sys
        sys.path.insert(0, {str(pathlib.Path(__file__).parent)!r})
        from test_digest import digest_after, digest_of, samples
        print([digest_of(sample) for sample in samples(1)])
        """
    assert run_script(tmp_path, script) == f"{ones}\n"


def test_every_sample_of_a_large_batch_counts_by_its_label_or_its_first_bytes():
    for make in int, str, np.int64, (lambda n: {"image": torch.zeros(4), "label": n}), (lambda n: np.full(5000, n)):
        batches = [[make(int(row == odd)) for row in range(100)] for odd in range(100)]
        assert len({digest_after(0, batch) for batch in batches}) == 100


def test_the_digest_of_a_saved_state_stays_what_it_was():
    batch = [*samples(1)[:17], torch.ones(3), Record(1)]
    assert [digest_of(batch), digest_after(5, batch)] == [16579643432354771688, 15754575917377728741]

"""Run where only the wheel and NumPy are installed."""

import numpy as np

import ringfeed

rows = np.arange(300.0).reshape(100, 3)
np.save("rows.npy", rows)
from_file = [batch["data"] for batch in ringfeed.DataLoader(ringfeed.open("rows.npy"), 8, True, seed=1, num_workers=2)]
from_python = list(ringfeed.DataLoader(rows, 8, True, seed=1, num_workers=2))
assert np.array_equal(np.concatenate(from_file), np.concatenate(from_python))
assert sorted(np.concatenate(from_file).tolist()) == rows.tolist()
with open("/proc/self/maps") as maps:
    assert "libringfeed" not in maps.read()

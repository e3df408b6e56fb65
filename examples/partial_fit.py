"""Fits a scikit-learn model to a file that is larger than the memory which the process may allocate.

Usage: python partial_fit.py FILE.npy [--cap MB]

If the file is not there, it is made first: rows of 256 features and a label, a fifth larger than the cap.
"""

import argparse
import resource
from pathlib import Path

import numpy as np
from sklearn.linear_model import SGDClassifier

import ringfeed

ROW = np.dtype([("features", "f4", 256), ("label", "i4")])
CHUNK = 10_000


def make_file(path: Path, size: int) -> None:
    generator = np.random.default_rng(0)
    truth = generator.standard_normal(256, np.float32)
    rows = np.lib.format.open_memmap(path, "w+", ROW, (-(-size // (ROW.itemsize * CHUNK)) * CHUNK,))
    for start in range(0, len(rows), CHUNK):
        chunk = rows[start : start + CHUNK]
        chunk["features"] = generator.random((CHUNK, 256), np.float32) - 0.5
        chunk["label"] = chunk["features"] @ truth > 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", type=Path)
    parser.add_argument("--cap", type=int, default=1000, help="in MB, and including the libraries' own needs")
    arguments = parser.parse_args()

    cap = arguments.cap * 10**6
    if not arguments.file.exists():
        make_file(arguments.file, cap * 6 // 5)
    resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))

    train, test = ringfeed.split(ringfeed.open(arguments.file), [0.98, 0.02])
    model = SGDClassifier(random_state=0)
    for batch in ringfeed.DataLoader(train, 4096, shuffle=True, seed=0, num_workers=1):
        model.partial_fit(batch["features"], batch["label"], classes=[0, 1])
    right = sum((model.predict(batch["features"]) == batch["label"]).sum() for batch in ringfeed.DataLoader(test, 4096))
    print(
        f"{arguments.file.stat().st_size // 10**6} MB under a cap of {arguments.cap}: accuracy {right / len(test):.4f}"
    )


if __name__ == "__main__":
    main()

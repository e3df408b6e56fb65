"""Makes documents of natural text, about 4 kB each, out of the prose in four of Debian's packages.

gigatoken caches the words that it has seen, so a few texts repeated would flatter it, and random letters would not.
"""

import functools
import gzip
import re
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

SHARE = Path("/usr/share")
TEXTS = {
    "linux-doc": "doc/linux-doc-*/html/_sources/**/*.txt",
    "python3-doc": "doc/python3.*/html/_sources/**/*.txt",
    "perl-doc": "perl/5.*.*/pod/*.pod",
    "dict-gcide": "dictd/gcide.dict.dz",
}
MEAN_BYTES, SPREAD = 4000, 0.8  # the sizes are log-normal, as those of web pages about are
NOT_PROSE = re.compile(r"[^A-Za-z ,.;']")


def paragraphs_of(path: Path) -> Iterator[str]:
    """Without the tables, code and markup, and with the lines joined."""
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".dz" else path.read_bytes()
    for block in re.split(r"\n\s*\n", data.decode(errors="ignore")):
        paragraph = " ".join(block.split())
        if len(paragraph) > 60 and len(NOT_PROSE.findall(paragraph)) < len(paragraph) / 10:
            yield paragraph


@functools.cache
def paragraphs() -> list[str]:
    """Each once, in the order of their texts."""
    found: dict[str, None] = {}
    for package, pattern in TEXTS.items():
        paths = sorted(SHARE.glob(pattern))
        if not paths:
            sys.exit(f"Error: {SHARE / pattern} matches no file; install Debian's {package}")
        for path in paths:
            found |= dict.fromkeys(paragraphs_of(path))
    return list(found)


def documents(prose: list[str], random: np.random.Generator) -> list[str]:
    """All of the prose, cut at other paragraphs in each call, and shuffled."""
    ends = np.cumsum([len(paragraph) + 2 for paragraph in prose])
    sizes = random.lognormal(np.log(MEAN_BYTES) - SPREAD**2 / 2, SPREAD, 2 * ends[-1] // MEAN_BYTES)
    cuts = np.unique([0, *np.searchsorted(ends, np.cumsum(sizes))])
    return ["\n\n".join(prose[cuts[at] : cuts[at + 1]]) for at in random.permutation(len(cuts) - 1)]

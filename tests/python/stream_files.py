"""Writes whole numbers, as the field `id`, in each format that can be a stream."""

import gzip
import io
import tarfile

import numpy as np
import pyarrow as pa
from pyarrow import parquet

import ringfeed


def write_tar(path, members):
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as archive:
        for name, data in members:
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))


def write(path, ids, **options):
    """The name chooses the format, and one with no suffix is packed. `options` are the writer's."""
    column = np.asarray(ids, np.int64)
    if path.suffix == ".csv":
        path.write_text("id,twice\n" + "".join(f"{number},{2 * number}\n" for number in ids))
    elif ".jsonl" in path.suffixes:
        lines = "".join(f'{{"id": {number}}}\n' for number in ids).encode()
        path.write_bytes(gzip.compress(lines, 1) if path.suffix == ".gz" else lines)
    elif path.suffix == ".parquet":
        parquet.write_table(pa.table({"id": column}), path, **options)
    elif path.suffix == ".feather":
        table, lz4 = pa.table({"id": column}), pa.ipc.IpcWriteOptions(compression="lz4")
        with pa.ipc.new_file(path, table.schema, options=lz4) as writer:
            writer.write_table(table, 1 << 16)  # as write_feather() and pandas do
    elif path.suffix == ".tar":
        write_tar(path, ((f"{number}.id", b"%d" % number) for number in ids))
    else:
        ringfeed.pack(ringfeed.from_arrays({"id": column}), path, workers=0, **options)
    return path


def stream(path, **options):
    return ringfeed.open(path, mode="iterable", **options)


def ids_of(batches):
    """A list for each batch."""
    return [batch["id"].tolist() for batch in batches]


def joined(lists):
    return [item for items in lists for item in items]

"""Arrow IPC through pyarrow, from the library's mapping of the file or its stream of the chosen columns."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ringfeed._sources.lent_file import LentFile

_FIELD_BYTES = 512  # roughly what a schema takes for each


def _open(file: LentFile, columns: list[int]) -> Any:
    """With no `columns`, it reads all."""
    options = pa.ipc.IpcReadOptions(use_threads=False, included_fields=columns)
    mapping = file.mapping()
    if mapping is None:
        # This reads nothing ahead. It moves the batches to pyarrow's own memory, which is what the library weighs.
        return pa.ipc.open_stream(pa.BufferedInputStream(pa.PythonFile(file, mode="r"), 1), options=options)
    open_reader = pa.ipc.open_file if bytes(mapping[:6]) == b"ARROW1" else pa.ipc.open_stream
    return open_reader(pa.BufferReader(pa.py_buffer(mapping)), options=options)


class IpcFooter:
    """A file's groups are its record batches. A stream can be entered only at its start."""

    def __init__(self, file: LentFile) -> None:
        self.schema = _open(file, []).schema

    def describe(self) -> tuple[Any, bytes, int]:
        return self.schema, b"", _FIELD_BYTES * len(self.schema)

    def batches(self, file: LentFile, columns: list[int], groups: range, is_compressed: bool) -> Iterator[Any]:
        """The batches are as they were written."""
        # Asked for some columns of a file, pyarrow copies them. Asked for all, it maps them, or decompresses them all.
        reader = _open(file, columns if is_compressed and file.mapping() is not None else [])
        for batch in map(reader.get_batch, groups) if hasattr(reader, "get_batch") else reader:
            chosen = batch if batch.num_columns == len(columns) else batch.select(columns)
            chosen.validate()  # the sizes of the buffers, which the library cannot see
            yield chosen

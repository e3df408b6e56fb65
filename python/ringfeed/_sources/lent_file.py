"""The type of the files that the extension hands to pyarrow."""

from typing import Protocol


class LentFile(Protocol):
    """A table_file, with what pyarrow.PythonFile needs. It is closed when the library takes it back."""

    @property
    def is_ipc(self) -> bool: ...

    def read(self, size: int, /) -> bytes: ...

    def mapping(self) -> memoryview | None:
        """All of a file of Arrow IPC. Without it, that is a stream of just what is wanted."""

"""Packing, snapshots and verifying: what the `ringfeed` tool does. rf_pack(3) has the rules."""

import contextlib
import os
import pathlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal

from ringfeed import _core
from ringfeed._errors import ArgumentError, Error, FileError, FormatError, SampleError, warn
from ringfeed._options import check_shuffle_memory, choice
from ringfeed._sources.credentials import split_credentials, with_socket
from ringfeed._sources.files import open as open_files
from ringfeed._sources.node import options_text
from ringfeed._sources.paths import Path, encoded
from ringfeed._sources.source import Source, checked_source
from ringfeed._worker.failure import Mailbox
from ringfeed._worker.main import WorkerConfig, WorkerMain

Workers = int | Literal["auto"]
Progress = Callable[[int], object] | None
Report = Callable[[Error], object] | None

_MOST_LISTED = 10


class _Task:
    """What the extension is given for an rf_task, and the faults that it has reported."""

    def __init__(self, workers: Workers, progress: Progress, report: Report, **settings: Any) -> None:
        if workers != "auto" and (isinstance(workers, str) or workers < 0):
            raise ArgumentError(f'`workers` must be a number from 0 up or "auto", not {workers!r}')
        self.settings = settings | {"workers": _core.AUTO if workers == "auto" else workers}
        self.progress = progress or (lambda done: None)
        self.faults = 0
        self.files_differ = False  # from their manifest, so reading them will only fail in the same way
        self._report = report
        self._in_report = False
        self._first: list[str] = []

    def _note(self, fault: Error) -> None:
        if self.files_differ and isinstance(fault, FileError):
            return
        self.faults += 1
        if self._report:
            self._in_report = True  # and it stays so if `report` raises the fault, to stop at the first
            self._report(fault)
            self._in_report = False
        if self.faults <= _MOST_LISTED:
            self._first.append(str(fault))

    def run(self, call: Callable[..., Any], *arguments: Any, worker_main: WorkerMain | None = None) -> Any:
        return call(*arguments, (self.settings, self.progress, self._note, worker_main))

    def run_in_python_workers(self, call: Callable[..., Any], *arguments: Any) -> Any:
        worker_main = WorkerMain(self.settings["workers"], 0, 0, 1, "fork", Mailbox(shared=True), None)
        worker_main.fork_with(WorkerConfig(None, None, None, None))
        try:
            return self.run(call, *arguments, worker_main=worker_main)
        except SampleError as error:
            raise worker_main.mailbox.find(error) or error from None

    def read(self, call: Callable[..., Any], source: Source, *arguments: Any) -> int:
        samples: int
        if source._runs_python and self.settings["workers"]:
            samples = self.run_in_python_workers(call, source._handle, *arguments)
        else:
            samples = source._here(self.run, call, source._handle, *arguments)
        self.progress(samples)
        return samples

    @contextlib.contextmanager
    def going_on(self) -> Iterator[None]:
        """Passes over an error that only sums up what has been reported."""
        before = self.faults
        try:
            yield
        except (FormatError, FileError):
            if self._in_report or not (self.faults > before or self.files_differ):
                raise

    def listing(self, kind: str) -> str:
        more = ["...; give `report` to see them all"] if self.faults > _MOST_LISTED and not self._report else []
        return "\n  ".join([f"{self.faults} {kind}{'' if self.faults == 1 else 's'}:", *self._first, *more])

    def warn_of_faults(self, lead: str) -> None:
        if self.faults and not self._report:
            warn(f"{lead} {self.listing('bad sample')}")


def pack(
    source: Source,
    folder: Path,
    *,
    shuffle: bool = False,
    seed: int | None = None,
    shuffle_memory: int | None = None,
    workers: Workers = "auto",
    replace: bool = False,
    on_error: Literal["fail", "skip"] = "fail",
    level: int | None = None,
    shard_bytes: int | None = None,
    frame_bytes: int | None = None,
    progress: Progress = None,
    report: Report = None,
) -> int:
    """Writes the samples as shards that workers can split and index, in a new folder, and returns their number.

    It appears whole or not at all. `report` is given each skipped sample's error; without it they are warned of.

    With `shuffle`, the order is uniformly random and set by `seed`, which is 0 by default. The data may be larger than
    `shuffle_memory`, 384 MiB by default, since it goes through a temporary file beside the folder:

        ringfeed.pack(ringfeed.open("sorted.jsonl.gz"), "train", shuffle=True, seed=7)
    """
    check_shuffle_memory(shuffle_memory)
    if not shuffle and (seed is not None or shuffle_memory is not None):
        raise ArgumentError("`seed` and `shuffle_memory` go with shuffle=True")
    order = {"shuffle": shuffle, "seed": seed, "shuffle_memory": shuffle_memory}
    sizes = {"level": level, "shard_bytes": shard_bytes, "frame_bytes": frame_bytes}
    task = _Task(workers, progress, report, replace=replace, on_error=choice("on_error", on_error), **order, **sizes)
    samples = task.read(_core.pack, checked_source(source), os.fsencode(folder))
    task.warn_of_faults("the pack leaves out")
    return samples


def snapshot(
    path: Path | Iterable[Path],
    /,
    *,
    target: Path | None = None,
    workers: Workers = "auto",
    replace: bool = False,
    progress: Progress = None,
    report: Report = None,
    **options: Any,
) -> pathlib.Path:
    """Writes a manifest of what `ringfeed.open(path, **options)` opens, and returns its path.

    Opening the manifest gives just those files, with their samples counted, which a stream on several ranks needs.
    """
    if isinstance(path, Source):
        raise TypeError("a snapshot lists files, so give it their path and options; pack() takes a source")
    paths, task = encoded(path), _Task(workers, progress, report, replace=replace)
    options, credentials = split_credentials(options)
    arguments = paths, with_socket(options_text(options), credentials), os.fsencode(target or "")
    (written, files), _ = _core.lending_pyarrow(lambda: task.run_in_python_workers(_core.snapshot, *arguments))
    task.progress(files)
    task.warn_of_faults("the data has")
    return pathlib.Path(os.fsdecode(written))


def _with_checksums(paths: list[bytes], options: dict[str, Any]) -> Source:
    """The stored members of a .npz are mapped, so reading their samples compares no checksum."""
    source = open_files(paths, **options)
    if source.replayable and "checksums" not in options:
        with contextlib.suppress(ArgumentError):  # no other format has the option
            return open_files(paths, checksums=True, **options)
    return source


def _opened_to_verify(paths: list[bytes], options: dict[str, Any]) -> Source:
    """decode=False is for verifying too, so it also goes with the formats that do not have it."""
    try:
        return _with_checksums(paths, options)
    except ArgumentError as error:
        if options.get("decode") is not False or "no option `decode`" not in str(error):
            raise
    return _with_checksums(paths, {name: value for name, value in options.items() if name != "decode"})


def verify(
    data: Source | Path | Iterable[Path],
    /,
    *,
    workers: Workers = "auto",
    progress: Progress = None,
    report: Report = None,
    **options: Any,
) -> int:
    """Reads every sample and returns their number, or raises a FormatError that lists the first faults.

    Images and audio in fields of bytes are decoded too, unless decode=False. Given the path of a manifest, it first
    compares every byte of the files with it. `report` is given each fault.
    """
    decode = options.get("decode") is not False
    if isinstance(data, Source) and (unused := [name for name in options if decode or name != "decode"]):
        raise ArgumentError(f"a source has been opened already, so `{unused[0]}` cannot apply to it")
    task, samples = _Task(workers, progress, report, decode=decode), 0
    paths = [] if isinstance(data, Source) else encoded(data)
    plain, credentials = split_credentials(options)
    for path in paths:
        with task.going_on():
            task.run(_core.snapshot_verify, path, with_socket(options_text(plain), credentials))
    task.files_differ = task.faults > 0
    with task.going_on():
        samples = task.read(_core.verify, data if isinstance(data, Source) else _opened_to_verify(paths, options))
    if task.faults:
        raise FormatError(f"the data has {task.listing('fault')}")
    return samples

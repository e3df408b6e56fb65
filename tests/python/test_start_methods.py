"""Workers under each start method: what they import, which signals they outlast, and what they leave behind."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support import run_script, wait_until, write_script

HELPERS = """
    import multiprocessing, os, signal, socket, subprocess, sys, time
    from pathlib import Path
    import numpy as np, ringfeed

    multiprocessing.set_forkserver_preload([])  # whether the default includes this script depends on Python's release

    def descendants(pid):
        found = [int(n) for path in Path(f"/proc/{pid}/task").glob("*/children") for n in path.read_text().split()]
        return found + [n for child in found for n in descendants(child)]

    class Calling:
        def __init__(self, function): self.function = function
        def __len__(self): return 6
        def __getitem__(self, index): return self.function(index)
"""


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    return False


def test_a_fork_server_preloads_once_and_the_main_module_is_imported_once_for_all_workers(tmp_path):
    (tmp_path / "heavy.py").write_text("print('heavy', flush=True)")
    script = """
    import heavy
    print("main", flush=True)
    def variable(index): return os.environ["EPOCH"]
    if __name__ == "__main__":
        os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)  # not every release passes it to the server
        multiprocessing.set_start_method("forkserver")
        multiprocessing.set_forkserver_preload(["heavy"])
        socket.setdefaulttimeout(60)
        left = []
        for epoch in "abc":
            os.environ["EPOCH"] = epoch
            print("".join(ringfeed.DataLoader(Calling(variable), None, num_workers=3)), flush=True)
            left.append((descendants(os.getpid()), len(os.listdir("/proc/self/fd"))))
        assert left[0] == left[2] and len(left[0][0]) == 2, left  # the server and the resource tracker
    """
    lines = run_script(tmp_path, HELPERS + script).split()
    assert lines == ["heavy", "main", "heavy", "main", "aaaaaa", "main", "bbbbbb", "main", "cccccc"]


def test_what_a_fork_server_cannot_start_is_started_anew_or_reported(tmp_path):
    script = """
    if "BROKEN" in os.environ: raise KeyError("on import")
    while "STUCK" in os.environ: time.sleep(1)
    def load(dataset, **options):
        return list(ringfeed.DataLoader(dataset, None, num_workers=1, multiprocessing_context="forkserver", **options))
    class Holding(list): pass
    if __name__ == "__main__":
        many = Holding([1])
        many.pipes = [multiprocessing.Pipe() for _ in range(130)]
        print(load(many), flush=True)
        if not os.fork():
            print(load([2]), flush=True)
            os._exit(0)
        os.wait()
        for name, kind in ("BROKEN", KeyError), ("STUCK", ringfeed.TimeoutError):
            os.environ[name] = ""
            try:
                load([3], timeout=0.5 if name == "STUCK" else 0)
            except kind:
                print(name)
            del os.environ[name]
        while len(descendants(os.getpid())) > 2: time.sleep(0.01)

        batches = iter(ringfeed.DataLoader(range(10**6), None, num_workers=1, multiprocessing_context="forkserver"))
        next(batches)
        os.kill(descendants(os.getpid())[-2], signal.SIGKILL)
        try:
            list(batches)
        except ringfeed.WorkerError as error:
            print("SIGKILL" in str(error))
    """
    assert run_script(tmp_path, HELPERS + script).split() == ["[1]", "[2]", "BROKEN", "STUCK", "True"]


@pytest.mark.parametrize(
    ("moment", "number"), [("import", signal.SIGINT), ("import", signal.SIGKILL), ("load", signal.SIGKILL)]
)
def test_nothing_from_a_fork_server_outlives_the_caller(tmp_path, moment, number):
    script = """
    def stick(index):
        print(flush=True)
        time.sleep(600)
    if __name__ != "__main__" and sys.argv[1] == "import": stick(0)
    if __name__ == "__main__":
        signal.signal(signal.SIGINT, lambda *_: sys.exit(0))
        list(ringfeed.DataLoader(Calling(stick), num_workers=1, multiprocessing_context="forkserver"))
    """
    command = [sys.executable, write_script(tmp_path, HELPERS + script), moment]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"TMPDIR": str(tmp_path)}) as caller:
        caller.stdout.readline()
        family = [caller.pid]
        for pid in family:
            family += [
                int(n) for path in Path(f"/proc/{pid}/task").glob("*/children") for n in path.read_text().split()
            ]
        caller.send_signal(number)
        assert len(family) > 3
        wait_until(lambda: not any(map(is_running, family)))


def test_a_signal_that_the_caller_handles_ends_no_process_of_a_loader(tmp_path):
    script = """
    NUMBERS = signal.SIGUSR1, signal.SIGUSR2, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM
    class Stream:
        def __iter__(self): return iter(ringfeed.shard(range(60)))
    def same(sample): return sample
    if __name__ != "__main__":
        os.kill(os.getpid(), signal.SIGUSR1)  # while it is still starting
    else:
        from multiprocessing import resource_tracker
        resource_tracker.ensure_running()
        others, handled = descendants(os.getpid()), os.open(sys.argv[1], os.O_CREAT | os.O_WRONLY | os.O_APPEND)
        for number in NUMBERS:
            signal.signal(number, lambda *_: os.write(handled, b"."))
        native = ringfeed.from_arrays({"n": np.arange(60)})
        cases = [("fork", native), ("spawn", ringfeed.transform(native, same))]
        for method, dataset in cases + [(method, Stream()) for method in ("fork", "spawn", "forkserver")]:
            loader = ringfeed.DataLoader(dataset, num_workers=2, prefetch_factor=1, multiprocessing_context=method)
            count = 0
            for count, _ in enumerate(loader, 1):
                for pid in {os.getpid(), *descendants(os.getpid())} - set(others) if count == 10 else ():
                    for number in NUMBERS:
                        os.kill(pid, number)
            print(count, loader.stats().restarts)
    """
    assert run_script(tmp_path, HELPERS + script, tmp_path / "handled") == "60 0\n" * 5
    assert (tmp_path / "handled").read_text() == "." * 25


def test_a_datasets_own_alarm_and_subprocesses_work_where_the_caller_handles_signals(tmp_path):
    script = """
    def give_up(*_): raise InterruptedError
    signal.signal(signal.SIGALRM, give_up)
    signal.signal(signal.SIGTERM, give_up)
    def limited(index):
        child = subprocess.Popen(["sleep", "600"])
        child.terminate()
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.01)
            os.read(os.pipe()[0], 1)
        except InterruptedError:
            return -child.wait()
    if __name__ == "__main__":
        for method in "fork", "spawn", "forkserver":
            print(*set(ringfeed.DataLoader(Calling(limited), None, num_workers=1, multiprocessing_context=method)))
    """
    assert run_script(tmp_path, HELPERS + script).split() == [str(signal.SIGTERM.value)] * 3


def test_a_spawned_worker_refuses_files_that_have_changed_since_they_were_opened(tmp_path):
    script = """
    if __name__ == "__main__":
        folder = Path(sys.argv[1])
        np.save(folder / "1.npy", np.arange(6))
        dataset = Calling(ringfeed.open(folder / "*.npy").subset(range(6)).__getitem__)
        loader = ringfeed.DataLoader(dataset, 6, num_workers=1, multiprocessing_context="spawn")
        print([batch["data"].tolist() for batch in loader])
        np.save(folder / "0.npy", np.full(6, -1))
        try:
            print(list(loader))
        except ringfeed.FileError as error:
            print(error)
    """
    before, after = run_script(tmp_path, HELPERS + script, tmp_path).splitlines()
    assert before == "[[0, 1, 2, 3, 4, 5]]"
    assert "have changed since it was opened" in after

"""With the same torch seed, the same batches as torch's DataLoader."""

import random
import threading

import numpy as np
import pytest
import torch
from support import plain, run_script
from torch.utils import data

import ringfeed
import ringfeed.torch

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*multi-threaded")
LOADERS = data.DataLoader, ringfeed.torch.DataLoader
SIZE = 23


def draws():
    return {"torch": torch.rand(2), "numpy": np.random.rand(), "random": random.random()}


class Noisy(data.Dataset):
    """Each sample shows the generators, the worker and how much its copy of the dataset has been used."""

    def __init__(self, bad=None):
        self.bad, self.calls, self.tag = bad, 0, 0

    def __len__(self):
        return SIZE

    def __getitem__(self, index):
        self.calls += 1
        if index == self.bad:
            raise KeyError("bad sample")
        info = data.get_worker_info()
        worker = (info.id, info.num_workers, info.seed, info.dataset is self) if info else (-1, 0, 0, True)
        return draws() | {"index": index, "calls": self.calls, "tag": self.tag, "worker": worker, "name": f"n{index}"}


class NoisyInBulk(Noisy):
    def __getitems__(self, indices):
        return [self[index] | {"together": len(indices)} for index in indices]


class NoisyStream(data.IterableDataset):
    def __init__(self, count=SIZE):
        self.count, self.tag = count, 0

    def __iter__(self):
        info = data.get_worker_info()
        for index in range(info.id, self.count, info.num_workers) if info else range(self.count):
            yield draws() | {"index": index, "tag": self.tag}


class LazySampler:
    """It draws from the global generator as it goes, so the moment of each step shows in the loop's own draws."""

    def __init__(self, log):
        self.log = log

    def __iter__(self):
        self.log.append(("iter", torch.rand(1).item()))
        return self.steps()

    def steps(self):
        for _ in range(SIZE):
            self.log.append(("step", threading.current_thread() is threading.main_thread()))
            yield int(torch.randint(SIZE, ()))


def reseed(worker):
    np.random.seed(np.random.randint(1000) + worker)


def collate_with_noise(samples):
    return data.default_collate(samples), torch.rand(1)


def make_arguments(case, log):
    pick = random.Random(case)
    workers = pick.choice([0, 1, 2, 2, 3])
    generator = torch.Generator().manual_seed(case) if pick.random() < 0.4 else None
    tensors = data.TensorDataset(torch.arange(SIZE * 6.0).reshape(SIZE, 3, 2).transpose(1, 2), torch.arange(SIZE))
    dataset = pick.choice(
        [
            *(Noisy(), Noisy(bad=7), NoisyInBulk(), tensors, data.Subset(tensors, list(range(SIZE))[::-1])),
            *(NoisyStream(), data.ChainDataset([NoisyStream(10), NoisyStream(7)])),
        ]
    )
    arguments = {"dataset": dataset, "num_workers": workers, "generator": generator}
    arguments["batch_size"] = pick.choice([None, 1, 4, 5, SIZE])
    arguments["drop_last"] = arguments["batch_size"] is not None and pick.random() < 0.4
    if workers:
        arguments["prefetch_factor"] = pick.choice([None, 1, 3])
        arguments["persistent_workers"] = pick.random() < 0.5
        arguments["worker_init_fn"] = pick.choice([None, None, reseed])
    if arguments["batch_size"] and pick.random() < 0.2:
        arguments["collate_fn"] = collate_with_noise
    if isinstance(dataset, data.IterableDataset):
        return arguments
    return arguments | pick.choice(
        [
            *({}, {"shuffle": True}, {"shuffle": True}, {"sampler": LazySampler(log)}),
            {"sampler": data.RandomSampler(dataset, replacement=True, num_samples=40, generator=generator)},
            {"sampler": data.WeightedRandomSampler([1.0] * SIZE, 17)},
            {"sampler": data.DistributedSampler(dataset, num_replicas=2, rank=1)},
            {"batch_sampler": [[3, 1], [4], [1, 5, 9]], "batch_size": 1, "drop_last": False},
            {"batch_sampler": data.BatchSampler(LazySampler(log), 3, True), "batch_size": 1, "drop_last": False},
        ]
    )


def train(kind, arguments, log, stop_after=2):
    torch.manual_seed(1)
    np.random.seed(2)
    random.seed(3)
    loader = kind(**arguments)
    for epoch in range(3):
        loader.dataset.tag = epoch
        getattr(loader.sampler, "set_epoch", lambda epoch: None)(epoch)
        batches = iter(loader)
        log.append(plain(draws()))
        for _ in range(stop_after if epoch == 1 else 1000):
            try:
                log.append(plain(next(batches)))
            except KeyError as error:
                log.append("bad sample" in str(error))
            except StopIteration:
                break
            log.append(plain(draws()))
    generator = arguments.get("generator") or torch.Generator()
    return [*log, plain([torch.get_rng_state(), generator.get_state(), np.random.get_state(), random.getstate()])]


@pytest.mark.parametrize("case", range(100))
def test_batches_and_generators_match_torch(case):
    runs = []
    for kind in LOADERS:
        log = []
        runs.append(train(kind, make_arguments(case, log), log))
    assert runs[1] == runs[0]


@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (2, True)])
def test_a_data_pipe_is_sharded_and_shuffled_as_by_torch(workers, persistent):
    def run(kind):
        pipe = data.datapipes.iter.IterableWrapper(range(SIZE)).shuffle().sharding_filter()
        arguments = {"dataset": pipe, "batch_size": 4, "num_workers": workers, "persistent_workers": persistent}
        return train(kind, arguments, [])

    assert run(LOADERS[1]) == run(LOADERS[0])


@pytest.mark.parametrize("factor", [1, 2])
def test_pinning_is_off_the_training_thread_and_keeps_the_schedule(monkeypatch, factor):
    pinned_on, entered = set(), []

    def pin(tensor):
        pinned_on.add(threading.current_thread())
        return tensor + 0.5

    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_device_index", lambda: 0)
    monkeypatch.setattr(torch.accelerator, "set_device_index", entered.append)
    monkeypatch.setattr(torch.Tensor, "pin_memory", pin)
    runs = []
    for kind in LOADERS:
        log = []
        arguments = {"dataset": Noisy(bad=7), "sampler": LazySampler(log), "batch_size": 2, "prefetch_factor": factor}
        runs.append(train(kind, arguments | {"num_workers": 2, "pin_memory": True, "persistent_workers": True}, log))
    assert runs[1] == runs[0]
    assert pinned_on and threading.main_thread() not in pinned_on

    first, second = (ringfeed.torch.DataLoader(range(9), num_workers=2, pin_memory=True, seed=1) for _ in range(2))
    entered.clear()
    batches = iter(first)
    head = [next(batches).item() for _ in range(4)]
    assert entered == [0]
    second.load_state_dict(first.state_dict())
    assert head + [batch.item() for batch in second] == [index + 0.5 for index in range(9)]


def test_pin_memory_with_no_accelerator_warns(monkeypatch):
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: False)
    with pytest.warns(UserWarning, match="no accelerator"):
        assert len(list(ringfeed.torch.DataLoader(range(4), pin_memory=True, num_workers=1))) == 4


REFUSED = [
    {"num_workers": -1},
    {"timeout": -1},
    {"timeout": 1},
    {"prefetch_factor": 2},
    {"prefetch_factor": 0, "num_workers": 1},
    {"persistent_workers": True},
    {"shuffle": True, "sampler": [0]},
    {"batch_sampler": [[0]], "batch_size": 2},
    {"batch_size": None, "drop_last": True},
    {"batch_size": 0},
    {"multiprocessing_context": "spawn"},
    {"multiprocessing_context": "thread", "num_workers": 1},
    {"multiprocessing_context": 3, "num_workers": 1},
    {"dataset": NoisyStream(), "shuffle": True},
    {"dataset": NoisyStream(), "sampler": [0]},
    {"dataset": [], "shuffle": True},
]


@pytest.mark.filterwarnings("ignore:.*_MultiProcessingDataLoaderIter.__del__")
@pytest.mark.parametrize("arguments", REFUSED)
def test_what_torch_refuses_is_refused(arguments):
    raised = []
    for kind in LOADERS:
        with pytest.raises((ValueError, TypeError, AssertionError)) as caught:
            iter(kind(**{"dataset": Noisy()} | arguments))
        raised.append(caught.type)
    assert raised[0] is raised[1]


@pytest.mark.parametrize("arguments", [{"batch_size": 5}, {"batch_size": 5, "drop_last": True}, {"batch_size": None}])
def test_length_is_torchs(arguments):
    theirs, ours = (kind(Noisy(), **arguments) for kind in LOADERS)
    assert len(ours) == len(iter(ours)) == len(theirs)
    with pytest.raises(TypeError):
        len(ringfeed.torch.DataLoader(NoisyStream()))


class Echo(data.Dataset):
    def __getitem__(self, index):
        return repr(index)


@pytest.mark.parametrize("workers", [0, 2])
def test_any_index_reaches_the_dataset_as_it_is(workers):
    odd = ["key", -1, (2, 3), np.int64(4), torch.tensor(5), True, None, 2**64 - 1, [6, 7], 8]
    for arguments in (
        {"sampler": odd, "batch_size": None},
        {"sampler": odd, "batch_size": 3},
        {"batch_sampler": [(1,), []]},
    ):
        theirs, ours = (list(kind(Echo(), num_workers=workers, collate_fn=repr, **arguments)) for kind in LOADERS)
        assert ours == theirs


def test_out_of_order_delivery_passes_a_stuck_batch():
    released = torch.multiprocessing.Event()

    class Stuck(data.Dataset):
        def __getitem__(self, index):
            return index if index or released.wait() else None

    seen = []
    for index in ringfeed.torch.DataLoader(Stuck(), None, sampler=range(20), num_workers=2, in_order=False):
        seen.append(index)
        if len(seen) == 19:
            released.set()
    assert seen == [*range(1, 20), 0]


def test_a_tensor_dataset_is_gathered_without_python(monkeypatch):
    dataset = data.TensorDataset(torch.rand(50, 3).bfloat16(), torch.arange(50) > 9)
    part = data.random_split(dataset, [40, 10])[0]
    expected = plain(list(data.DataLoader(part, 16)))
    monkeypatch.delattr(data.TensorDataset, "__getitem__")
    assert plain(list(ringfeed.torch.DataLoader(part, 16, num_workers=2))) == expected


def test_spawned_workers_match_forked_ones(tmp_path):
    script = """
        import random, torch, numpy as np, ringfeed.torch
        class Noisy(torch.utils.data.Dataset):
            def __init__(self): self.table = torch.arange(6)
            def __len__(self): return 6
            def __getitem__(self, i):
                return self.table[i], torch.rand(()), np.random.rand(), random.random()
        if __name__ == "__main__":
            for kind, method in (torch.utils.data.DataLoader, "fork"), (ringfeed.torch.DataLoader, "spawn"):
                torch.manual_seed(0)
                print(list(kind(Noisy(), 2, True, num_workers=1, multiprocessing_context=method)))
    """
    theirs, ours = run_script(tmp_path, script).splitlines()
    assert ours == theirs


def test_a_tensor_dataset_may_move_in_memory_in_mid_epoch():
    def run(kind):
        torch.manual_seed(0)
        rows = torch.arange(300_000).reshape(6, -1)
        seen = [
            (batch[:, -1].tolist(), rows.share_memory_() is rows)
            for (batch,) in kind(data.TensorDataset(rows), 2, True)
        ]
        return seen, torch.rand(1).item()

    assert run(LOADERS[1]) == run(LOADERS[0])

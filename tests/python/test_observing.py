"""origins(), progress(), skip() and the time in each stage."""

import collections
import gzip
import io
import itertools
import json
import os
import signal
import tarfile
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ringfeed
from ringfeed import DataLoader

MODES = "iterable", "map"
RECORDS, APART = 1000, 10000  # in a file; a sample's number is that of its file times the latter, plus its record's


def numbers_of(file):
    return range(file * APART, file * APART + RECORDS)


def lines(file):
    """With blank lines, which are no records."""
    return "".join(json.dumps({"n": n, "pad": "x" * (n % 2900)}) + "\n" * (1 + (n % 97 == 0)) for n in numbers_of(file))


def write_tar(path, file):
    with tarfile.open(path, "w", format=tarfile.USTAR_FORMAT) as archive:
        for n in numbers_of(file)[:300]:
            member = tarfile.TarInfo(f"{n}.cls")
            member.size = len(str(n))
            archive.addfile(member, io.BytesIO(str(n).encode()))


def write_documents(path, file):
    np.concatenate([[n] * (1 + n % 5) + [65535] for n in numbers_of(file)]).astype(np.uint16).tofile(path)


WRITERS = {
    "jsonl": lambda path, file: path.write_text(lines(file)),
    "jsonl.gz": lambda path, file: path.write_bytes(gzip.compress(lines(file).encode(), 1)),
    "csv": lambda path, file: path.write_text("n,s\n" + "".join(f'{n},"a\n{"b" * 1200}"\n' for n in numbers_of(file))),
    "parquet": lambda path, file: pq.write_table(pa.table({"n": numbers_of(file)}), path, row_group_size=300),
    "npy": lambda path, file: np.save(path, np.array(numbers_of(file)).repeat(200).reshape(-1, 200)),
    "tar": write_tar,
    "bin": write_documents,
}
DOCUMENTS = {"format": "tokens", "dtype": "uint16", "eos": 65535}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for (ending, write), file in itertools.product(WRITERS.items(), range(2)):
        write(folder / f"{file}.{ending}", file)
    return lambda ending: [str(folder / f"{file}.{ending}") for file in range(2)]


def first_numbers(batch):
    column = next(iter(batch.values())) if isinstance(batch, dict) else batch
    return [int(np.ravel(row)[0]) for row in column]


def origin_of(n, paths, source="data"):
    return source, paths[n // APART], n % APART


@pytest.mark.filterwarnings("ignore:the data is larger")
@pytest.mark.parametrize(
    ("ending", "mode"), [case for case in itertools.product(WRITERS, MODES) if case != ("jsonl.gz", "map")]
)
def test_origins_name_the_very_record_in_every_format(files, ending, mode):
    paths = files(ending)
    options = {"bin": DOCUMENTS, "tar": {"fields": ["cls"]}}.get(ending, {})
    memory = {"shuffle_memory": 1 << 20, "shards": 2} if mode == "iterable" else {}
    loader = DataLoader(ringfeed.open(paths, mode=mode, **options), 250, shuffle=True, seed=1, num_workers=2, **memory)
    assert loader.origins() == []
    for batch in loader:
        assert loader.origins() == [[origin_of(n, paths)] for n in first_numbers(batch)]
    assert loader.origins() == [[origin_of(n, paths)] for n in first_numbers(batch)]


def numbered(files, mode="iterable"):
    return ringfeed.open(files("jsonl"), fields=["n"], mode=mode)


def same(sample):
    return sample


PIPELINES = {
    "filter": lambda source: source.filter(lambda sample: sample["n"] % 3 == 0),
    "flat_map": lambda source: source.transform(same).flat_map(lambda sample: [sample] * (sample["n"] % 3)),
    "batched": lambda source: source.transform(same, batched=True).filter(lambda sample: True).transform(same),
    "split": lambda source: ringfeed.split(source, [0.5, 0.5], seed=1)[1],
    "concat": lambda source: ringfeed.concat([source.transform(same), ringfeed.subset(source, slice(5, 300, 2))]),
}


@pytest.mark.parametrize(("mode", "shuffle"), [("iterable", False), ("iterable", True), ("map", True)])
@pytest.mark.parametrize("pipeline", PIPELINES)
def test_origins_pass_through_stages_and_combinations(files, pipeline, mode, shuffle):
    loader = DataLoader(
        PIPELINES[pipeline](numbered(files, mode)), 500, shuffle=shuffle, seed=1, num_workers=shuffle * 2
    )
    for batch in loader:
        assert loader.origins() == [[origin_of(n, files("jsonl"))] for n in first_numbers(batch)]


def test_origins_hold_through_a_killed_worker_and_a_resume_in_the_middle_of_a_slice(files):
    def make():
        return DataLoader(numbered(files), 100, shuffle=True, seed=1, num_workers=2, shuffle_memory=1 << 14, shards=2)

    first, second, seen = make(), make(), []
    for loader, steps in (first, 9), (second, None):
        for step, batch in enumerate(itertools.islice(loader, steps)):
            assert loader.origins() == [[origin_of(n, files("jsonl"))] for n in first_numbers(batch)]
            seen += first_numbers(batch)
            if step == 3:
                os.kill(loader.stats().worker_stats[0].pid, signal.SIGKILL)
        second.load_state_dict(first.state_dict())
    assert sorted(seen) == [*numbers_of(0), *numbers_of(1)]
    assert '\\"slices' in first.state_dict()["loader"]


def documents(paths, **options):
    return ringfeed.open(paths, **DOCUMENTS, **options)


def pieces_of(batch):
    """For each row, the tokens of each of its segments."""
    rows = zip(batch["tokens"], batch["segments"], strict=True)
    return [[tokens[segments == i].tolist() for i in range(1, segments.max() + 1)] for tokens, segments in rows]


PACKINGS = {
    "open": lambda paths: documents(paths, pack=16),
    "stage": lambda paths: documents(paths, mode="iterable").pack_sequences(16),
    "map": lambda paths: documents(paths, mode="map").pack_sequences(16, cut="long"),
}


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_packed_row_has_an_origin_for_each_segment_and_a_document_counts_once(files, packing):
    loader = DataLoader(PACKINGS[packing](files("bin")), 64, shuffle=True, seed=1, num_workers=2)
    tokens = collections.Counter()
    for batch in loader:
        for pieces, origins in zip(pieces_of(batch), loader.origins(), strict=True):
            for piece, (_, file, record) in zip(pieces, origins, strict=True):
                n = files("bin").index(file) * APART + record
                assert set(piece) <= {n, 65535}
                tokens[n] += len(piece)
    assert tokens == {n: 2 + n % 5 for file in range(2) for n in numbers_of(file)}
    assert loader.progress() == {"data": (2 * RECORDS, tokens.total(), 1)}


def test_a_packed_mix_counts_by_name_through_passes_and_a_change_of_its_sources(files):
    paths = files("bin")
    second = documents(paths[1], mode="map")
    sources = {"large": documents(paths[0]), "small": second.subset(range(400)), "new": second.subset(range(400, 999))}
    samples, tokens, times = collections.Counter(), collections.Counter(), collections.Counter()

    def take(names, state=None):
        mixed = ringfeed.mix({name: sources[name] for name in names}, by="tokens", until="forever")
        loader = DataLoader(mixed.pack_sequences(16, cut="long", pool_tokens=64), 8, seed=0, num_workers=1)
        if state:
            loader.load_state_dict(state)
        for batch in itertools.islice(loader, 40):
            pieces, origins = itertools.chain(*pieces_of(batch)), itertools.chain(*loader.origins())
            for piece, origin in zip(pieces, origins, strict=True):
                name = "large" if piece[0] < APART else "small" if piece[0] < APART + 400 else "new"
                assert origin == origin_of(piece[0], paths, name)
                samples[name] += 1
                tokens[name] += len(piece)
                times[origin] += 1
        passes = {name: max(times[origin] for origin in times if origin.source == name) for name in samples}
        assert loader.progress() == {name: (samples[name], tokens[name], passes[name]) for name in samples}
        return loader.state_dict()

    state = take(["large", "small"])
    assert (len(times) - samples["large"], max(times.values())) == (400, 2)
    take(["new", "small", "large"], state)


def test_nested_mixes_give_a_path_of_names_and_count_the_tokens_that_they_mix_by():
    source = ringfeed.from_arrays({"ids": np.zeros((4, 3), np.int32)})
    text = ringfeed.mix({"web": source, "books": source})
    loader = DataLoader(ringfeed.mix({"text": text, "code": source}, by="tokens", field="ids"), 12)
    next(iter(loader))
    names = "text/web", "text/books", "code"
    assert sorted(row[0] for row in loader.origins()) == sorted(itertools.product(names, [None], range(4)))
    assert loader.progress() == dict.fromkeys(names, (4, 12, 1))


def test_a_source_that_leaves_the_mix_keeps_its_progress():
    first = DataLoader(ringfeed.mix({"a": twenty(), "b": twenty()}, until="forever"), 10, seed=0)
    second = DataLoader(ringfeed.mix({"b": twenty()}, until="forever"), 10, seed=0)
    next(iter(first))
    names = collections.Counter(row[0].source for row in first.origins())
    second.load_state_dict(first.state_dict())
    next(iter(second))
    assert second.progress() == {"a": (names["a"], 0, 1), "b": (names["b"] + 10, 0, 1)}


def test_bucketed_rows_have_origins_and_their_padding_is_no_progress(files):
    loader = DataLoader(documents(files("bin")).bucket(900), 500, shuffle=True, seed=1)
    for batch in loader:
        assert loader.origins() == [[origin_of(n, files("bin"))] for n in first_numbers(batch)]
    assert loader.progress() == {"data": (2 * RECORDS, sum(2 + n % 5 for n in numbers_of(0)) * 2, 1)}


def test_a_zip_has_an_origin_for_each_source_and_sources_with_no_file_are_told_apart():
    arrays = [ringfeed.from_arrays({name: np.arange(9)}) for name in "ab"]
    loader = DataLoader(ringfeed.zip(*arrays), 4, shuffle=True, seed=0)
    batch = next(iter(loader))
    assert loader.origins() == [[("data", "<input 0>", n), ("data", "<input 1>", n)] for n in batch["a"]]
    assert loader.progress() == {"data": (4, 0, 1)}


def test_a_python_dataset_has_its_indices_and_a_python_iterable_says_why_not():
    loader = DataLoader(list(range(9)), 4, shuffle=True, seed=0, num_workers=1, rank=1, world_size=2)
    origins = [(batch.tolist(), loader.origins()) for batch in loader]
    assert origins[0][1] == [[("data", None, n)] for n in origins[0][0]]
    assert origins[1][1] == [[]]  # it pads
    assert loader.progress() == {"data": (4, 0, 1)}
    for dataset, sampler in (iter(range(9)), None), ({"a": 1, "b": 2}, "ab"):
        loader = DataLoader(dataset, 2, sampler=sampler)
        next(iter(loader))
        assert loader.progress() == {"data": (2, 0, 1)}
        with pytest.raises(ringfeed.UnsupportedError, match="put th"):
            loader.origins()


def test_a_collated_stream_has_origins_and_its_padding_batches_have_none(files):
    options = {"steps_per_epoch": 8, "collate_fn": lambda samples: [sample["n"] for sample in samples]}
    loader = DataLoader(numbered(files), 400, seed=0, num_workers=1, **options)
    for step, batch in enumerate(loader):
        assert loader.origins() == [[origin_of(n, files("jsonl"))] if step < 5 else [] for n in batch]
    assert loader.progress() == {"data": (2 * RECORDS, 0, 1)}


def test_progress_lasts_through_epochs_and_a_resume_on_other_ranks(files):
    def loaders(world_size):
        source = ringfeed.open(files("bin"), mode="map", **DOCUMENTS)
        return [DataLoader(source, 300, shuffle=True, seed=0, rank=r, world_size=world_size) for r in range(world_size)]

    def take(loader, steps=None):
        for batch in itertools.islice(loader, steps):
            lengths.extend(2 + n % 5 for n in first_numbers(batch)[: loader.real_size])

    lengths, before, after = [], loaders(2), loaders(3)
    for loader in before:
        take(loader)
        take(loader, 2)
    state = ringfeed.merge_states([loader.state_dict() for loader in before])
    for loader in after:
        loader.load_state_dict(state)
    for steps in 0, None:
        for loader in after if steps is None else ():
            take(loader)
        samples, tokens, passes = zip(*(loader.progress()["data"] for loader in after), strict=True)
        assert (sum(samples), sum(tokens), passes) == (len(lengths), sum(lengths), (2, 2, 2))
    assert len(lengths) == 4 * RECORDS


class Counting:
    """A dataset whose samples depend on all that it has given."""

    given = 0

    def __len__(self):
        return 20

    def __getitem__(self, index):
        self.given += 1
        return 100 * self.given + index

    def state_dict(self):
        return {"given": self.given}

    def load_state_dict(self, state):
        self.given = state["given"]


class Stream:
    def __iter__(self):
        return iter(range(20))


def twenty(**options):
    return ringfeed.from_arrays({"n": np.arange(20)}, **options)


LOADERS = {
    "map": lambda: DataLoader(twenty(), 4, shuffle=True, seed=1, num_workers=2),
    "python": lambda: DataLoader(range(20), 4, shuffle=True, seed=1, num_workers=1, persistent_workers=True),
    "sampler": lambda: DataLoader(range(20), 4, sampler=list(range(19, -1, -1)), seed=1),
    "stateful": lambda: DataLoader(Counting(), 4, seed=1),
    "iterable": lambda: DataLoader(Stream(), 4, seed=1),
    "filtered": lambda: DataLoader(ringfeed.concat([twenty()] * 2).filter([("n", "<", 10)]), 4, shuffle=True, seed=1),
    "endless": lambda: DataLoader(ringfeed.mix([twenty()], until="forever"), 4, True, seed=1, steps_per_epoch=5),
}


def run(loader, skips=()):
    """Four epochs of five steps. `skips` has the steps to skip after so many batches."""
    batches, skips = [], dict(skips)
    loader.skip(skips.get(0, 0))
    for epoch in range(loader.epoch, 4):
        loader.set_epoch(epoch)
        for batch in loader:
            batches.append(first_numbers(batch))
            loader.skip(skips.get(len(batches), 0))
    return batches


@pytest.mark.parametrize("kind", LOADERS)
def test_skipping_gives_the_batches_and_the_state_of_taking(kind):
    make = LOADERS[kind]
    every, loader = run(make()), make()
    assert run(loader, {0: 6, 1: 2, 3: 5}) == every[6:7] + every[9:11] + every[16:]
    assert sum(counts.samples for counts in loader.progress().values()) == 7 * 4
    for taken, skipped in (0, 7), (1, 2), (2, 9):
        first, second = make(), make()
        batches = iter(first)
        collections.deque(itertools.islice(batches, taken))
        first.skip(skipped)
        second.load_state_dict(first.state_dict())
        assert run(second) == every[taken + skipped :]


def test_skipping_loads_nothing_and_leaves_the_latest_batch_its_origins():
    class Noting(list):
        def __getitem__(self, index):
            loaded.append(index)
            return index

    loaded, loader = [], DataLoader(Noting(range(1000)), 2)
    loader.skip(100)
    batches = iter(loader)
    assert next(batches).tolist() == [200, 201]
    loader.skip(100)
    assert loader.origins() == [[("data", None, 200)], [("data", None, 201)]]
    assert next(batches).tolist() == [402, 403]
    assert loaded == [200, 201, 402, 403]
    with pytest.raises(ringfeed.ArgumentError, match="whole number of steps"):
        loader.skip(-1)


def test_steps_that_are_yet_to_be_skipped_cover_the_same_samples_under_another_batch_size():
    first = DataLoader(range(99), 4, seed=0)
    first.skip(3)
    second = DataLoader(range(99), 6, seed=0)
    second.load_state_dict(first.state_dict())
    assert next(iter(second))[0] == 12
    with pytest.raises(ringfeed.StateError, match="yet to skip 3 steps of 4 samples"):
        DataLoader(range(99), 5, seed=0).load_state_dict(first.state_dict())


def test_the_pin_memory_thread_is_not_seen_to_be_ahead(monkeypatch, files):
    import torch

    import ringfeed.torch

    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_device_index", lambda: 0)
    monkeypatch.setattr(torch.accelerator, "set_device_index", lambda index: None)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)
    options = {"batch_size": 100, "shuffle": True, "seed": 0, "num_workers": 1}
    every = [first_numbers(batch) for batch in DataLoader(numbered(files), **options)]
    loader = ringfeed.torch.DataLoader(numbered(files), pin_memory=True, **options)
    for step, batch in enumerate(loader):
        loader.skip(step % 2 * 3)
        assert first_numbers(batch) == every[step + step // 2 * 3]
        assert loader.origins() == [[origin_of(n, files("jsonl"))] for n in first_numbers(batch)]
        assert loader.progress() == {"data": (100 * (step + 1), 0, 1)}
    assert step == 7


def test_stats_show_the_plan_and_the_diagnosis_names_the_slowest_stage():
    def slow(sample):
        time.sleep(0.002)
        return sample

    source = ringfeed.mix([twenty().transform(slow).filter([("n", ">", 3)]), twenty()]).transform(same)
    loader = DataLoader(source, 4)
    list(loader)
    stats = loader.stats()
    plan = [(stage.source, stage.depth, stage.in_shard) for stage in stats.stages]
    assert plan == [(None, 0, False), (None, 0, True), *[("0", 1, True)] * 3, ("1", 1, True)]
    assert stats.shards == 1
    assert stats.stages[3].seconds >= 20 * 0.002
    assert f"The slowest stage is {stats.stages[3].name} of 0" in stats.diagnosis


def test_inspect_shows_the_plan_and_the_time_in_each_stage(tool, files):
    shown = tool("inspect", *files("jsonl"), "--stage", 'filter {"conditions": [["n", ">", 5]]}').stdout.decode()
    plan = shown[shown.index("plan ") : shown.index("sample 0\n")].splitlines()
    assert [line.split()[0] for line in plan[1:]] == ["filter", "read"]
    assert all("in the shard" in line and " ms " in line for line in plan[1:])

"""What a native stream gives by default: the files' order or a real shuffle, in full batches, on any ranks."""

import io
import itertools
import warnings

import numpy as np
import pytest
from PIL import Image
from stream_files import ids_of, joined, stream, write, write_tar
from support import run_script, take

import ringfeed
from ringfeed import DataLoader

pytestmark = pytest.mark.filterwarnings("error::ringfeed.LoaderWarning")


def kinds_in_a_batch(batches, per_kind):
    return np.mean([len({number // per_kind for number in batch}) for batch in batches])


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.tar", "packed", "a.parquet"])
def test_no_shuffle_gives_the_order_of_the_file(tmp_path, name, workers):
    options = {"a.parquet": {"row_group_size": 7}, "packed": {"frame_bytes": 128}}.get(name, {})
    source = stream(write(tmp_path / name, range(150), **options))
    expected = [list(range(start, min(start + 16, 150))) for start in range(0, 150, 16)]
    assert ids_of(DataLoader(source, 16, num_workers=workers)) == expected


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.jsonl.gz", "a.parquet", "a.feather", "a.tar", "packed"])
def test_a_shuffle_mixes_sorted_data(tmp_path, name):
    rows = 8000 if name == "a.tar" else 100_000
    batches = ids_of(DataLoader(stream(write(tmp_path / name, range(rows))), 64, True, seed=1))
    assert sorted(joined(batches)) == list(range(rows))
    assert kinds_in_a_batch(batches, rows // 10) >= 9
    assert kinds_in_a_batch(batches[:100], rows // 10) >= 9


@pytest.mark.parametrize("groups", [15.3, 25, 47])
def test_a_shuffled_epoch_ends_well_mixed(tmp_path, groups):
    path = write(tmp_path / "a.parquet", range(100_000), row_group_size=int(100_000 / groups) + 1)
    batches = ids_of(DataLoader(stream(path), 64, True, seed=1))
    assert kinds_in_a_batch(batches[-11:-1], 10_000) >= 9


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.feather", "a.tar", "packed"])
def test_data_that_can_seek_is_mixed_with_a_twentieth_of_it_in_memory(tmp_path, name):
    if name == "a.tar":
        rows = 8000
        for part in range(40):
            write(tmp_path / f"{part:02}.tar", range(part * 200, part * 200 + 200))
    else:
        rows = 400_000
        write(tmp_path / name, range(rows))
    size = max(sum(path.stat().st_size for path in tmp_path.rglob("*") if path.is_file()), 8 * rows)
    source = stream(tmp_path / name.replace("a.tar", "*.tar"))
    batches = ids_of(DataLoader(source, 64, True, seed=1, shuffle_memory=size // 20))
    assert sorted(joined(batches)) == list(range(rows))
    assert kinds_in_a_batch(batches, rows // 10) >= 8.5
    assert kinds_in_a_batch(batches[:100], rows // 10) >= 8.5


@pytest.mark.parametrize("workers", [0, 2])
def test_one_gzip_file_far_above_the_budget_is_warned_of_once(tmp_path, workers):
    source = stream(write(tmp_path / "a.jsonl.gz", range(100_000)))
    loader = DataLoader(source, 1000, True, num_workers=workers, seed=1, shuffle_memory=40_000)
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always", ringfeed.LoaderWarning)
        for _ in range(2):
            assert sorted(joined(ids_of(loader))) == list(range(100_000))
    (warning,) = (item for item in given if item.category is ringfeed.LoaderWarning)
    assert "`ringfeed pack --shuffle`" in str(warning.message)


def test_a_batch_of_packed_tokens_draws_on_most_of_the_files(tmp_path):
    for number in range(16):
        tokens = np.full(100_000, number + 1, np.uint16)
        tokens[::300] = 0
        np.save(tmp_path / f"{number:02}.npy", tokens)
    loader = DataLoader(stream(tmp_path / "*.npy", eos=0, pack=1024), 32, True, seed=1)
    assert np.mean([len(set(batch["tokens"].max(axis=1))) for batch in take(loader, 30)]) >= 12


@pytest.mark.parametrize(
    "wrap",
    [lambda source: source, lambda source: ringfeed.split(source, [0.9, 0.1])[0], lambda s: ringfeed.concat([s, s])],
    ids=["bare", "split", "concat"],
)
def test_a_wrapped_tar_of_images_is_shuffled_before_it_is_decoded(tmp_path, wrap):
    image = io.BytesIO()
    Image.new("RGB", (8, 8)).save(image, "JPEG")
    samples = ([(f"{number}.id", b"%d" % number), (f"{number}.jpg", image.getvalue())] for number in range(1000))
    write_tar(tmp_path / "a.tar", joined(samples))

    # The budget holds all of the files, but only 27 decoded images.
    loader = DataLoader(wrap(stream(tmp_path / "a.tar", size=224)), 64, True, seed=1, shuffle_memory=4 << 20)
    batches = take(loader, 4)
    assert batches[0]["jpg"].size == 64 * 224 * 224 * 3
    assert kinds_in_a_batch(ids_of(batches), 100) >= 9


def test_a_rank_gets_other_samples_in_each_epoch(tmp_path):
    for part in range(8):
        write(tmp_path / f"{part}.tar", range(part * 50, part * 50 + 50))
    source = stream(tmp_path / "*.tar")
    ranks = [DataLoader(source, 10, True, seed=1, rank=rank, world_size=2, uneven_ranks=True) for rank in range(2)]
    epochs = [[joined(ids_of(loader)) for loader in ranks] for _ in range(4)]
    assert all(sorted(first + second) == list(range(400)) for first, second in epochs)
    assert all(set(one[0]) != set(other[0]) for one, other in itertools.pairwise(epochs))


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl.gz"])
def test_one_part_serves_two_ranks(tmp_path, name, shuffle):
    source, options = stream(write(tmp_path / name, range(200))), {}
    if name == "a.jsonl.gz":
        source = ringfeed.mix([source, stream(write(tmp_path / "b.jsonl", range(200, 300)))])
        options = {"uneven_ranks": True}
    shares = [
        joined(ids_of(DataLoader(source, 10, shuffle, seed=1, rank=rank, world_size=2, **options))) for rank in range(2)
    ]
    assert all(shares) and sorted(joined(shares)) == list(range(300 if options else 200))


@pytest.mark.parametrize(("ranks", "shuffle"), [(1, True), (2, False)])
def test_an_endless_mix_repeats_nothing_until_nearly_all_has_come(tmp_path, ranks, shuffle):
    edges = list(itertools.accumulate(range(200, 2600, 100), initial=0))
    for part, (start, stop) in enumerate(itertools.pairwise(edges)):
        write(tmp_path / f"{part:02}.jsonl.gz", range(start, stop))
    source = ringfeed.mix([stream(tmp_path / "*.gz")], until="forever")
    loaders = [DataLoader(source, 20, shuffle, seed=1, rank=rank, world_size=ranks) for rank in range(ranks)]
    steps = edges[-1] * 95 // 100 // (20 * ranks)
    seen = joined(joined(ids_of(take(loader, steps))) for loader in loaders)
    assert len(set(seen)) == len(seen) == steps * 20 * ranks


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_mix_with_drop_last_has_only_full_batches(tmp_path, shuffle):
    sources = [stream(write(tmp_path / f"{part}.jsonl", range(part * 770, part * 770 + 770))) for part in range(3)]
    batches = ids_of(DataLoader(ringfeed.mix(sources), 32, shuffle, num_workers=2, drop_last=True, seed=1))
    assert list(map(len, batches)) == [32] * (2310 // 32)
    assert len(set(joined(batches))) == 2310 // 32 * 32


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_mix_has_full_batches_though_bad_records_are_skipped(tmp_path, shuffle):
    for part in range(2):
        values = (number if number % 5 < 3 else "oops" for number in range(part * 500, part * 500 + 500))
        lines = "".join(f'{{"id": {value}}}\n' for value in values)
        (tmp_path / f"{part}.jsonl").write_text(lines)
    source = ringfeed.mix(stream(tmp_path / f"{part}.jsonl") for part in range(2))
    loader = DataLoader(source, 16, shuffle, seed=1, on_error="skip", max_skipped=400)
    batches = ids_of(loader)
    assert list(map(len, batches)) == [16] * 37 + [8]
    assert sorted(joined(batches)) == [number for number in range(1000) if number % 5 < 3]
    assert len(loader.skipped()) == 400


def bytes_read():
    with open("/proc/self/io") as counters:
        return int(counters.readline().removeprefix("rchar:"))


@pytest.mark.parametrize(("name", "shuffle"), [("a.jsonl", False), ("a.jsonl.gz", False), ("a.jsonl.gz", True)])
def test_a_mix_does_not_read_a_file_again_for_each_window(tmp_path, name, shuffle):
    path = write(tmp_path / name, range(600_000))
    loader = DataLoader(ringfeed.mix([stream(path)]), 1000, shuffle, seed=1, shards=1, shuffle_memory=1 << 18)
    before = bytes_read()
    with warnings.catch_warnings(action="ignore", category=ringfeed.LoaderWarning):
        assert len(joined(ids_of(loader))) == 600_000
    assert bytes_read() - before < 5 * path.stat().st_size


def test_a_mix_of_a_thousand_streams_needs_few_descriptors(tmp_path):
    for part in range(1000):
        write(tmp_path / f"{part}.jsonl", range(part * 10, part * 10 + 10))
    script = """
        import resource, sys
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        import ringfeed

        source = ringfeed.mix(ringfeed.open(f"{sys.argv[1]}/{part}.jsonl", mode="iterable") for part in range(1000))
        for shuffle, workers in (False, 0), (True, 2):
            loader = ringfeed.DataLoader(source, 64, shuffle, num_workers=workers, seed=1)
            print(sorted(number for batch in loader for number in batch["id"].tolist()) == list(range(10_000)))
    """
    assert run_script(tmp_path, script, tmp_path).split() == ["True", "True"]

"""The values that decode_audio gives, alone and with other stages. test_audio_damage.py has the files it refuses."""

import io
import json
import os
import pickle
import tarfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from audio_files import KINDS, assert_same, decode, encode, noise, reference, source_of
from pyarrow import parquet
from support import plain, run_script, take

import ringfeed
from ringfeed import DataLoader

CODINGS = ["PCM_U8", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW", "ALAW", "IMA_ADPCM", "MS_ADPCM"]
ALL_KINDS = [*KINDS.values(), *(("WAV", coding) for coding in CODINGS)]
ALL_KINDS += [("WAVEX", "PCM_24"), ("RF64", "PCM_16"), ("FLAC", "PCM_S8"), ("FLAC", "PCM_24")]


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize(("container", "coding"), ALL_KINDS)
def test_values_are_those_of_soundfile_and_soxr(container, coding, channels):
    file = encode(noise(9001, channels), 24000, container, coding)
    for rate in None, 16000:
        for mono in True, False:
            assert_same(decode(file, sample_rate=rate, mono=mono), reference(file, rate, mono=mono))


@pytest.mark.parametrize(("kind", "channels"), [("wav", 64), ("flac", 8), ("flac", 3), ("vorbis", 6)])
def test_many_channels_are_kept_apart_or_averaged(kind, channels):
    file = encode(noise(5000, channels), 8000, *KINDS[kind])
    assert_same(decode(file, mono=False), reference(file, mono=False))
    assert_same(decode(file), reference(file))


def test_big_endian_wav_is_read():
    assert_same(decode(encode(noise(100), 8000, endian="BIG")), reference(encode(noise(100), 8000)))


@pytest.mark.parametrize("rate", [8000, 11025, 12345, 16000, 22050, 32000, 44100, 96000, 200_000, 350_010])
def test_flac_has_its_own_rate_however_its_blocks_spell_it(rate):
    file = encode(noise(5000), rate, "FLAC")
    assert source_of(file).decode_audio()[0]["audio_sample_rate"] == rate
    assert_same(decode(file, sample_rate=16000), reference(file, 16000))


@pytest.mark.parametrize("frames", [1, 2, 3, 192, 255, 576, 4095, 4096, 4097, 4096 * 130 + 1])
def test_a_clip_of_any_length_is_resampled_to_the_length_that_soxr_gives(frames):
    for rate in 8000, 32000:
        file = encode(noise(frames), rate, "FLAC")
        assert_same(decode(file, sample_rate=16000), reference(file, 16000))


def test_a_file_of_no_frames_is_an_empty_clip():
    assert decode(encode(noise(0), 8000), sample_rate=16000, crop_seconds=1).shape == (0,)


def test_without_a_sample_rate_each_clip_comes_with_its_own():
    source = source_of(encode(noise(10), 8000), encode(noise(20), 44100), label=[5, 6]).decode_audio()
    assert [field.name for field in source.fields] == ["audio", "audio_sample_rate", "label"]
    assert [(source[i]["audio_sample_rate"], source[i]["label"]) for i in range(2)] == [(8000, 5), (44100, 6)]


def test_a_null_clip_is_a_bad_sample():
    files = [encode(noise(10), 8000), None, encode(noise(20), 8000)]
    source = source_of(*files, label=[5, 6, 7]).decode_audio()
    assert not any(field.nullable for field in source.fields[:2])
    with pytest.raises(ringfeed.SampleError, match='field "audio": the sample has no audio'):
        source[1]

    (batch,) = DataLoader(source.pad(), 3, on_error="skip")
    assert batch["label"].tolist() == [5, 7]
    assert_same(np.asarray(batch["audio"][0]), np.pad(reference(files[0]), (0, 10)))


def test_zipped_sources_cannot_each_crop_at_random():
    clips = source_of(*[encode(noise(8000), 8000)] * 2)
    cropped = clips.decode_audio(sample_rate=8000, crop_seconds=0.1)
    for other in cropped, cropped.subset([0, 1]).select("audio"):
        with pytest.raises(ringfeed.ArgumentError, match=r"`noisy` and `clean` each crop their audio .* list of both"):
            ringfeed.zip(noisy=cropped, clean=other)
    assert len(ringfeed.zip(crop=cropped, whole=clips.decode_audio())) == 2

    zipped = ringfeed.zip(noisy=clips, clean=clips)
    together = zipped.decode_audio(["noisy", "clean"], crop_seconds=0.1)[0]
    assert_same(together["noisy"], together["clean"])
    apart = zipped.decode_audio("noisy", crop_seconds=0.1).decode_audio("clean", crop_seconds=0.1)[0]
    assert not np.array_equal(apart["noisy"], apart["clean"])


# ---- Crops


def crops(source, epochs):
    loader = DataLoader(source, 1, seed=0)
    return [batch for _ in range(epochs) for batch in loader]


def place_of(crop, whole):
    windows = np.lib.stride_tricks.sliding_window_view(whole[: len(whole) - len(crop) + 16], 16)
    return int(np.abs(windows - crop[:16]).max(axis=1).argmin())


@pytest.mark.parametrize("rate", [None, 16000, 44100])
@pytest.mark.parametrize("kind", [*KINDS.values(), ("WAV", "IMA_ADPCM")])
def test_a_crop_is_a_run_of_the_whole_clip(kind, rate):
    file = encode(noise(20000, 2), 24000, *kind)
    whole, frames = reference(file, rate, mono=False), (rate or 24000) // 10
    places = set()
    for batch in crops(source_of(file).decode_audio(sample_rate=rate, mono=False, crop_seconds=0.1), 5):
        places.add(place := place_of(batch["audio"][0][0], whole[0]))
        assert_same(batch["audio"][0], whole[:, place : place + frames], 1e-5 if rate else 1e-6)
    assert len(places) == 5


@pytest.mark.parametrize(("stored", "rate"), [(44100, 16000), (8000, 48000), (44101, 16000), (192000, 1000)])
def test_a_crop_is_right_up_to_both_ends_of_the_clip(stored, rate):
    file = encode(noise(stored * 2), stored)
    whole = reference(file, rate)
    for spare in 2, rate * 3 // 2:
        frames = len(whole) - spare
        for batch in crops(source_of(file).decode_audio(sample_rate=rate, crop_seconds=frames / rate), 4):
            place = place_of(batch["audio"][0], whole)
            assert_same(batch["audio"][0], whole[place : place + frames], 1e-5)


def test_every_place_of_a_crop_is_as_likely():
    source = source_of(*[encode(np.arange(12, dtype=np.int16), 1000)] * 2000).decode_audio(crop_seconds=0.008).pad()
    starts = next(iter(DataLoader(source, 2000, seed=0)))["audio"][:, 0] * 32768
    counts = np.bincount(starts.astype(int))
    assert len(counts) == 5
    assert np.abs(counts - 400).max() < 90  # five standard deviations


def test_a_clip_shorter_than_the_crop_is_given_whole():
    file = encode(noise(500), 8000)
    assert_same(decode(file, crop_seconds=1, sample_rate=16000), reference(file, 16000))


@pytest.mark.parametrize("kind", ["wav", "flac"])
def test_a_crop_of_wav_or_flac_decodes_only_itself(kind):
    source = source_of(*[encode(noise(100_000), 8000, *KINDS[kind])] * 8).decode_audio(crop_seconds=0.1, max_bytes=3200)
    assert [len(clip) for clip in next(iter(DataLoader(source, 8)))["audio"]] == [800] * 8


def test_the_fields_of_a_list_are_cropped_at_one_place():
    values = noise(4000)
    pair = source_of(encode(values, 8000), clean=[encode(values[:1000], 8000, "FLAC")])
    batches = crops(pair.decode_audio(["audio", "clean"], crop_seconds=0.05), 10)
    for batch in batches:
        assert_same(batch["audio"][0], batch["clean"][0], 1e-4)
    assert len({batch["audio"][0].tobytes() for batch in batches}) > 5


def test_fields_at_two_rates_are_not_cropped_together():
    pair = source_of(encode(noise(900), 8000), clean=[encode(noise(900), 16000)])
    with pytest.raises(ringfeed.SampleError, match=r"16000 Hz .* 8000 Hz; give `sample_rate`"):
        pair.decode_audio(["audio", "clean"], crop_seconds=0.01)[0]


# ---- With other sources and stages

COUNT = 60


@pytest.fixture(scope="module")
def files():
    kinds = [KINDS["wav"], KINDS["flac"]]
    return [encode(noise(300 + 37 * i, seed=i), (8000, 44100, 16000)[i % 3], *kinds[i % 2]) for i in range(COUNT)]


@pytest.fixture(scope="module")
def clips(files):
    return source_of(*files, number=list(range(COUNT)), text=[f"clip {i}" for i in range(COUNT)])


@pytest.fixture(scope="module")
def shard(files, tmp_path_factory):
    path = tmp_path_factory.mktemp("audio") / "speech.tar"
    with tarfile.open(path, "w") as archive:
        for i, file in enumerate(files):
            for ending, data in ("flac", file), ("txt", f"clip {i}".encode()):
                member = tarfile.TarInfo(f"{i:02}.{ending}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return path


def test_buckets_hold_each_clip_once_with_its_transcript_and_label(clips, files):
    buckets = clips.filter([("number", "!=", 7)]).decode_audio(sample_rate=16000).bucket(12000)
    numbers = []
    for batch in DataLoader(buckets, 64, shuffle=True, num_workers=2):
        assert batch["audio"].size <= 12000
        assert batch["text"] == [f"clip {number}" for number in batch["number"]]
        for row, length, number in zip(batch["audio"], batch["audio_length"], batch["number"], strict=True):
            assert_same(row[:length], reference(files[number], 16000))
            assert not row[length:].any()
        numbers += batch["number"].tolist()
    assert sorted(numbers) == [number for number in range(COUNT) if number != 7]


def test_clips_with_their_channels_are_bucketed_by_their_frames():
    files = [encode(noise(frames, 2), 8000) for frames in (100, 1000, 110, 990)]
    buckets = source_of(*files).decode_audio(sample_rate=8000, mono=False).bucket(2000, axis=1)
    assert sorted(batch["audio"].shape for batch in DataLoader(buckets, 8)) == [(2, 2, 110), (2, 2, 1000)]


@pytest.mark.parametrize(("field", "budget"), [("seconds", 1), ("frames", 16000)])
def test_buckets_by_a_stored_length_are_read_and_decoded_afterwards(files, tmp_path, field, budget):
    expected = [reference(file, 16000) for file in files]
    for number, file in enumerate(files):
        (tmp_path / str(number)).write_bytes(file)
    rows = [{"audio": str(i), "frames": len(clip), "seconds": len(clip) / 16000} for i, clip in enumerate(expected)]
    (tmp_path / "clips.jsonl").write_text("".join(json.dumps({"n": n} | row) + "\n" for n, row in enumerate(rows)))

    def loader(workers):
        buckets = ringfeed.open(tmp_path / "clips.jsonl").bucket(budget, field=field)
        clips = buckets.read_files(["audio"], root=tmp_path).decode_audio(sample_rate=16000).pad()
        return DataLoader(clips, 64, True, num_workers=workers, seed=0)

    batches = list(loader(2))
    by_length, shapes = sorted(map(len, expected)), []
    while by_length:
        count = sum(rows * length <= 16000 for rows, length in enumerate(by_length, 1))
        shapes.append((count, by_length[count - 1]))
        del by_length[:count]
    assert sorted(batch["audio"].shape for batch in batches) == sorted(shapes)
    for batch in batches:
        for number, row, length in zip(batch["n"], batch["audio"], batch["audio_length"], strict=True):
            assert_same(row[:length], expected[number])

    first, second = loader(0), loader(1)
    take(first, 2)
    second.load_state_dict(first.state_dict())
    assert plain(list(second)) == plain(batches[2:])


def test_a_budget_that_was_meant_in_seconds_is_explained():
    clips = source_of(encode(noise(8000), 8000)).decode_audio()
    with pytest.raises(ringfeed.SampleError, match=r"8000 frames, .* is 200; .* seconds of a batch by the sample rate"):
        list(DataLoader(clips.bucket(200), 8))


def test_a_stored_length_that_is_none_or_over_the_budget_is_a_bad_sample():
    source = source_of(*[b""] * 6, seconds=[1.5, None, float("nan"), -1, 3.25, 0])
    loader = DataLoader(source.bucket(3, field="seconds"), 8, on_error="skip")
    assert [sorted(batch["seconds"]) for batch in loader] == [[0, 1.5]]
    causes = ["has no value", "is nan, which is no length", "is -1, which is no length", "3.25, and `max_tokens` is 3"]
    assert all(cause in str(report) for cause, report in zip(causes, loader.skipped(), strict=True))
    for options in {"cut": "long"}, {"padding": 1}, {"axis": 0}:
        with pytest.raises(ringfeed.ArgumentError, match='"seconds" is a single number'):
            source.bucket(3, field="seconds", **options)


def test_a_filter_takes_the_rate(clips):
    narrow = clips.decode_audio().filter([("audio_sample_rate", "==", 8000)])
    assert next(iter(DataLoader(narrow, COUNT)))["number"].tolist() == list(range(0, COUNT, 3))


def test_a_member_of_a_shard_is_decoded_in_python_and_in_the_tools(shard, files, cat):
    batch = next(iter(DataLoader(ringfeed.open(shard).decode_audio(sample_rate=8000), COUNT, num_workers=2)))
    printed = cat(shard, "--stage", "decode_audio " + json.dumps({"field": "flac", "sample_rate": 8000}))
    assert batch["txt"] == [sample["txt"] for sample in printed] == [f"clip {i}" for i in range(COUNT)]
    for clip, sample, file in zip(batch["flac"], printed, files, strict=True):
        assert_same(clip, reference(file, 8000))
        assert_same(np.float32(sample["flac"]), clip)


def test_crops_of_a_mix_are_the_same_for_any_workers_and_after_a_resume(clips, shard):
    def loader(workers):
        members = ringfeed.open(shard).select(audio="flac", text="txt"), clips.select("audio", "text")
        crops = [member.decode_audio(sample_rate=16000, crop_seconds=0.1) for member in members]
        return DataLoader(ringfeed.mix(crops, [1, 1]).bucket(8000), 16, True, num_workers=workers, seed=3)

    expected = plain(take(loader(0), 8))
    first, second = loader(2), loader(1)
    batches = iter(first)
    found = plain([next(batches) for _ in range(3)])
    second.load_state_dict(first.state_dict())
    assert found[1] + plain(take(second, 5))[1] == expected[1]


def test_a_pipeline_can_be_pickled(shard, files):
    source = pickle.loads(pickle.dumps(ringfeed.open(shard).decode_audio("flac", sample_rate=8000)))
    assert_same(next(iter(DataLoader(source, 2)))["flac"][1], reference(files[1], 8000))


def test_hugging_faces_pair_of_bytes_and_path_is_one_field(tmp_path, files):
    cells = [{"bytes": files[0], "path": "a.wav"}, None, {"bytes": None, "path": "b.wav"}]
    cells += [{"bytes": files[0][:99], "path": "c.wav"}]
    parquet.write_table(pa.table({"audio": cells, "id": [0, 1, 2, 3]}), tmp_path / "a.parquet")
    source = ringfeed.open(tmp_path / "a.parquet").decode_audio("audio", sample_rate=16000)
    assert [field.name for field in source.fields] == ["audio", "id"]

    loader = DataLoader(source, 4, on_error="skip")
    batches = list(loader)
    assert_same(batches[0]["audio"][0], reference(files[0], 16000))
    null, absent, cut = map(str, loader.skipped())
    assert "the sample has no audio" in null
    assert "b.wav: the sample has a path but no bytes" in absent
    assert "c.wav: the WAV header promises" in cut


def test_threads_decode_good_and_bad_files_at_once():
    good = [encode(noise(3000), 24000, *kind) for kind in KINDS.values()]
    unknown_coding = good[0][:20] + b"\x99\x99" + good[0][22:]
    source = source_of(*good, unknown_coding).decode_audio(sample_rate=16000)
    expected = [reference(file, 16000) for file in good]

    def work(_):
        for number, batch in enumerate(DataLoader(source.subset(list(range(5)) * 4), 1)):
            assert_same(batch["audio"][0], expected[number % 5])
        with pytest.raises(ringfeed.SampleError, match="the WAV header cannot be read"):
            list(DataLoader(source, 6))

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, range(8)))


def test_resampling_starts_no_threads_that_a_fork_would_lose(tmp_path, monkeypatch):
    (tmp_path / "a.wav").write_bytes(encode(noise(9000, 2), 44100))
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.add(tmp_path / "a.wav", "a.wav")
    script = """
        import os, sys, ringfeed
        source = ringfeed.open(sys.argv[1]).decode_audio(sample_rate=16000, mono=False)
        threads = len(os.listdir("/proc/self/task"))
        list(ringfeed.DataLoader(source))
        print(len(os.listdir("/proc/self/task")) - threads, len(list(ringfeed.DataLoader(source, num_workers=1))))
    """
    monkeypatch.setattr(os, "environ", os.environ | {"SOXR_NUM_THREADS": "0", "OMP_NUM_THREADS": "4"})
    assert run_script(tmp_path, script, tmp_path / "a.tar") == "0 1\n"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"field": "sound"}, 'there is no field "sound"; the fields are: audio, number, text'),
        ({"field": "text"}, "must be the bytes of a file; if it has paths, put read_files first"),
        ({"field": "number"}, '"number" is int64'),
        ({"field": []}, "a name, or a list of one or more"),
        ({"field": ["audio", "audio"]}, "twice"),
        ({"sample_rate": 16}, "`sample_rate`"),
        ({"sample_rate": 22050.5}, "`sample_rate`"),
        ({"crop_seconds": 0}, "`crop_seconds` must be a number above 0"),
        ({"crop_seconds": float("nan")}, "`crop_seconds` must be a number above 0"),
        ({"mono": 2}, "`mono`"),
    ],
)
def test_a_wrong_option_is_an_error_when_the_stage_is_added(clips, options, message):
    with pytest.raises(ringfeed.ArgumentError, match=f"^decode_audio: .*{message}"):
        clips.decode_audio(**options)


def test_a_field_that_is_in_doubt_or_in_the_way_is_an_error(clips):
    with pytest.raises(ringfeed.ArgumentError, match=r"several fields could be the audio \(a, b\)"):
        clips.select(a="audio", b="audio").decode_audio()
    with pytest.raises(ringfeed.ArgumentError, match="no field has bytes"):
        clips.select("text").decode_audio()
    with pytest.raises(ringfeed.ArgumentError, match='"audio_sample_rate", which is already a field'):
        clips.select("audio", audio_sample_rate="number").decode_audio()

"""Audio that is damaged, cut or too large is a bad sample, and what other programs write is not taken for that."""

import io
import struct

import av
import numpy as np
import pytest
from audio_files import KINDS, assert_same, decode, encode, noise, patched, reference, source_of

import ringfeed

FRAMES = 30000
RIFF_SIZE, WAV_CHANNELS, WAV_RATE, WAV_DATA_SIZE, WAV_DATA = 4, 22, 24, 40, 44
FLAC_PACKED = 18  # 20 bits of rate, 3 of channels, 5 of depth and 36 of length
ID3V1 = b"TAG" + bytes(124) + b"\xff"
ID3V2 = b"ID3\4\0\0\0\0\1\0" + b"TIT2\xff\xff\xff\xff\0\0".ljust(128, b"x")
APE = b"item" * 5 + struct.pack("<8s4I8x", b"APETAGEX", 2000, 52, 1, 0)
LYRICS = b"LYRICSBEGINLYR00002la000021LYRICS200"


@pytest.fixture(scope="module")
def files():
    return {name: encode(noise(FRAMES), 24000, *kind) for name, kind in KINDS.items()}


@pytest.fixture(autouse=True)
def nothing_is_printed(capfd):
    yield
    assert capfd.readouterr() == ("", "")


def assert_refused(file, message, **options):
    with pytest.raises(ringfeed.SampleError, match=message):
        decode(file, **options)


class Pipe(io.BytesIO):
    def seekable(self):
        return False


def from_ffmpeg(values, container, codec, kind=Pipe, **options):
    file = kind()
    with av.open(file, "w", container, options=options) as output:
        stream = output.add_stream(codec, 48000, layout="mono")
        frame = av.AudioFrame.from_ndarray(values.reshape(1, -1), "s16", "mono")
        frame.sample_rate, frame.pts = 48000, 0
        output.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()


def ogg_pages(file):
    return [b"OggS" + page for page in file.split(b"OggS")[1:]]


# ---- Ordinary files


@pytest.mark.parametrize(
    ("container", "codec", "options"),
    [("wav", "pcm_s16le", {}), ("wav", "pcm_s24le", {"rf64": "always"}), ("flac", "flac", {})],
)
def test_what_ffmpeg_writes_to_a_pipe_is_read_to_its_end(container, codec, options):
    values = (noise(FRAMES)[:, 0] * 32768).astype(np.int16)
    file = from_ffmpeg(values, container, codec, **options)
    assert_same(decode(file), values / 32768, 0)
    assert decode(file, crop_seconds=0.1).tobytes() in (values / 32768).astype(np.float32).tobytes()


@pytest.mark.parametrize(("container", "codec"), [("mp3", "libmp3lame"), ("ogg", "libopus")])
def test_ffmpegs_lossy_files_have_the_length_that_went_in(container, codec):
    file = from_ffmpeg((noise(FRAMES) * 32768).astype(np.int16), container, codec, io.BytesIO)
    assert_same(clip := decode(file), reference(file))
    assert len(clip) == FRAMES


def test_mp3_in_wav_is_read():
    values = (noise(FRAMES) * 32768).astype(np.int16)
    assert_same(decode(from_ffmpeg(values, "wav", "libmp3lame")), decode(from_ffmpeg(values, "mp3", "libmp3lame")))


@pytest.mark.parametrize("size", [0, 0x7FFFF000, 0x7FFFEFFC, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF])
def test_a_wav_with_a_placeholder_for_its_length_is_read_to_its_end(files, size):
    file = patched(patched(files["wav"], WAV_DATA_SIZE, "<I", size), RIFF_SIZE, "<I", min(size + 36, 0xFFFFFFFF))
    assert_same(decode(file), reference(files["wav"]))


def test_an_mp3_with_no_length_in_its_header_is_read_to_its_end():
    """Its first block is far above the mean size, so a length that is estimated from that is too short."""
    file = encode(np.concatenate([noise(5000), np.zeros((50000, 1)), noise(5000)]), 44100, *KINDS["mp3"])
    bare, whole = decode(file[file.index(b"\xff\xfb", 100) :]), reference(file)
    delay = 1105  # of LAME and the decoder, which only the header tells
    assert_same(bare[delay : delay + len(whole)], whole)


@pytest.mark.parametrize("kind", KINDS)
def test_tags_around_a_file_are_passed_over(files, kind):
    for tags in ID3V1, APE, APE + LYRICS + ID3V1:
        assert_same(decode(ID3V2 + files[kind] + tags), reference(files[kind]))


def test_chunks_around_a_wavs_data_are_passed_over():
    file, chunk = encode(noise(101), 8000, "WAV", "PCM_U8"), b"note\3\0\0\0abc\0"
    for data in file[36:], file[36:-1]:  # with and without its padding
        assert_same(decode(file[:36] + chunk + data + chunk), reference(file))


# ---- Bad samples


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_that_is_cut_anywhere_is_a_bad_sample(files, kind):
    file = files[kind]
    starts = [at for at in range(len(file)) if file.startswith((b"OggS", b"\xff\xf8\xc7", b"\xff\xf3"), at)]
    sizes = {*range(100), *range(100, len(file), 997), *starts, *(at + 2 for at in starts), len(file) - 1}
    source = source_of(*(file[:size] for size in sorted(sizes))).decode_audio()
    for number in range(len(sizes)):
        with pytest.raises(ringfeed.SampleError):
            source[number]


@pytest.mark.parametrize("kind", KINDS)
def test_a_crop_does_not_hide_a_cut(files, kind):
    assert_refused(files[kind][:-1], "cut short", crop_seconds=0.01)


@pytest.mark.parametrize("kind", ["flac", "vorbis", "opus"])
def test_a_changed_bit_in_a_format_with_checksums_is_a_bad_sample(files, kind):
    file = files[kind]
    for at in range(200, len(file), len(file) // 40):
        assert_refused(patched(file, at, "B", file[at] ^ 4), "FLAC|Ogg")


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_with_a_hole_or_joined_to_another_is_a_bad_sample(files, kind):
    file, middle = files[kind], len(files[kind]) // 2
    assert_refused(file[:middle] + file[middle + 100 :], "WAV|FLAC|Ogg|MP3")
    assert_refused(file + file, "WAV|FLAC|Ogg|MP3")


def test_an_ogg_file_without_one_of_its_pages_is_a_bad_sample():
    pages = ogg_pages(encode(noise(100_000), 24000, *KINDS["vorbis"]))
    assert_refused(b"".join(pages[:3] + pages[4:]), "does not follow the one before", crop_seconds=0.01)


def test_a_flac_file_without_one_of_its_blocks_is_a_bad_sample(files):
    file = files["flac"]
    second, third = (file.index(b"\xff\xf8\xc7\x08" + bytes([number])) for number in (1, 2))
    assert_refused(file[:second] + file[third:], "FLAC")


@pytest.mark.parametrize("kind", KINDS)
def test_any_damage_gives_finite_values_or_a_bad_sample(files, kind):
    random, damaged = np.random.default_rng(0), []
    for _ in range(60):
        file = np.frombuffer(files[kind], np.uint8).copy()
        file[random.integers(random.choice([60, len(file)]), size=3)] = random.integers(256, size=3)
        damaged.append(file.tobytes())
    source = source_of(*damaged).decode_audio(sample_rate=16000)
    (batch,) = ringfeed.DataLoader(source, 60, on_error="skip")
    assert len(batch["audio"]) < 60
    assert all(np.isfinite(clip).all() for clip in batch["audio"])


@pytest.mark.parametrize(
    ("offset", "layout", "value", "message"),
    [
        (WAV_DATA_SIZE, "<I", 70000, "promises 70000 bytes of audio but 60000 follow; was the file cut short"),
        (WAV_DATA_SIZE, "<I", 2000, "promises 2000 bytes of audio but 60000 follow"),
        (WAV_CHANNELS, "<H", 2, "contradicts itself: 2 channels"),
        (WAV_CHANNELS, "<H", 0, "contradicts itself: 0 channels"),
        (WAV_RATE, "<I", 8000, "contradicts itself: .* at 8000 Hz"),
    ],
)
def test_a_wav_header_that_lies_is_a_bad_sample(files, offset, layout, value, message):
    assert_refused(patched(files["wav"], offset, layout, value), message)


@pytest.mark.parametrize(
    ("rate", "channels", "frames", "message"),
    [
        (24000, 1, 2**36 - 1, "promises 68719476735 frames but 30000 follow; was the file cut short"),
        (24000, 1, 4096, "promises 4096 frames but 30000 follow"),
        (24000, 1, FRAMES - 1, "promises 29999 frames but 30000 follow"),
        (8000, 1, FRAMES, "says 8000 Hz but the audio is at 24000 Hz"),
        (24000, 2, FRAMES, "channel"),
    ],
)
def test_a_flac_header_that_lies_is_a_bad_sample(files, rate, channels, frames, message):
    packed = rate << 44 | (channels - 1) << 41 | 15 << 36 | frames
    assert_refused(patched(files["flac"], FLAC_PACKED, ">Q", packed), message)


@pytest.mark.parametrize("blocks", [10, 2**32 - 1])
def test_an_mp3_header_that_lies_is_a_bad_sample(files, blocks):
    file = files["mp3"]
    assert_refused(patched(file, file.index(b"Xing") + 8, ">I", blocks), f"promises {blocks} blocks")


@pytest.mark.parametrize("rate", [1, 62, 4_096_001, 500_000_000])
def test_an_extreme_change_of_rate_is_a_bad_sample(rate):
    assert_refused(encode(noise(1000), rate), "more than 256 times", sample_rate=16000)


def test_too_many_channels_are_a_bad_sample():
    assert_refused(encode(noise(10, 65), 8000), "65 channels, and the most is 64")


@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e300])
@pytest.mark.parametrize("rate", [None, 16000])
def test_a_value_that_is_not_finite_is_a_bad_sample(value, rate):
    values = noise(4000, 2)
    values[3000, 1] = value
    assert_refused(encode(values, 8000, "WAV", "DOUBLE"), "NaN or infinite", sample_rate=rate)


def test_max_bytes_bounds_what_is_decoded_and_what_is_delivered():
    file = encode(noise(1000, 2), 8000, "FLAC")
    assert len(decode(file, max_bytes=8000)) == 1000
    assert_refused(file, "takes 8000 bytes as floats, but `max_bytes` is 7999", max_bytes=7999)
    assert_refused(file, "takes 16000 bytes", max_bytes=8000, sample_rate=32000)


def test_a_small_file_of_many_hours_is_refused_by_default():
    assert_refused(encode(np.zeros(2_000_000, np.int16), 100, "FLAC"), "`max_bytes` is 1073741824", sample_rate=16000)


@pytest.mark.parametrize("file", [b"<html>Not found</html>", bytes(1000), encode(noise(10), 8000, "AIFF")])
def test_another_format_is_a_bad_sample_that_shows_the_way_out(file):
    assert_refused(file, "are not WAV, FLAC, Ogg or MP3; decode other formats in a transform")

"""The arithmetic, the escaping and the checks of bench/peers. The peers themselves are not run."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

sys.path.append(str(Path(__file__).resolve().parents[2] / "bench/peers"))

import chart
import checks
import report
import traces
from workloads import EOS, MEAN, PACKED_LENGTH, PEERS, PYTHON, SIDE, STD, WORKLOADS, Job

SVG = "{http://www.w3.org/2000/svg}"
TIMES = "\u00d7"


def entry(name, role, *rates, **more):
    trials = [
        {"samples": 2 * rate, "seconds": 2, "cpu_seconds": 3, "memory_mb": 10 * i, "first_batch_seconds": i / 100}
        for i, rate in enumerate(rates, 1)
    ]
    return {"name": name, "role": role, "settings": {"workers": 2}, "trials": trials, **more}


def results(*entries, title="Rows"):
    workload = {"title": title, "unit": "rows", "batch_size": 256, "targets": [], "absent": {}, "entries": entries}
    return {"version": report.VERSION, "machine": "2 cores", "packages": {}, "workloads": {"rows": workload}}


def test_a_row_holds_the_medians_and_the_ratio():
    text = report.markdown(results(entry(PYTHON, "ringfeed", 9e6, 1e6, 3e6), entry("torch", "peer", 1e3, 2e3, 1.5e3)))
    assert "| ringfeed, Python | workers 2 | 3.00 M | 1.00 M to 9.00 M | 1.00 | 0.500 | 20.0 | 20.0 |" in text
    assert "| torch | workers 2 | 1,500 | 1,000 to 2,000 | 2,000 | 1,000 | 20.0 | 20.0 |" in text
    assert text.startswith("Medians of 3 trials")


@pytest.mark.parametrize(
    ("value", "text"), [(0, "0"), (0.01234, "0.0123"), (9.996, "10.0"), (999_499, "999,000"), (999_500, "1.00 M")]
)
def test_figures_have_three_digits(value, text):
    assert report.rate_text(value) == text


@pytest.mark.parametrize(
    ("factor", "against", "reached", "verdict"),
    [
        (2, "slow", f"3.00 {TIMES}", "met"),
        (2.9, "slow", f"3.00 {TIMES}", "met, within the spread"),
        (3.1, "slow", f"3.00 {TIMES}", "missed, within the spread"),
        (0.7, "bare", f"0.300 {TIMES}", "missed"),
        (1, PEERS, f"0.750 {TIMES} fast", "missed"),
        (1, "broken", "", "not measured"),
    ],
)
def test_targets_are_judged_by_medians(factor, against, reached, verdict):
    entries = [
        entry(PYTHON, "ringfeed", 290, 300, 310),
        entry("slow", "peer", 90, 100, 110),
        entry("fast", "peer", 400),
    ]
    entries += [entry("bare", "limit", 1000), entry("broken", "peer", 9999, failure="failed")]
    rows = report.rows_of({"entries": entries})
    assert report.judge({"entry": PYTHON, "factor": factor, "against": against}, rows)[1:] == [reached, verdict]


def test_targets_name_entries():
    for workload in WORKLOADS.values():
        names = {each.name for each in workload.entries} | {PEERS}
        assert all({target.entry, target.against} <= names for target in workload.targets)


def test_text_stays_text():
    name = "a|b <i>&\x01*"
    found = results(entry(name, "peer", 5), entry("FFCV", "peer", failure="no\n# <b>[x](y)"), title="</text>")
    text = report.markdown(found)
    assert "| a\\|b \\<i\\>\\&\x01\\* |" in text
    assert "Left out: FFCV (no # \\<b\\>\\[x\\](y))." in text
    words = [element.text for element in ElementTree.fromstring(chart.svg(found)).iter(f"{SVG}text")]
    assert {"</text>", "a|b <i>& *"} <= set(words)


def test_bars_are_in_proportion():
    drawing = ElementTree.fromstring(chart.svg(results(entry("a", "peer", 10), entry("b", "peer", 20, 30, 40))))
    widths = [float(bar.get("width")) for bar in drawing.find(f"{SVG}g").iter(f"{SVG}rect")]
    assert widths == [chart.BARS * 3 / 4, chart.BARS / 4]


def test_results_of_another_version_are_refused(tmp_path):
    (tmp_path / "results.json").write_text('{"version": 0}')
    with pytest.raises(ValueError, match="version 0"):
        report.load(tmp_path / "results.json")


@pytest.mark.parametrize(
    ("order", "dtype", "complaint"),
    [
        ([1, 0], "f4", "2 samples"),
        ([1, 1, 0], "f4", "each once"),
        ([2, 0, 1], "i4", "each"),
        ([0, 1, 2], "f4", "shuffled"),
    ],
)
def test_wrong_samples_are_caught(tmp_path, order, dtype, complaint):
    rows, job = np.arange(6, dtype="f4").reshape(3, 2), Job(WORKLOADS["rows"], tmp_path, endless=False)
    (tmp_path / "expected").write_text(json.dumps(checks.hashes((rows,))))
    checks.check_epoch("rows", job, [(rows[[2, 0]],), (rows[[1]],)])
    with pytest.raises(checks.MismatchError, match=complaint):
        checks.check_epoch("rows", job, [(rows[order].view(dtype),)])


def cropped_charts(sides, flips):
    images = np.empty((checks.CHARTS, 3, SIDE, SIDE), np.float32)
    for number, (image, side) in enumerate(zip(images, np.resize(sides, checks.CHARTS), strict=True)):
        ramp = np.linspace(0, side, SIDE)
        image[0] = 0.75 * (ramp[::-1] if flips and number % 2 else ramp)
        image[1], image[2] = ramp[:, None], (4 * number + 2) / 255
    images -= np.reshape(MEAN, (3, 1, 1))
    images /= np.reshape(STD, (3, 1, 1))
    return images, np.arange(checks.CHARTS) % checks.CLASSES


def test_wrong_images_are_caught():
    images, labels = cropped_charts([0.5, 1], flips=True)
    checks.check_charts([(images, labels)])
    wrongs = {
        "each once": (images[:, ::-1], labels),
        "label": (images, labels[::-1]),
        "flipped": cropped_charts([0.5, 1], flips=False),
        "spread": cropped_charts([1], flips=True),
    }
    for complaint, batch in wrongs.items():
        with pytest.raises(checks.MismatchError, match=complaint):
            checks.check_charts([batch])


def normalised(levels):
    return ((levels / 255 - np.reshape(MEAN, (3, 1, 1))) / np.reshape(STD, (3, 1, 1))).astype(np.float32)


def test_wrongly_augmented_arrays_are_caught(tmp_path):
    stored, job = (
        np.random.default_rng(0).integers(256, size=(18, 32, 32, 3), dtype="u1"),
        Job(WORKLOADS["cifar"], tmp_path, False),
    )
    labels = np.arange(18)[::-1]
    np.save(tmp_path / "images.npy", stored)
    np.save(tmp_path / "labels.npy", labels[::-1])

    def cropped(places=9, flips=True, mode="constant"):
        padded = np.pad(stored.transpose(0, 3, 1, 2), [(0, 0), (0, 0), (4, 4), (4, 4)], mode)
        crops = [padded[k, :, k % places :, k % places :][:, :32, :32] for k in labels]
        return normalised(np.array([crop[..., ::-1] if flips and k % 2 else crop for k, crop in enumerate(crops)]))

    traces.check_cifar(job, [(cropped(), labels)])
    wrongs = {
        "not a crop": (cropped(mode="edge"), labels),
        "its label names": (cropped(), np.roll(labels, 1)),
        "each once": (cropped()[1:], labels[1:]),
        "flipped": (cropped(flips=False), labels),
        "never cropped": (cropped(places=8), labels),
        "normalised": (cropped() / 2, labels),
    }
    for complaint, batch in wrongs.items():
        with pytest.raises(checks.MismatchError, match=complaint):
            traces.check_cifar(job, [batch])


def test_each_step_leaves_its_trace_on_a_board():
    def found(image):
        return dict(zip(traces.TRACES, traces.traces_of(image), strict=True))

    orange, grey = (normalised(traces.board(number)[:224, :224].transpose(2, 0, 1)) for number in (0, 1))
    plain = found(orange)
    assert not (plain["grey"] or plain["flipped"] or plain["erased"])
    assert plain["hue"] == pytest.approx(0.5, abs=0.03)
    assert plain["area"] == pytest.approx(224 * 224 / 500 / 375, rel=0.25)
    assert found(grey)["grey"] and found(orange[..., ::-1])["flipped"]
    assert found(orange * (np.arange(224) > 20))["erased"]

    sheared = np.stack([np.roll(orange[:, y], y // 6, axis=1) for y in range(224)], axis=1)
    assert found(sheared)["alignment"] < 3 < plain["alignment"]
    blurred = np.mean([np.roll(orange, shift, axis=2) for shift in range(4)], axis=0)
    assert found(blurred)["steepness"] < 0.4 < plain["steepness"]


def test_wrongly_packed_rows_are_caught():
    documents = [list(range(100 * number, 100 * number + 99)) for number in range(410)]

    def packed(order):
        tokens = np.array([token for number in order for token in (*documents[number], EOS)])
        return tokens[: len(tokens) - len(tokens) % PACKED_LENGTH]

    order = np.random.default_rng(0).permutation(len(documents))
    checks.check_packed(documents, [(packed(order),)])
    wrongs = {
        "not shuffled": packed(sorted(order)),
        "came twice": packed([order[1], *order[1:]]),
        "an epoch has": packed(order[:300]),
        "in that order": packed(order)[::-1],
        "int64": packed(order).astype(np.int32),
    }
    for complaint, tokens in wrongs.items():
        with pytest.raises(checks.MismatchError, match=complaint):
            checks.check_packed(documents, [(tokens,)])

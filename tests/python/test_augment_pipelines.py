"""augment among other stages and sources, with workers, ranks and resumes."""

import os
import pickle
import signal

import numpy as np
import pytest
from PIL import Image
from support import once, plain, take

import ringfeed
from ringfeed import ArgumentError, DataLoader

COUNT, CLASSES, SIDE = 30, 3, 12
CROP = [{"op": "RandomCrop", "size": 8}, {"op": "RandomHorizontalFlip"}]
EITHER = {"op": "RandomChoice", "transforms": [{"op": "MixUp"}, {"op": "CutMix"}]}
BLEND = [*CROP, {"op": "ToDtype", "dtype": "float32"}, EITHER]
PLACES = np.arange(SIDE * SIDE, dtype=np.uint8).reshape(SIDE, SIDE)


def pixels(number):
    """Red is the image's number, green the pixel's place, and blue tells the class."""
    return np.dstack([np.full_like(PLACES, number), PLACES, np.full_like(PLACES, 100 * (number % CLASSES))])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    (root / "masks").mkdir()
    (root / "flat").mkdir()
    for number in range(COUNT):
        for path in f"train/{number % CLASSES}", f"damaged/{number % CLASSES}", "flat":
            (root / path).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels(number)).save(root / path / f"{number:02}.png")
        Image.fromarray(PLACES.astype(np.uint16) + 1000 * number).save(root / "masks" / f"{number:02}.png")
    for path in root.glob("damaged/*/?7.png"):
        path.write_bytes(path.read_bytes()[:50])
    return root


def check_blended(batch):
    """An image's mean blue is what its soft label says, and each has its share of the row before it."""
    images, labels = batch["image"], batch["label"]
    assert labels.dtype == np.float32 and labels.shape == (len(images), CLASSES)
    np.testing.assert_allclose(labels.sum(1), 1, atol=1e-6)
    np.testing.assert_allclose(images[:, 2].mean((1, 2)), labels @ [0, 100, 200], atol=1e-3)


def plains(batches):
    return [plain(batch) for batch in batches]


def keep_even(sample):
    return sample["label"] % 2 == 0


def add_brightness(sample):
    return {**sample, "brightness": np.float32(sample["image"].mean())}


def pipelines(data):
    folder = ringfeed.open(data / "train")
    stream = ringfeed.open(data / "train", mode="iterable")
    first, second = stream.split([0.5, 0.5])
    return {
        "split": folder.split([0.8, 0.2])[0].augment(BLEND),
        "split after": folder.augment(BLEND).split([0.8, 0.2])[0],
        "mix": ringfeed.mix({"a": first, "b": second}, [2, 1]).augment(BLEND),
        "conditions": folder.filter([("label", "!=", 1)]).augment(BLEND),
        "function": stream.filter(keep_even).augment(BLEND),
        "transforms": folder.transform(add_brightness).augment([*CROP, {"op": "ToDtype", "dtype": "float32"}]),
        "transform after": ringfeed.concat([folder, folder]).augment(BLEND).transform(add_brightness),
        "skipped": ringfeed.open(data / "damaged").subset(slice(1, None)).augment(BLEND),
    }


ROWS = {
    "split": 24,
    "split after": 24,
    "mix": 30,
    "conditions": 20,
    "function": 20,
    "transforms": 30,
    "transform after": 60,
    "skipped": 26,
}


@pytest.fixture(scope="module")
def sources(data):
    return pipelines(data)


def loader(source, **options):
    return DataLoader(source, 7, shuffle=True, seed=1, on_error="skip", **options)


@pytest.mark.filterwarnings("ignore:.*skipped")
@pytest.mark.parametrize("name", ROWS)
def test_a_pipeline_gives_the_same_batches_with_workers_after_a_resume_and_once_pickled(sources, name):
    batches = list(loader(sources[name], num_workers=0))
    assert sum(len(batch["image"]) for batch in batches) == ROWS[name]
    if name != "transforms":
        for batch in batches:
            check_blended(batch)
        assert any(batch["label"].max(1).min() < 1 for batch in batches)

    stopped = loader(sources[name], num_workers=2)
    head = plains(take(stopped, 2))
    resumed = loader(pickle.loads(pickle.dumps(sources[name])), num_workers=1)
    resumed.load_state_dict(stopped.state_dict())
    assert head + plains(resumed) == plains(batches)


def test_spawned_workers_make_the_same_pipeline(sources):
    spawned = loader(sources["mix"], num_workers=1, multiprocessing_context="spawn")
    assert plains(spawned) == plains(loader(sources["mix"], num_workers=0))


def test_a_transform_after_mixup_sees_the_blended_image(sources):
    for batch in loader(sources["transform after"], num_workers=0):
        np.testing.assert_allclose(batch["brightness"], batch["image"].mean((1, 2, 3)), rtol=1e-5)


@pytest.mark.filterwarnings("ignore:.*worker")
@pytest.mark.parametrize("mode", ["map", "iterable"])
def test_a_killed_workers_batch_is_blended_as_it_would_have_been(data, tmp_path, mode):
    def die_once(sample):
        if sample["image"][0, 0, 0] == 11 and (tmp_path / "armed").exists() and once(tmp_path / "died"):
            os.kill(os.getpid(), signal.SIGKILL)
        return sample

    source = ringfeed.open(data / "train", mode=mode).transform(die_once).augment(BLEND)
    expected = plains(loader(source, num_workers=0))
    (tmp_path / "armed").touch()
    assert plains(loader(source, num_workers=2)) == expected
    assert (tmp_path / "died").exists()


def test_ranks_draw_weights_of_their_own():
    arrays = ringfeed.from_arrays({"image": np.stack([pixels(n) for n in range(32)]), "label": np.arange(32)})
    source = arrays.augment([{"op": "ToTensor"}, {"op": "MixUp", "num_classes": 32}])
    batches = [batch for rank in (0, 1) for batch in DataLoader(source, 4, rank=rank, world_size=2, num_workers=0)]
    np.testing.assert_allclose(sum(batch["label"].sum(0) for batch in batches), 1, atol=1e-6)
    assert len({batch["label"].max() for batch in batches}) == 8


@pytest.mark.parametrize("mode", ["map", "iterable"])
def test_a_folder_of_images_and_one_of_masks_stay_aligned_through_a_zip_and_a_split(data, mode):
    images, masks = (ringfeed.open(data / name, mode=mode).select("image") for name in ("flat", "masks"))
    shares = ringfeed.zip(image=images, mask=masks).split([0.7, 0.3])
    batches = [batch for share in shares for batch in loader(share.augment(CROP, masks=["mask"]), num_workers=0)]
    image, mask = (np.concatenate([batch[name] for batch in batches]).astype(int) for name in ("image", "mask"))
    assert sorted(image[:, 0, 0, 0]) == list(range(COUNT)) and len(set(image[:, 1, 0, 0])) > 10
    np.testing.assert_array_equal(mask, 1000 * image[:, 0] + image[:, 1])


def test_a_zip_of_two_random_crops_is_an_error_whose_three_ways_out_work(data):
    cropped = ringfeed.open(data / "flat", crop="random", size=8)
    with pytest.raises(ArgumentError, match="`image` and `mask` each crop, flip or turn") as raised:
        ringfeed.zip(image=cropped, mask=ringfeed.open(data / "masks").augment(CROP).subset(slice(None)))

    images, masks = (ringfeed.open(data / name).select("image") for name in ("flat", "masks"))
    names = {"ringfeed": ringfeed, "recipe": CROP, "images": images, "masks": masks}
    names["zipped"] = ringfeed.zip(a=images, b=images)
    ways = str(raised.value).split("augment: ")[1].split(". ")
    aligned, views, apart = (next(iter(loader(eval(way.split(", use ")[-1], names), num_workers=0))) for way in ways)
    np.testing.assert_array_equal(aligned["mask"] % 1000, aligned["image"][:, 1])
    for batch in views, apart:
        assert (batch["a"][:, 0] == batch["b"][:, 0]).all() and (batch["a"][:, 1] != batch["b"][:, 1]).any()


def test_what_would_make_other_batches_after_mixup_is_an_error(data):
    blended = ringfeed.open(data / "train").augment(BLEND)
    with pytest.raises(ringfeed.UnsupportedError, match="combine first, and then augment"):
        ringfeed.mix([blended, blended])
    with pytest.raises(ArgumentError, match="put this stage before `augment`"):
        blended.filter(lambda sample: True)

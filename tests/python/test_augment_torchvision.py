"""augment() does what torchvision does with the same objects: its pixels, its random settings, and its refusals."""

import pickle
import subprocess
import sys
import textwrap
import warnings

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from sklearn.datasets import load_sample_images
from torchvision import models, tv_tensors
from torchvision import transforms as v1
from torchvision.transforms import InterpolationMode, v2

import ringfeed

MEAN, STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]
BILINEAR, BICUBIC = InterpolationMode.BILINEAR, InterpolationMode.BICUBIC
FLOATS = [v2.ToImage(), v2.ToDtype(torch.float32, scale=True)]
NORMALIZED = [*FLOATS, v2.Normalize(MEAN, STD)]


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="module")
def photographs():
    """A part of each, with sides that are odd and even."""
    return np.stack([image[120:261, 200:400] for image in load_sample_images().images])


def ours(images, recipe, **options):
    return np.stack([sample["image"] for sample in ringfeed.from_arrays({"image": images}).augment(recipe, **options)])


def draws(image, recipe, count):
    source = ringfeed.from_arrays({"image": np.repeat(image[None], count, axis=0)}).augment(recipe)
    return next(iter(ringfeed.DataLoader(source, count, seed=0)))["image"]


def tensor_of(image):
    return torch.tensor(image).permute(2, 0, 1).contiguous()


def array_of(result):
    if isinstance(result, Image.Image):
        return np.atleast_3d(np.asarray(result)).transpose(2, 0, 1)
    return result.numpy()


def distance(found, expected, level=1.0):
    """The mean difference in levels, in the image where it is largest."""
    expected = np.stack([array_of(each) for each in expected])
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    return np.abs(found.astype(np.float32) - expected).mean(axis=(1, 2, 3)).max() / level


@pytest.mark.parametrize("size", [(40, 50), (7, 9)])
def test_bicubic_without_antialiasing_repeats_the_edges_as_pytorch_does(size):
    images = np.random.default_rng(0).integers(50, 206, (1, 10, 11, 3), np.uint8)
    resize = v2.Resize(size, BICUBIC, antialias=False)
    expected = resize(tensor_of(images[0]).float()).numpy()
    np.testing.assert_allclose(ours(images, resize)[0], expected, atol=1.5)


def fixed_operations(t):
    """From the module `t`, with nothing left to chance."""
    return [
        t.Resize(64),
        t.Resize((300, 50), BICUBIC),
        t.Resize(90, BICUBIC, max_size=100),
        t.Resize(50, InterpolationMode.NEAREST),
        t.Resize((77, 333), InterpolationMode.NEAREST_EXACT),
        t.Resize(40, antialias=False),
        t.Resize(60, BICUBIC, antialias=False),
        t.CenterCrop((100, 51)),
        t.CenterCrop((150, 95)),
        t.RandomCrop((147, 204), padding=(1, 2, 3, 4), fill=120),
        t.RandomCrop((147, 204), padding=(2, 3), padding_mode="reflect", pad_if_needed=True),
        t.RandomResizedCrop((48, 64), scale=(2, 2), ratio=(1, 1)),
        t.RandomResizedCrop(200, scale=(2, 2), ratio=(3, 4), interpolation=BICUBIC),
        t.Pad(5, fill=200),
        t.Pad((3, 9), padding_mode="edge"),
        t.Pad((1, 20, 30, 4), padding_mode="symmetric"),
        t.Pad((-7, 20, 30, -4)),
        t.RandomHorizontalFlip(1),
        t.RandomVerticalFlip(1),
        t.RandomRotation((25, 25)),
        t.RandomRotation((-110, -110), BILINEAR, expand=True, fill=(255, 128, 0)),
        t.RandomRotation((40, 40), BILINEAR, center=(30, 100), fill=90),
        t.RandomRotation((180, 180)),
        t.RandomAffine((15, 15), scale=(1.3, 1.3), shear=(10, 10, -20, -20)),
        t.RandomAffine((-50, -50), scale=(0.7, 0.7), shear=(25, 25), interpolation=BILINEAR, center=(150, 20), fill=7),
        *(t.ColorJitter(**{name: (f, f)}) for name in ("brightness", "contrast", "saturation") for f in (0.4, 1.7)),
        t.ColorJitter(hue=(0.1, 0.1)),
        t.ColorJitter(hue=(-0.45, -0.45)),
        t.Grayscale(),
        t.Grayscale(3),
        t.RandomGrayscale(1),
        t.GaussianBlur(23, 2.0),
        t.GaussianBlur((9, 1), 3.0),
        t.RandomSolarize(128, p=1),
        t.RandomPosterize(3, p=1),
        t.RandomAdjustSharpness(0, p=1),
        t.RandomAdjustSharpness(2.5, p=1),
        t.RandomEqualize(1),
        t.RandomAutocontrast(1),
        t.RandomInvert(1),
        t.RandomApply([t.RandomInvert(1), t.CenterCrop(30)], p=1),
        t.RandomChoice([t.RandomInvert(1), t.RandomVerticalFlip(1)], p=[0, 3]),
    ]


ONLY_IN_V2 = [
    v2.Pad(9, fill=(10, 120, 250)),
    v2.Resize(None, max_size=77),
    v2.Resize(70, Image.BICUBIC),
    v2.RandomRotation((90, 90), expand=True),
    v2.Compose([v2.Grayscale(), v2.RandomAutocontrast(1), v2.RGB(), v2.Identity()]),
]


def name_of(operation):
    return type(operation).__name__


@pytest.mark.parametrize("operation", fixed_operations(v2) + ONLY_IN_V2, ids=name_of)
def test_each_operation_is_within_a_level_of_torchvision(photographs, operation):
    assert distance(ours(photographs, operation), [operation(tensor_of(each)) for each in photographs]) < 1


@pytest.mark.parametrize("size", [(100, 130), (224, 300), (40, 9), (150, 60)])
def test_a_bicubic_resize_rounds_where_pillows_does(photographs, size):
    """Pretrained models notice even the order of the two passes, which alone makes a tenth of a level."""
    resize = v2.Resize(size, BICUBIC)
    assert distance(ours(photographs, resize), [resize(Image.fromarray(each)) for each in photographs]) < 0.01


def test_v1s_classes_mean_the_same(photographs):
    for operation in fixed_operations(v1):
        assert distance(ours(photographs, operation), [operation(tensor_of(each)) for each in photographs]) < 1


@pytest.mark.filterwarnings("ignore:Anti-alias option is always applied")
@pytest.mark.parametrize(
    "operation",
    [
        v1.Resize(50, InterpolationMode.NEAREST),
        v2.Resize(40, antialias=False),
        v2.RandomResizedCrop(50, scale=(2, 2), ratio=(1, 1), interpolation=0),
        v2.RandomRotation((25, 25), BICUBIC),
    ],
    ids=name_of,
)
def test_what_stands_before_the_first_tensor_is_done_as_pillow_does_it(photographs, operation):
    expected = [operation(Image.fromarray(each)) for each in photographs]
    assert distance(ours(photographs, [operation, v1.PILToTensor()]), expected) < 1
    assert distance(ours(photographs, [v1.ToPILImage(), operation]), expected) < 1


@pytest.mark.parametrize(
    "operations, level",
    [
        ([v2.ToImage(), v2.Resize(50, InterpolationMode.NEAREST)], 1),
        ([v2.PILToTensor(), v2.ToDtype(torch.float32), v2.Normalize([120] * 3, [60] * 3), v2.ToPureTensor()], 1 / 60),
        ([v1.ToTensor(), v1.Normalize(0.5, 0.25), v1.Normalize(torch.tensor(MEAN), [2])], 1 / 127),
        ([v1.PILToTensor(), v1.ConvertImageDtype(torch.float16)], 1 / 255),
        ([*FLOATS, v2.Pad(9, fill=0.5), v2.RandomSolarize(0.6, p=1), v2.ToDtype(torch.uint8, scale=True)], 1),
        ([*FLOATS, v2.ColorJitter(contrast=(0.6, 0.6)), v2.RandomAdjustSharpness(0.5, p=1)], 1 / 255),
        ([*FLOATS, v2.RandomPosterize(2, p=1)], 1 / 255),
        ([*NORMALIZED, v2.CenterCrop(220), v2.GaussianBlur(5, 1.0), v2.Resize(99)], 1 / 58),
        ([v2.Grayscale(), *FLOATS, v2.Normalize([0.3], [0.5]), v2.RGB()], 1 / 127),
    ],
)
def test_conversions_may_stand_anywhere(photographs, operations, level):
    recipe = v2.Compose(operations)
    assert distance(ours(photographs, recipe), [recipe(Image.fromarray(each)) for each in photographs], level) < 1


@pytest.mark.parametrize("weights", [models.ResNet50_Weights, models.EfficientNet_B0_Weights])
def test_a_preset_of_weights_is_the_list_that_it_stands_for(photographs, weights):
    preset = weights.DEFAULT.transforms()
    for recipe in preset, v2.Compose([v2.RandomInvert(1), *FLOATS, preset]):
        expected = [recipe(Image.fromarray(each)) for each in photographs]
        assert distance(ours(photographs, recipe), expected, 1 / 58) < 0.5


def test_v1_pads_a_random_crop_twice():
    image = np.arange(5 * 4 * 3, dtype=np.uint8).reshape(5, 4, 3)
    crop = v1.RandomCrop((7, 9), padding=1, pad_if_needed=True, padding_mode="reflect")
    torch.manual_seed(0)
    assert {each.tobytes() for each in draws(image, crop, 60)} == {
        crop(tensor_of(image)).numpy().tobytes() for _ in range(60)
    }


def test_dicts_by_type_reach_images_and_masks(photographs):
    masks = photographs[..., 0] // 64
    recipe = v2.Compose(
        [
            v2.ToImage(),
            v2.Pad(3, fill={tv_tensors.Image: (1, 2, 3), "others": 255}),
            v2.Pad(2, fill={tv_tensors.Mask: 9, "others": 70}),
            v2.ToDtype({tv_tensors.Image: torch.float32, tv_tensors.Mask: torch.int32, "others": None}, scale=True),
        ]
    )
    found = ringfeed.from_arrays({"image": photographs, "mask": masks}).augment(recipe, masks="mask")[0]
    image, mask = recipe(Image.fromarray(photographs[0]), tv_tensors.Mask(masks[0]))
    np.testing.assert_allclose(found["image"], image, atol=1e-6, strict=True)
    np.testing.assert_array_equal(found["mask"], mask.numpy(), strict=True)


def test_a_compose_equals_the_same_list_as_plain_data(photographs):
    objects = [
        v2.RandomResizedCrop(40, interpolation=BICUBIC),
        v2.RandomCrop(38, padding=(1, 2, 3, 4)),
        v2.RandomHorizontalFlip(),
        v2.RandomVerticalFlip(),
        v2.RandomApply([v2.ColorJitter(1.4, 0.4, 0.2, 0.1), v2.RandomAffine(10, shear=5), v2.RandomRotation(3)]),
        v2.RandomChoice([v2.RandAugment(), v2.TrivialAugmentWide(), v2.GaussianBlur(5)]),
        v2.RandomGrayscale(),
        v2.RandomSolarize(200),
        *NORMALIZED,
        v2.RandomErasing(value="random"),
    ]
    jitter = {"op": "ColorJitter", "brightness": 1.4, "contrast": 0.4, "saturation": 0.2, "hue": 0.1}
    warps = [{"op": "RandomAffine", "degrees": 10, "shear": 5}, {"op": "RandomRotation", "degrees": 3}]
    choices = [{"op": "RandAugment"}, {"op": "TrivialAugmentWide"}, {"op": "GaussianBlur", "kernel_size": 5}]
    data = [
        {"op": "RandomResizedCrop", "size": 40, "interpolation": "bicubic"},
        {"op": "RandomCrop", "size": 38, "padding": [1, 2, 3, 4]},
        {"op": "RandomHorizontalFlip"},
        {"op": "RandomVerticalFlip"},
        {"op": "RandomApply", "transforms": [jitter, *warps]},
        {"op": "RandomChoice", "transforms": choices},
        {"op": "RandomGrayscale"},
        {"op": "RandomSolarize", "threshold": 200},
        {"op": "ToTensor"},
        {"op": "Normalize", "mean": MEAN, "std": STD},
        {"op": "RandomErasing", "value": "random"},
    ]
    mixed = [
        {"op": "RandomResizedCrop", "size": np.int64(40), "interpolation": BICUBIC},
        torch.nn.Sequential(*objects[1:4], torch.nn.Identity()),
        {"op": "RandomApply", "transforms": [objects[4].transforms[0], *warps]},
        v1.Compose(objects[5:8]),
        {"op": "ToDtype", "dtype": torch.float32, "scale": True},
        v1.Normalize(np.array(MEAN), STD),
        v1.RandomErasing(value="random"),
    ]
    image = photographs[0, :60, :70]
    expected = draws(image, data, 100)
    np.testing.assert_array_equal(draws(image, v2.Compose(objects), 100), expected)
    np.testing.assert_array_equal(draws(image, mixed, 100), expected)


# ---- Random settings -------------------------------------------------------------------------------------------------

WIDTH, HEIGHT = 64, 40
SIGNIFICANCE = 1e-4  # the draws are seeded, so a test that passes once always does


def coordinates():
    """Each pixel has its own column and row, and a blue that tells it from a fill."""
    columns, rows = np.meshgrid(np.arange(WIDTH), np.arange(HEIGHT))
    return np.stack([columns, rows, np.full_like(rows, 255)], axis=-1).astype(np.uint8)


def their_settings(operation, count):
    torch.manual_seed(0)
    inputs = [tensor_of(coordinates())]
    return [operation.make_params(inputs) for _ in range(count)]


def assert_alike(found, expected):
    """Each column has one distribution in both."""
    for mine, theirs in zip(np.transpose(found), np.transpose(expected), strict=True):
        assert stats.ks_2samp(mine, theirs, method="asymp").pvalue > SIGNIFICANCE


def with_proportions(boxes):
    left, top, width, height = np.transpose(boxes).astype(float)
    return np.transpose([left, top, width, height, width * height, width / height, left + width, top + height])


@pytest.mark.parametrize("settings", [{}, {"scale": (0.7, 1), "ratio": (0.5, 1.3)}], ids=["usual", "often_the_middle"])
def test_resized_crops_are_spread_as_torchvisions(settings):
    crop = v2.RandomResizedCrop((HEIGHT, WIDTH), interpolation=InterpolationMode.NEAREST_EXACT, **settings)
    found = draws(coordinates(), crop, 4000)[:, :2].astype(int)
    first, last = found[..., 0, 0], found[..., -1, -1]
    expected = [[each[key] for key in ("left", "top", "width", "height")] for each in their_settings(crop, 1000)]
    assert_alike(with_proportions(np.hstack([first, last - first + 1])), with_proportions(expected))


def test_crops_with_padding_are_spread_as_torchvisions():
    crop = v2.RandomCrop((50, 60), padding=(1, 2, 3, 4), pad_if_needed=True)
    found = 20 - draws(coordinates(), crop, 4000)[:, :2, 20, 20].astype(int)
    expected = [
        (each["padding"][0] - each["left"], each["padding"][1] - each["top"]) for each in their_settings(crop, 1000)
    ]
    assert set(map(tuple, found.tolist())) == set(expected)
    assert_alike(found, expected)


def test_erasing_is_spread_as_torchvisions():
    erasing = v2.RandomErasing(1)
    erased = draws(coordinates(), erasing, 4000)[:, 2] == 0
    columns, rows = erased.any(axis=1), erased.any(axis=2)
    found = np.transpose([columns.argmax(axis=1), rows.argmax(axis=1), columns.sum(axis=1), rows.sum(axis=1)])
    expected = [[each[key] for key in "jiwh"] for each in their_settings(erasing, 1000)]
    assert_alike(with_proportions(found), with_proportions(expected))


def test_erasing_after_normalize_gives_zeros_or_standard_noise():
    plain = draws(coordinates(), NORMALIZED, 1)
    zeros = draws(coordinates(), [*NORMALIZED, v2.RandomErasing(1)], 10)
    noise = draws(coordinates(), [*NORMALIZED, v2.RandomErasing(1, value="random")], 10)
    assert set(zeros[zeros != plain].tolist()) == {0}
    assert stats.kstest(noise[noise != plain], "norm").pvalue > SIGNIFICANCE


def assert_results_alike(operation, image, measure, count=400):
    """For settings that show only in the pixels."""
    torch.manual_seed(0)
    tensor = tensor_of(image)
    expected = np.stack([operation(tensor).numpy() for _ in range(count)])
    assert_alike(measure(draws(image, operation, 2000).astype(float)), measure(expected.astype(float)))


def motion(images):
    """Where three pixels came from, how far apart they were, and how much is fill."""
    centre, right, below = (images[:, :2, row, column] for row, column in ((20, 32), (20, 42), (30, 32)))
    return np.hstack([centre, right - centre, below - centre, images[:, 2].mean(axis=(1, 2))[:, None]])


@pytest.mark.parametrize(
    "operation",
    [v2.RandomRotation((-20, 70)), v2.RandomAffine(10, translate=(0.2, 0.1), scale=(0.8, 1.6), shear=(0, 30, -25, 5))],
    ids=name_of,
)
def test_warps_are_spread_as_torchvisions(operation):
    assert_results_alike(operation, coordinates(), motion)


@pytest.mark.parametrize(
    "operation",
    [
        v2.ColorJitter(brightness=1.3),
        v2.ColorJitter(contrast=0.5, saturation=(0.2, 1.1)),
        v2.ColorJitter(hue=0.2),
        v2.GaussianBlur(5, (0.3, 1.5)),
    ],
    ids=name_of,
)
def test_changes_of_colour_are_spread_as_torchvisions(operation):
    image = np.full((5, 5, 3), (30, 60, 100), np.uint8)
    image[2, 2] = 250, 130, 10
    assert_results_alike(operation, image, lambda images: images[:, :, 2, 1:3].reshape(-1, 6))


@pytest.mark.parametrize(
    "operation, chance",
    [
        (v2.RandomHorizontalFlip(0.2), 0.2),
        (v2.RandomVerticalFlip(0.7), 0.7),
        (v2.Compose([v2.RandomHorizontalFlip(), v2.RandomHorizontalFlip()]), 0.5),
        (v2.RandomGrayscale(), 0.1),
        (v2.RandomErasing(0.25, scale=(0.1, 0.2)), 0.25),
        (v2.RandomApply([v2.RandomInvert(0.5)], 0.8), 0.4),
        (v1.RandomChoice([v1.RandomInvert(0), v1.RandomInvert(1), v1.RandomInvert(0)], [1, 3, 6]), 0.3),
        (v1.RandomChoice([v1.RandomInvert(0), v1.RandomInvert(0), v1.RandomInvert(1)]), 1 / 3),
    ],
)
def test_an_operation_happens_as_often_as_it_says(operation, chance):
    image = coordinates()[:8, :8]
    changed = (draws(image, operation, 4000) != image.transpose(2, 0, 1)).any(axis=(1, 2, 3))
    assert stats.binomtest(int(changed.sum()), 4000, chance).pvalue > SIGNIFICANCE


def outcomes_of(policy, image, bins):
    """All that torchvision's policy can make of the image in one step, each with its probability."""
    tensor, (height, width) = tensor_of(image), image.shape[:2]
    outcomes = {}
    for name, (magnitudes_of, signed) in policy._AUGMENTATION_SPACE.items():
        magnitudes = magnitudes_of(policy.num_magnitude_bins, height, width)
        magnitudes = [0.0] if magnitudes is None else magnitudes[bins].tolist()
        magnitudes += [-each for each in magnitudes if signed]
        for magnitude in magnitudes:
            made = policy._apply_image_or_video_transform(tensor, name, magnitude, policy.interpolation, policy._fill)
            key = made.numpy().tobytes()
            outcomes[key] = outcomes.get(key, 0) + 1 / len(magnitudes) / len(policy._AUGMENTATION_SPACE)
    return np.stack([np.frombuffer(key, np.uint8) for key in outcomes]).astype(float), np.array([*outcomes.values()])


@pytest.mark.parametrize(
    "policy, bins",
    [
        (v2.RandAugment(1), [9]),
        (v2.RandAugment(1, 10, 11, BILINEAR, fill=(200, 100, 0)), [10]),
        (v2.RandAugment(1, 15, interpolation=BILINEAR), [15]),
        (v2.TrivialAugmentWide(7), slice(None)),
    ],
)
def test_a_policy_picks_torchvisions_changes_at_its_magnitudes_and_as_often(photographs, policy, bins):
    image = photographs[0, 40:74, 60:104] // 4 * 3 + 20
    outcomes, chances = outcomes_of(policy, image, bins)
    seen = {}
    for each in draws(image, policy, 4000):
        seen[each.tobytes()] = seen.get(each.tobytes(), 0) + 1
    counts = np.zeros(len(outcomes))
    for key, count in seen.items():
        distances = np.abs(outcomes - np.frombuffer(key, np.uint8)).mean(axis=1)
        assert distances.min() < 0.25
        counts[distances.argmin()] += count
    assert counts.all()
    assert stats.chisquare(counts, chances * counts.sum()).pvalue > SIGNIFICANCE


def test_rand_augment_makes_as_many_changes_as_it_is_told(photographs):
    image = photographs[0, :20, :20]
    np.testing.assert_array_equal(draws(image, v2.RandAugment(3), 50), draws(image, [v1.RandAugment(1)] * 3, 50))


# ---- Mistakes, and steps of one's own --------------------------------------------------------------------------------


class Wider(v2.Resize):
    pass


@pytest.mark.parametrize(
    "recipe, message",
    [
        (v2.Compose([v2.Resize(4), v2.AugMix()]), r"(?s)operation 2: there is no operation AugMix.*\.transform\(own"),
        (v2.RandomApply([v1.Lambda(abs)]), "operation 1, RandomApply: operation 1: there is no operation Lambda"),
        ([abs], "there is no operation abs"),
        ([{"op": "Mosaic"}], r"(?s)no operation 'Mosaic'.*\.transform\(own"),
        ([Wider(4)], "Wider is a subclass of Resize"),
        ([v2.ToImage], r"call it, as in ToImage\("),
        (models.ResNet50_Weights.DEFAULT.transforms, r"call it, as in weights.transforms\(\)"),
        (["Resize"], "expected a torchvision transform, or a dict"),
        (v1.ToPILImage("HSV"), "does not have its argument `mode`"),
        (v2.Resize(4, InterpolationMode.LANCZOS), "lanczos"),
        (v2.ToDtype(torch.float64), "float64"),
        (v2.ToDtype({tv_tensors.BoundingBoxes: torch.int64, "others": None}), "boxes are always float32"),
        ([{"op": "RandomRotation", "degrees": float("nan")}], "`degrees` must be"),
        ([*FLOATS, v2.MixUp(num_classes=2, labels_getter=lambda batch: batch["y"])], "augment's `labels=`"),
        ([*FLOATS, v2.RandomChoice([v2.MixUp(num_classes=2), v2.RandomInvert()])], "RandomInvert cannot go with"),
        (v2.SanitizeBoundingBoxes(labels_getter=lambda sample: sample["y"]), "augment's `box_labels=`"),
    ],
)
def test_what_cannot_be_done_is_named_with_the_way_out(photographs, recipe, message):
    with pytest.raises(ringfeed.ArgumentError, match=message):
        ringfeed.from_arrays({"image": photographs}).augment(recipe)


def test_a_field_is_named_by_a_str(photographs):
    with pytest.raises(TypeError, match="`masks` is a field's name or a list of them, not 1"):
        ringfeed.from_arrays(photographs, photographs[..., 0]).augment(masks=1)


def test_a_detection_recipe_runs_as_it_is(photographs):
    def with_boxes(sample):
        return sample | {"boxes": [[0, 0, 51, 99], [60, 30, 90, 60], [0, 0, 9, 9]], "kinds": [7, 8, 9]}

    sanitize = v2.SanitizeBoundingBoxes(min_size=2, labels_getter=lambda sample: sample["kinds"])
    source = ringfeed.from_arrays({"image": photographs}).transform(with_boxes)
    sample = source.augment([v2.CenterCrop(100), v2.ClampBoundingBoxes(), sanitize], boxes="boxes", box_labels="kinds")[
        0
    ]
    assert (sample["boxes"].tolist(), sample["kinds"].tolist()) == ([[10, 10, 40, 40]], [8])


def test_mixing_may_be_a_choice_in_a_nested_compose_with_a_transform_after_it(photographs):
    mixing = v2.RandomChoice([v2.MixUp(num_classes=2), v2.CutMix(num_classes=2), v2.Identity()], p=[1, 0, 0])
    source = ringfeed.from_arrays({"image": photographs, "label": np.arange(2)}).mask_nulls("label")
    source = source.augment([v2.CenterCrop(8), v2.Compose([*FLOATS, mixing])]).transform(dict)
    batch = next(iter(ringfeed.DataLoader(source, 2, seed=0)))
    assert type(batch["label"]) is np.ndarray and 0 < batch["label"][0, 0] < 1
    plain = ours(photographs, [v2.CenterCrop(8), *FLOATS])
    np.testing.assert_allclose(batch["image"], np.tensordot(batch["label"], plain, 1), atol=1e-6)


def as_pair(sample):
    return Image.fromarray(sample["image"]).rotate(180), 1


def own_step(sample):
    return sample | {"image": v2.functional.invert(torch.tensor(sample["image"]))}


def test_transforms_go_before_between_and_after(photographs):
    source = ringfeed.from_arrays({"image": photographs})
    image, label = source.transform(as_pair).augment(v2.RandomVerticalFlip(1))[1]
    assert label == 1
    np.testing.assert_array_equal(image, photographs[1, :, ::-1].transpose(2, 0, 1))

    source = source.augment(v2.Resize(20)).transform(own_step).augment([v2.RandomInvert(1), *FLOATS])
    source = source.transform(lambda sample: sample["image"] * 255)
    np.testing.assert_allclose(source[0], ours(photographs, v2.Resize(20))[0], atol=1e-3)


FLIP = v2.Compose([v2.RandomHorizontalFlip(1), *FLOATS])


@pytest.mark.parametrize(
    "function, message",
    [
        (FLIP, "RandomHorizontalFlip does not work on the NumPy arrays"),
        (v2.RandomChoice([v2.Identity(), torch.nn.Sequential(v2.Resize(4))]), "Resize does not work"),
        (models.ResNet50_Weights.DEFAULT.transforms(), "ImageClassification does not work"),
        (v1.Compose([v1.ToTensor()]), "would be given the whole sample"),
        (v2.Compose([v2.ToImage(), v2.Resize(4)]), "would take `mask`"),
        (v2.Compose([dict, FLIP]), "gave torchvision's RandomHorizontalFlip a NumPy array"),
        (lambda sample: FLIP(sample["image"]), "gave torchvision's RandomHorizontalFlip a NumPy array"),
    ],
)
def test_a_transform_never_has_torchvision_skip_or_misread_its_arrays(photographs, function, message):
    source = ringfeed.from_arrays({"image": photographs, "mask": photographs[..., 0]})
    with pytest.raises(ringfeed.ArgumentError, match=rf"{message}.*source\.augment\(recipe\)"):
        source.transform(function)


def test_other_places_for_a_recipe_point_to_augment(photographs, tmp_path):
    source = ringfeed.from_arrays({"image": photographs})
    with pytest.raises(TypeError, match=r"source\.augment\(\)"):
        ringfeed.open(tmp_path, transform=FLIP)
    with pytest.raises(ringfeed.ArgumentError, match="augment"):
        source.transform(FLIP, fields=source.fields)
    with pytest.raises(ringfeed.ArgumentError, match=r"a whole batch.*augment"):
        source.transform(v2.ToImage(), batched=True)
    with pytest.raises(ringfeed.ArgumentError, match=r"height, width and channels.*augment"):
        source.augment().transform(v2.ToImage())
    with pytest.raises(ringfeed.ArgumentError, match=r"skips.*augment"):
        source.flat_map(lambda sample: (FLIP(sample) for _ in range(2)))


def test_a_recipe_that_starts_from_arrays_is_still_a_transform(photographs):
    expected = photographs[0, :, ::-1].transpose(2, 0, 1)
    labelled = ringfeed.from_arrays({"image": photographs, "label": np.arange(2)})
    found = labelled.transform(v2.Compose([v2.ToImage(), v2.RandomHorizontalFlip(1)]))[0]
    np.testing.assert_array_equal(found["image"], expected)
    recipe = v1.Compose([v1.ToPILImage(), v1.RandomHorizontalFlip(1), v1.PILToTensor()])
    alone = labelled.transform(lambda sample: sample["image"])
    np.testing.assert_array_equal(alone.transform(recipe)[0], expected)


@pytest.mark.parametrize("step", [v2.RandomZoomOut(side_range=(2, 3), p=1), v2.ScaleJitter((40, 30), (2, 2), 0)])
def test_the_advice_for_a_missing_operation_moves_masks_and_boxes_too(step):
    mask = np.zeros((4, 30, 40), np.uint8)
    mask[:, 5:15, 10:30] = 1
    boxes = np.tile(np.float32([10, 5, 20, 10]), (4, 1, 1))
    source = ringfeed.from_arrays({"photo": np.stack([mask * 255] * 3, -1), "seg": mask, "bbox": boxes})
    with pytest.raises(ringfeed.ArgumentError) as refusal:
        source.augment(step, images="photo", masks="seg", boxes="bbox", box_format="xywh")

    _, function, pipeline = str(refusal.value).split("\n\n")
    names = {"source": source, "step": step, "before": [], "after": [v2.RandomHorizontalFlip(1)]}
    exec(textwrap.dedent(function), names)
    for sample in eval(pipeline.strip(), names):
        rows, columns = np.nonzero(sample["photo"][0] > 127)
        assert sample["seg"].shape[0] >= 60
        np.testing.assert_array_equal(sample["seg"], sample["photo"][0] > 127)
        assert sample["bbox"].tolist() == [[columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]]


def boxed(box_format):
    boxes = tv_tensors.BoundingBoxes([[2.0, 4, 10, 12]], format=box_format, canvas_size=(20, 30))
    return {"image": np.zeros((20, 30, 3), np.uint8), "boxes": boxes}


def numbered(function, count=2, **options):
    return ringfeed.from_arrays(np.arange(count)).transform(function, **options)


@pytest.mark.parametrize("box_format", [tv_tensors.BoundingBoxFormat.XYXY, tv_tensors.BoundingBoxFormat.XYWH])
def test_bounding_boxes_are_read_in_their_own_format(box_format):
    flip, source = v2.RandomHorizontalFlip(1), numbered(lambda _: boxed(box_format))
    expected = flip(boxed(box_format)["boxes"]).tolist()
    assert source.augment(flip, boxes="boxes", box_format=box_format)[0]["boxes"].tolist() == expected
    renamed = ringfeed.concat([source, source]).select("image", bbox="boxes")
    assert renamed.augment(flip, boxes="bbox")[3]["bbox"].tolist() == expected
    with pytest.raises(ringfeed.ArgumentError, match=r"`boxes` is BoundingBoxes in the format xy.*is cxcywh"):
        source.augment(flip, boxes="boxes", box_format="cxcywh")


def test_boxes_in_another_format_are_an_error_where_no_trial_saw_them():
    fields = numbered(lambda _: boxed("XYWH")).fields
    source = numbered(lambda _: boxed("XYWH"), fields=fields).augment(boxes="boxes")
    with pytest.raises(ringfeed.ArgumentError, match=r"in the format xywh.*is xyxy"):
        list(ringfeed.DataLoader(source, 2, on_error="skip"))


@pytest.mark.parametrize("options", [{}, {"images": "image"}, {"views": {"a": []}, "layout": "hwc"}])
@pytest.mark.parametrize("mode", ["P", "CMYK", "I;16", "YCbCr", "1"])
def test_a_pil_image_is_never_augmented_by_values_that_are_not_its_colours(mode, options):
    with pytest.raises(ringfeed.ArgumentError, match=f"`image` is a PIL image of mode {mode},.*convert"):
        numbered(lambda _: {"image": Image.new(mode, (9, 8))}).augment(**options)


def test_a_palette_is_an_error_where_no_trial_saw_it():
    source = numbered(lambda n: {"image": Image.new("P" if n == (100,) else "L", (9, 8))}, 1000)
    source = ringfeed.subset(source, slice(50, 150)).augment()
    assert source[0]["image"].shape == (1, 8, 9)
    with pytest.raises(ringfeed.ArgumentError, match="mode P"):
        source[50]


def test_a_palette_keeps_its_indices_where_it_is_no_image():
    indices = Image.fromarray(np.arange(72, dtype=np.uint8).reshape(8, 9))
    indices.putpalette(bytes(range(255, 0, -1)))
    source = numbered(lambda _: {"image": indices.convert("RGB"), "mask": indices})
    flipped = source.augment(v2.RandomVerticalFlip(1), masks="mask")[0]
    np.testing.assert_array_equal(flipped["mask"], np.asarray(indices)[::-1])
    np.testing.assert_array_equal(source.augment(images="image")[0]["mask"], indices)


def test_the_source_is_unpickled_and_run_without_torch(photographs):
    with warnings.catch_warnings(action="ignore"):  # v2's ToTensor is deprecated
        recipe = v2.Compose([v2.RandomCrop(8), v2.ToTensor(), v2.CutMix(num_classes=2)])
    source = ringfeed.from_arrays({"image": photographs, "label": np.arange(2)}).augment(recipe)
    program = (
        "import pickle, sys, ringfeed\n"
        "source = pickle.load(sys.stdin.buffer)\n"
        "ringfeed.augment(ringfeed.from_arrays({'image': source[0]['image'].astype('uint8')[None]}), [{'op': 'RGB'}])\n"
        "batch = next(iter(ringfeed.DataLoader(source, 2, seed=0)))\n"
        "assert 'torch' not in sys.modules\n"
        "sys.stdout.buffer.write(batch['image'].tobytes())\n"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], input=pickle.dumps(source), stdout=subprocess.PIPE, check=True
    )
    assert done.stdout == next(iter(ringfeed.DataLoader(source, 2, seed=0)))["image"].tobytes()

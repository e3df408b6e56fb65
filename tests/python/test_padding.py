"""The rule of padding that a Field holds."""

import math
import pickle

import numpy as np
import pytest

import ringfeed
from ringfeed import DataLoader, Field


def ones(field):
    return ringfeed.from_arrays({"n": np.arange(1, 3)}).transform(
        lambda sample: {"x": np.ones(sample["n"], field.dtype)}, fields=[field]
    )


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("int64", -(2**63) + 1), ("uint64", 2**64 - 1), ("float16", -math.inf), ("float32", math.nan), ("bool", True)],
)
def test_a_declared_rule_pads_batches_and_outlasts_a_pack(tmp_path, dtype, value):
    field = Field("x", dtype, (-1,), padded=True, pad_value=value, pad_side="left", pad_multiple=3)
    ringfeed.pack(ones(field), tmp_path / "packed", workers=0)
    for source in ones(field), pickle.loads(pickle.dumps(ringfeed.open(tmp_path / "packed"))):
        (batch,) = DataLoader(source, 2)
        assert source.fields == (field,)
        np.testing.assert_array_equal(batch["x"], np.array([[value, value, 1], [value, 1, 1]], dtype), strict=True)
        assert batch["x_length"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"padded": True, "pad_value": -100}, "uint16, so its pad_value cannot be -100"),
        ({"padded": True, "pad_value": 2**70}, "pad_value cannot be"),
        ({"padded": True, "pad_side": "both"}, "pad_side must be"),
        ({"padded": True, "pad_multiple": 0}, "pad_multiple must be"),
        ({"pad_value": 1}, "need padded=True"),
    ],
)
def test_a_rule_that_cannot_hold_is_refused(rule, message):
    with pytest.raises(ValueError, match=message):
        ones(Field("x", "uint16", (-1,), **rule))


@pytest.mark.parametrize(("given", "token", "label"), [((), 0, -100), ((50256,), 50256, -100), ((-1,), -1, -1)])
def test_one_value_does_not_pad_labels_with_a_real_token(given, token, label):
    pairs = ones(Field("x", "int64", (-1,))).select(tokens="x", labels="x")
    (batch,) = DataLoader(pairs.pad(*given), 2)
    assert batch["tokens"].tolist() == [[1, token], [1, 1]]
    assert batch["labels"].tolist() == [[1, label], [1, 1]]


def test_a_missing_pad_token_is_not_taken_for_zero():
    with pytest.raises(TypeError, match="pad: `values` is None"):
        ones(Field("x", "int64", (-1,))).pad(None)

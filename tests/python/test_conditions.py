"""A filter's conditions keep the samples that pyarrow's `filters` do."""

import math
import operator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import ringfeed
from ringfeed._sources.stages import stage

COMPARISONS = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
FLOATS = [0.1, 0.5, math.nan, None, -0.0, 0.0, 2.0**24, math.inf, -math.inf, -1.5]
TABLE = pa.table(
    {
        "id": range(10),
        "float32": pa.array(FLOATS, pa.float32()),
        "float64": FLOATS,
        "int8": pa.array([1, 2, -1, None, 0, 3, -128, 127, 44, 2], pa.int8()),
        "uint8": pa.array([1, 2, 255, None, 0, 3, 128, 127, 44, 2], pa.uint8()),
        "int64": [1, 2, -1, None, 0, 2**53, 2**53 + 1, 2**63 - 1, -(2**63), -(2**53) - 1],
        "uint64": pa.array([1, 2, 3, None, 0, 2**53, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1], pa.uint64()),
        "bool": [True, False, None, True, True] * 2,
        "text": ["a", "b", "", None, "é", "ab", "z", "A", "a\0", "😀"],
        "bytes": [b"a", b"b", b"", None, b"\xff", b"ab", b"z", b"A", b"a\0", b"\0"],
    }
)
NUMBERS = [0, -0.0, 1, -1, 300, 0.1, 1.5, 2.0, 1e300, math.nan, math.inf, 2**53 + 1, 2.0**53, 2**63 - 1, -(2**53), None]
STRINGS = ["", "a", "a\0", "é", b"ab", None]
VALUES = {"bool": [True, False, None], "text": STRINGS, "bytes": [*STRINGS, b"\xff"]}


@pytest.fixture(scope="module")
def source():
    return ringfeed.from_arrow(TABLE, mode="map")


def ids_of(source):
    return [int(i) for batch in ringfeed.DataLoader(source.select("id"), 16) for i in batch["id"]]


def kept(source, conditions):
    """As filter() does, but for its look at which nulls are left, which forks."""
    return ids_of(stage.apply(source, "filter", {"conditions": stage.exact(conditions)}))


def kept_by_pyarrow(conditions):
    """None where pyarrow finds no type that holds both sides."""
    try:
        return TABLE.filter(pq.filters_to_expression(conditions))["id"].to_pylist()
    except (pa.ArrowInvalid, pa.ArrowTypeError):
        return None


@pytest.mark.parametrize("name", TABLE.column_names[1:])
def test_a_comparison_means_what_it_does_in_pyarrow_and_is_exact_where_that_refuses_it(source, name):
    def encoded(value):
        return value.encode() if isinstance(value, str) else value

    for value in VALUES.get(name, NUMBERS):
        for symbol, holds in COMPARISONS.items():
            cells = enumerate(TABLE[name].to_pylist())
            exact = [i for i, cell in cells if None not in (cell, value) and holds(encoded(cell), encoded(value))]
            assert kept(source, [(name, symbol, value)]) == exact, (symbol, value)
            assert kept_by_pyarrow([(name, symbol, value)]) in (exact, None), (symbol, value)


@pytest.mark.parametrize("name", TABLE.column_names[1:])
def test_a_set_has_the_members_that_it_has_in_pyarrow(source, name):
    values = VALUES.get(name, NUMBERS)
    compared = 0
    for members in [[], *([value] for value in values), *([value, None] for value in values)]:
        for symbol in "in", "not in":
            expected = kept_by_pyarrow([(name, symbol, members)])
            assert expected in (kept(source, [(name, symbol, members)]), None), (symbol, members)
            compared += expected is not None
    assert compared > 2 * len(values)


def test_a_list_of_lists_keeps_what_any_of_them_does(source):
    conditions = [[("int8", ">", 1), ("text", "not in", {"b", "ab"})], [("bool", "=", False)], [("float32", "<", 0)]]
    assert ids_of(source.filter(conditions)) == kept_by_pyarrow(conditions) == [1, 6, 7, 8, 9]
    assert kept(source, [("uint64", "in", np.array([2**63, 2**64 - 1], np.uint64))]) == [8, 9]

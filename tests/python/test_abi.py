"""The library keeps the interface in tests/abi/ringfeed.abi, and the comparison tells growth from a break."""

import re
import runpy
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest

ROOT = Path(__file__).resolve().parents[2]
abi = SimpleNamespace(**runpy.run_path(str(ROOT / "tests/abi/abi.py")))

# A library in small. The comments stand for its soname and version script.
HEADER = """
#include <stddef.h>
#include <stdint.h>
/* soname libsmall.so.0, version SMALL_1 */
#define RF_VERSION "1"
#define RF_MAX 8
typedef struct rf_handle rf_handle;
typedef enum rf_wait { RF_BLOCK, RF_SPIN } rf_wait;
typedef struct rf_spec {
    size_t size;
    uint64_t seed; uint64_t epoch;
    int rank; /* hole */
    int (*get)(void *context, uint64_t index);
    /* more */
} rf_spec;
typedef struct rf_field { int64_t shape[2]; char flag; uint8_t reserved[15]; } rf_field;
typedef struct rf_pair { int first; size_t size; } rf_pair;
rf_handle *rf_open(const rf_spec *spec, rf_wait wait);
void rf_close(rf_handle *handle);
"""
APPEND = {"/* more */": "uint64_t more;"}

GROWTH = {
    "a new function": {"void rf_close": "int rf_new(void); void rf_close"},
    "a new enumerator": {"RF_SPIN": "RF_SPIN, RF_YIELD"},
    "a new macro": {"#define RF_MAX": "#define RF_MIN 1\n#define RF_MAX"},
    "a new struct": {"void rf_close": "struct rf_new { int a; }; void rf_close"},
    "an appended member": APPEND,
    "a member out of reserved": {"uint8_t reserved[15]": "char other; uint8_t reserved[14]"},
    "the last of reserved": {"uint8_t reserved[15]": "char other[7]; uint64_t last"},
}

# The edit, and the fact that must be named.
BREAKS = {
    "swapped members": ({"seed; uint64_t epoch": "epoch; uint64_t seed"}, "member rf_spec.seed"),
    "an inserted member": ({"uint64_t epoch": "uint64_t other, epoch"}, "member rf_spec.epoch"),
    "a retyped member": ({"uint64_t seed": "double seed"}, "member rf_spec.seed"),
    "a widened member": ({"int rank": "int64_t rank"}, "member rf_spec.rank"),
    "a renamed member": ({"int rank": "int place"}, "member rf_spec.rank"),
    "a member in padding": ({"/* hole */": "int other;"}, "member rf_spec.other"),
    "a removed member": ({"int (*get)(void *context, uint64_t index);": ""}, "member rf_spec.get"),
    "a callback's parameter": ({"uint64_t index": "uint32_t index"}, "member rf_spec.get"),
    "a callback's result": ({"int (*get)": "void (*get)"}, "member rf_spec.get"),
    "a removed function": ({"void rf_close(rf_handle *handle);": ""}, "function rf_close@SMALL_1"),
    "a function's parameter": ({"*handle)": "*handle, int how)"}, "function rf_close@SMALL_1"),
    "a symbol's version": ({"SMALL_1": "SMALL_2"}, "function rf_open@SMALL_1"),
    "the soname": ({"so.0": "so.1"}, "soname"),
    "a changed enumerator": ({"RF_SPIN": "RF_YIELD, RF_SPIN"}, "enumerator rf_wait.RF_SPIN"),
    "a removed enumerator": ({", RF_SPIN": ""}, "enumerator rf_wait.RF_SPIN"),
    "a widened enum": ({"RF_SPIN": "RF_SPIN, RF_HUGE = 1LL << 40"}, "enum rf_wait"),
    "a changed macro": ({"RF_MAX 8": "RF_MAX 9"}, "macro RF_MAX"),
    "a removed macro": ({"#define RF_MAX 8": ""}, "macro RF_MAX"),
    "a longer array": ({"shape[2]": "shape[3]", "[15]": "[7]"}, "member rf_field.shape"),
    "reserved left as it was": ({"char flag;": "char flag, other;"}, "struct rf_field"),
    "a fixed struct that grows": ({"size_t size; }": "size_t size, more; }"}, "struct rf_pair"),
}


def describe(folder, edits):
    text = HEADER
    for old, new in edits.items():
        assert text.count(old) == 1
        text = text.replace(old, new)
    soname, version = re.search(r"soname (\S+), version (\S+)", text).groups()
    (folder / "small.h").write_text(text)
    (folder / "small.c").write_text("".join(f"void {name}(void) {{}}\n" for name in re.findall(r"(rf_\w+)\(", text)))
    (folder / "small.sym").write_text(version + " { global: rf_*; local: *; };")
    link = f"-Wl,-soname={soname},--version-script=small.sym"
    subprocess.run([*abi.CC, "-shared", link, "-o", "small.so", "small.c"], cwd=folder, check=True)
    return abi.describe(folder / "small.h", folder / "small.so")


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return describe(tmp_path_factory.mktemp("released"), {})


def test_the_library_keeps_the_recorded_interface(build):
    record = abi.read_record((ROOT / "tests/abi/ringfeed.abi").read_text())
    assert record["member rf_options.batch_size"] == "8 size_t"
    found = abi.breaks(record, abi.describe(ROOT / "include/ringfeed.h", build / ".libs/libringfeed.so"))
    assert not found, "\n".join(["this breaks programs that are already built; see CONTRIBUTING.md", *found])


@pytest.mark.parametrize("case", GROWTH)
def test_growth_is_allowed(released, tmp_path, case):
    grown = describe(tmp_path, {**GROWTH[case], '"1"': '"2"'})
    assert grown != released
    assert abi.breaks(released, grown) == []


@pytest.mark.parametrize("case", BREAKS)
def test_a_break_is_named_even_beside_growth(released, tmp_path, case):
    edits, fact = BREAKS[case]
    for growth in ({}, APPEND) if "rf_spec" in fact else ({},):
        assert fact in [line.split(":")[0] for line in abi.breaks(released, describe(tmp_path, edits | growth))]

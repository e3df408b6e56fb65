"""Runs the blocks of a page in order, in a folder of data.

It reads a page's path and a folder's from each line of its input, and answers with an exit status; the folder's "log"
has the output. Each page is a fork, so that torch is imported only once.
"""

import glob
import json
import os
import re
import subprocess
import sys
import traceback
import warnings
from pathlib import Path

import numpy as np
import torch
from huge_pages import collapse_heap
from manual_blocks import blocks, commands

import ringfeed
import ringfeed.torch

STRICT = "-std=c11 -Wall -Wextra -Wpedantic -Wshadow -Werror"
# A network namespace does not hide local sockets, so a database's client, say, must never start.
PROGRAMS = {"cat", "cc", "echo", "loaderbench", "printf", "ringfeed", "set", "sqlite3", "torchrun"}
FLAGS = "$(pkg-config --cflags --libs ringfeed)"

# Goes on from a state, on the source of the example in rf_source_from_map(3), and prints the next index.
RESUME = r"""
#include <stdio.h>

int main(int argc, char **argv)
{
    const rf_options options = {.size = sizeof options, .shuffle = true, .seed = 7, .resume = argv[argc - 1]};
    rf_error error;
    rf_loader *loader = rf_loader_open(open_squares(&error), &options, &error);
    rf_batch *batch;

    if (loader && rf_loader_next(loader, &batch, &error) == RF_OK)
        return printf("%d", (int)rf_batch_ids(batch)[0]) < 0;
    fputs(error.message, stderr);
    return 1;
}
"""


def shell(script, *arguments):
    command = ["bash", "-euo", "pipefail", "-c", script, "example", *arguments]
    return subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, timeout=240, check=True).stdout


def stand_ins():
    """What a snippet of Python may take for granted."""
    modules = {"glob": glob, "np": np, "torch": torch, "ringfeed": ringfeed, "DataLoader": ringfeed.torch.DataLoader}
    dataset = torch.utils.data.TensorDataset(torch.rand(100, 8), torch.arange(100) % 2)
    return modules | {"__name__": "example", "dataset": dataset, "model": torch.nn.Linear(8, 2), "train": print}


def run_c(block):
    Path("example.c").write_text(f'#line {block.line} "{block.page}"\n{block.text}')
    if re.search(r"^int main\(", block.text, re.MULTILINE) and not block.file_name:
        shell(f"cc {STRICT} example.c -o example {FLAGS} && ./example")
    else:
        shell(f"cc {STRICT} -c example.c $(pkg-config --cflags ringfeed)")


def open_sample(block):
    """Each kind of JSON in the manual is something that the library reads or writes."""
    sample = json.loads(block.text)
    if "_ringfeed_manifest" in sample:
        Path("sample.json").write_text(block.text)
        shell("ringfeed verify sample.json")
        assert sum(1 for _ in ringfeed.open("sample.json")) == sample["records"]
    elif "ringfeed_packed" in sample:
        assert json.loads(shell("zstd -dc packed/000000.rf.zst").partition(b"\n")[0]) == sample
    elif sample.get("format") == "ringfeed-state":
        Path("resume.c").write_text(blocks(block.page.with_name("rf_source_from_map.3"))[0].text + RESUME)
        order = ringfeed.DataLoader(ringfeed.from_arrays({"index": np.arange(1000)}), 1000, shuffle=True, seed=7)
        index = shell(f'cc resume.c -o resume {FLAGS} && ./resume "$1"', block.text)
        assert int(index) == next(iter(order))["index"][int(sample["position"])]
    else:
        raise AssertionError(f"{block}: teach open_sample() to open this")


def check_is_local(block):
    advice = "mark the block as not run"
    assert block.language == "text" or "://" not in block.text, f"{block}: it names a URL; {advice}"
    for program, *_ in commands(block.text) if block.language == "sh" else ():
        assert program in PROGRAMS or re.fullmatch(r"\./\w+", program), f"{block}: {program} may not run; {advice}"


def run_page(page):
    warnings.simplefilter("error", ringfeed.LoaderWarning)
    runnable, names = [block for block in blocks(page) if not block.excuse], stand_ins()
    for block in runnable:
        check_is_local(block)
        if block.file_name:
            Path(block.file_name).write_text(block.text)
            assert any(block.file_name in b.text for b in runnable if b.language == "sh"), f"{block}: nothing runs it"
    for block in runnable:
        print(f"running {block}", flush=True)
        if block.language == "c":
            run_c(block)
        elif block.language == "sh":
            shell(block.text.replace("&&", ";"))  # -e overlooks a failure before &&
        elif block.language == "json":
            open_sample(block)
        elif block.language == "python" and not block.file_name:
            exec(compile("\n" * (block.line - 1) + block.text, page, "exec"), names)


def run_in_fork(page, folder):
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    status = 1
    try:
        os.chdir(folder)
        os.environ["HOME"] = folder
        log = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(log, 1)
        os.dup2(log, 2)
        run_page(Path(page))
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stdout.flush()
        os._exit(status)


if __name__ == "__main__":
    collapse_heap()
    for request in sys.stdin:
        print(run_in_fork(*json.loads(request)), flush=True)

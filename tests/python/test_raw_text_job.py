"""Three corpora that are filtered, tokenized, mixed by tokens and packed, under torchrun: killed, and resumed.

As a program, this file is a rank: test_raw_text_job.py FOLDER KILL_AT, where 0 resumes and is not killed.
"""

import itertools
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import tokenizers

import ringfeed

WEIGHTS = {"web": 0.6, "code": 0.3, "books": 0.1}
LENGTHS = {"web": 12, "code": 40, "books": 90}  # the mean, so that shares of documents are not shares of tokens
WORDS, END, DROPPED = 1000, 3000, 3001  # corpus n has the ids from n * WORDS on
ROWS, LENGTH, STEPS, SAVE_EVERY = 12, 129, 150, 20


def loader_for(folder, ranks, **options):
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    kept = {
        "web": ringfeed.open(folder / "web").filter([("score", ">=", 0.5)]),
        "code": ringfeed.open(folder / "code").filter(lambda sample: sample["score"] >= 0.5),
        "books": ringfeed.open(folder / "books", mode="map").filter([("score", "!=", 0)]),
    }
    corpora = {name: source.tokenize(tokenizer, eos=END) for name, source in kept.items()}
    rows = ringfeed.mix(corpora, WEIGHTS, by="tokens", until="forever").pack_sequences(LENGTH)
    return ringfeed.DataLoader(rows, ROWS // ranks, shuffle=True, seed=0, **options)


def rows_of(batch):
    return np.concatenate([batch["tokens"], batch["segments"], batch["positions"]], axis=1).tolist()


def checkpoint_of(folder):
    """The last step that both of the first ranks saved, and its state."""
    steps = [step for step in range(STEPS) if len(list(folder.glob(f"state-{step}-?"))) == 2]
    return steps[-1], ringfeed.merge_states([json.loads(p.read_text()) for p in folder.glob(f"state-{steps[-1]}-?")])


def run_rank(folder, kill_at):
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    loader = loader_for(folder, ranks, world_size="auto", num_workers=4 - ranks)
    done, state = (0, None) if kill_at else checkpoint_of(folder)
    if state:
        loader.load_state_dict(state)
    with open(folder / f"rows-{ranks}-{rank}", "w") as log:
        for step, batch in zip(range(done + 1, STEPS + 1), loader, strict=False):
            print(json.dumps([step, rows_of(batch)]), file=log, flush=True)
            if kill_at and step % SAVE_EVERY == 0:
                (folder / f"part-{rank}").write_text(json.dumps(loader.state_dict()))
                (folder / f"part-{rank}").rename(folder / f"state-{step}-{rank}")
            if step == kill_at:
                with open(folder / "meeting", "w" if rank else "r"):  # a pipe, which opens once both have come
                    pass
                if rank == 1:
                    os.kill(os.getpid(), signal.SIGKILL)
                signal.pause()  # as in an all-reduce with the dead rank, until torchrun ends it


def write_corpora(folder):
    import pyarrow as pa
    from pyarrow import parquet

    vocabulary = {f"w{number}": number for number in range(DROPPED + 1)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, f"w{DROPPED}"))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))
    random = np.random.default_rng(0)
    for number, (name, mean) in enumerate(LENGTHS.items()):
        (folder / name).mkdir()
        for file in range(4):
            records = []
            for score in random.choice([0.0, 0.5, 0.9], 20_000 // mean):
                ids = number * WORDS + random.integers(WORDS, size=random.integers(1, 2 * mean))
                records.append({"text": " ".join(f"w{each}" for each in ids) if score else "spam", "score": score})
            if name == "web":
                parquet.write_table(pa.Table.from_pylist(records), folder / name / f"{file}.parquet", 100)
            else:
                (folder / name / f"{file}.jsonl").write_text("".join(json.dumps(each) + "\n" for each in records))


def torchrun(folder, ranks, kill_at=0):
    """Returns its exit status, and each step's rows over all ranks."""
    command = [
        *(Path(__file__).parents[1] / "ranks/loopback", sys.executable, "-m", "torch.distributed.run"),
        *(f"--nproc-per-node={ranks}", "--master-addr=127.0.0.1", "--master-port=29500"),
        *(__file__, folder, str(kill_at)),
    ]
    environment = os.environ | {"HOME": str(folder), "PYTHONPATH": str(Path(ringfeed.__file__).parents[1])}
    with subprocess.Popen(command, env=environment) as job:
        try:
            job.wait(240)
        finally:
            job.terminate()  # torchrun then ends its ranks
    logs = [map(json.loads, (folder / f"rows-{ranks}-{rank}").read_text().splitlines()) for rank in range(ranks)]
    steps = {step[0][0]: sorted(row for _, rows in step for row in rows) for step in zip(*logs, strict=True)}
    return job.returncode, steps


def test_a_killed_job_resumes_on_more_ranks_with_the_batches_of_an_unbroken_run(tmp_path):
    write_corpora(tmp_path)
    os.mkfifo(tmp_path / "meeting")
    status, before = torchrun(tmp_path, 2, kill_at=47)
    assert status != 0 and list(before) == list(range(1, 48))
    status, after = torchrun(tmp_path, 3)
    assert status == 0 and list(after) == list(range(41, STEPS + 1))

    ranks = [loader_for(tmp_path, 2, rank=rank, world_size=2) for rank in range(2)]
    steps = itertools.islice(zip(*ranks, strict=True), STEPS)
    unbroken = {step: sorted(rows_of(first) + rows_of(second)) for step, (first, second) in enumerate(steps, 1)}
    assert [step for step in before if before[step] != unbroken[step]] == []
    assert [step for step in after if after[step] != unbroken[step]] == []

    rows = np.array([row for step in (before | after).values() for row in step])[:, :LENGTH]
    assert not (rows == DROPPED).any()
    # A document's last token counts for the corpus of the token before it. Those that begin a row are left out.
    corpus = np.where(rows == END, np.roll(rows, 1, axis=1), rows)[:, 1:] // WORDS
    shares = np.bincount(corpus.ravel()) / corpus.size
    assert np.abs(shares - list(WEIGHTS.values())).max() < 0.01


if __name__ == "__main__":
    run_rank(Path(sys.argv[1]), int(sys.argv[2]))

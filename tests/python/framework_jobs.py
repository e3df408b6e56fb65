"""Training jobs for test_frameworks.py.

Importing the frameworks takes seconds, so one process does it, and forks the ranks of each job that it is sent.
"""

import copy
import functools
import gc
import json
import os
import pickle
import random
import signal
import sys
import traceback
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from huge_pages import collapse_heap
from torch.utils import data

import ringfeed
from ringfeed.torch import DataLoader, prepare

SAMPLES, GLOBAL_BATCH, EPOCHS = 48, 8, 3
STEPS = SAMPLES // GLOBAL_BATCH
SAVE_EVERY = 4
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}


def noisy(index):
    with open("loaded", "a") as file:
        print(int(index), file=file)
    return {"id": int(index), "noise": random.getrandbits(60)}


class Noisy(data.Dataset):
    def __len__(self):
        return SAMPLES

    def __getitem__(self, index):
        return noisy(index)


class Plain(data.IterableDataset):
    def __iter__(self):
        return ({"id": index} for index in range(SAMPLES))


class ByRank(data.IterableDataset):
    """It divides itself as torch's users do, and the loader knows nothing of ranks."""

    def __init__(self, rank, ranks):
        self.ids, self.place = range(rank, SAMPLES, ranks), 0

    def __iter__(self):
        while self.place < len(self.ids):
            self.place += 1
            yield {"id": self.ids[self.place - 1]}
        self.place = 0

    def state_dict(self):
        return {"ids": list(self.ids), "place": self.place}

    def load_state_dict(self, state):
        self.ids, self.place = state["ids"], state["place"]


class Sharded(data.IterableDataset):
    def __iter__(self):
        return map(noisy, ringfeed.shard(range(SAMPLES)))


def add_noise(sample):
    return noisy(sample["id"])


def rows(mode, first=0):
    return ringfeed.from_arrays({"id": np.arange(first, first + SAMPLES)}, mode=mode)


def lines(first=0, **options):
    path = Path(f"{os.getpid()}-{first}.jsonl")
    path.write_text("".join(f'{{"id": {index}}}\n' for index in range(first, first + SAMPLES)))
    return ringfeed.open(path, **options)


def hugging_face_stream(*node):
    import datasets.distributed

    stream = datasets.Dataset.from_dict({"id": range(SAMPLES)}).to_iterable_dataset(4)
    stream = datasets.distributed.split_dataset_by_node(stream, *node) if node else stream
    return stream.shuffle(seed=0, buffer_size=8)


def make_loader(kind, **more):
    rank, ranks = int(os.environ["LOCAL_RANK"]), int(os.environ["WORLD_SIZE"])
    shuffled = {"shuffle": True, "seed": 7}
    kind, _, workers = kind.partition(", ")  # in few of the tests, since forking all of these imports is slow
    more |= {"num_workers": 1, "persistent_workers": workers == "persistent"} if workers else {}
    dataset, options = {
        "map": lambda: (Noisy(), shuffled),
        "unseeded map": lambda: (data.StackDataset(id=range(SAMPLES)), {"shuffle": True}),
        "sampled map": lambda: (Noisy(), {"seed": 7, "sampler": data.DistributedSampler(range(SAMPLES))}),
        "native map": lambda: (lines(mode="map"), shuffled),
        "other native map": lambda: (lines(SAMPLES, mode="map"), shuffled),
        "native stream": lambda: (rows("iterable"), shuffled),
        "unseeded native stream": lambda: (rows("iterable"), {"shuffle": True}),
        "native stream of no length": lambda: (lines(), shuffled),
        "endless stream": lambda: (ringfeed.mix([lines(), lines(SAMPLES)], until="forever"), shuffled),
        "other stream in steps": lambda: (lines(SAMPLES), shuffled | {"steps_per_epoch": STEPS}),
        "stream in steps": lambda: (ringfeed.mix([lines(), lines(SAMPLES)]), shuffled | {"steps_per_epoch": STEPS}),
        "rank's own stream": lambda: (rows("iterable", rank * SAMPLES), shuffled),
        "iterable": lambda: (Plain(), {"seed": 7}),
        "iterable by rank": lambda: (ByRank(rank, ranks), {}),
        "counted iterable": lambda: (ByRank(rank, ranks), {"seed": 7, "steps_per_epoch": STEPS}),
        "sharded iterable": lambda: (Sharded(), {"seed": 7, "world_size": "auto", "steps_per_epoch": STEPS}),
        "split stream": lambda: (hugging_face_stream(rank, ranks), {"seed": 7}),
        "hugging face stream": lambda: (hugging_face_stream(), {"seed": 7}),
    }[kind]()
    return DataLoader(dataset, **{"batch_size": GLOBAL_BATCH // ranks} | options | more)


def plain(batch):
    return {name: column.tolist() for name, column in batch.items()}


class Trace:
    """Writes down each step's batch, and kills the job after step `kill_at`."""

    def __init__(self, kill_at):
        self.kill_at = kill_at

    def __call__(self, step, batch):
        report({"step": step} | plain(batch))
        if step == self.kill_at:
            if dist.is_initialized():
                dist.barrier()
            os.killpg(int(os.environ["JOB"]), signal.SIGKILL)


def report(value):
    with open(f"rank{os.environ['LOCAL_RANK']}.jsonl", "a") as file:
        print(json.dumps(value), file=file)


def join_group():
    dist.init_process_group("gloo")
    return dist.get_rank(), dist.get_world_size()


def outcome(action):
    try:
        return action()
    except ringfeed.Error as error:
        return f"{type(error).__name__}: {error}"


def ids(loader):
    return [batch["id"].tolist() for batch in loader]


def lightning_fit(kind, resume=None, kill_at=None, options=(), saving=None, quirks=(), fail_at=None, **arguments):
    import lightning

    trace = Trace(kill_at)

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(()))

        def train_dataloader(self):
            loader = make_loader(kind, **dict(options))
            return ringfeed.DataLoader(loader.dataset, loader.batch_size, seed=7) if "numpy" in quirks else loader

        def training_step(self, batch):
            if self.global_step == fail_at and not resume:
                raise ringfeed.Error("stopped within a step")
            if "peeks" in quirks and self.global_rank == 0:
                self.trainer.train_dataloader.state_dict()
            trace(self.global_step, batch)
            return self.weight * 0

        def validation_step(self, batch):
            pass

        def val_dataloader(self):
            return [torch.zeros(1)]

        def configure_optimizers(self):
            if "counts steps" in quirks:
                assert self.trainer.estimated_stepping_batches == EPOCHS * STEPS
            return torch.optim.SGD(self.parameters(), 0.1)

    ranks = int(os.environ["WORLD_SIZE"])
    os.environ.pop("RANK", None)  # as under its own launcher
    os.environ["NODE_RANK"] = "0"
    if "launches" in quirks:  # which runs this file again for each further rank
        sys.argv[1:] = [json.dumps({"kind": kind, "resume": resume, "kill_at": kill_at})]
        del os.environ["LOCAL_RANK"], os.environ["WORLD_SIZE"], os.environ["NODE_RANK"]
    saving = {"every_n_train_steps": SAVE_EVERY} if saving is None else saving
    trainer = lightning.Trainer(
        **{"max_steps": EPOCHS * STEPS, "limit_val_batches": 0} | arguments | QUIET,
        accelerator="cpu",
        devices=ranks,
        strategy="ddp" if ranks > 1 else "auto",
        callbacks=[lightning.pytorch.callbacks.ModelCheckpoint(".", "{step}", save_top_k=-1, **saving)],
    )
    trainer.fit(Model(), ckpt_path=resume and f"step={resume}.ckpt")


def trainer_train(kind, resume=None, kill_at=None, accumulate=1, options=()):
    import transformers

    trace = Trace(kill_at)

    class Model(torch.nn.Linear):
        def forward(self, **batch):
            return {"loss": self.weight.sum() * 0}

    class Trainer(transformers.Trainer):
        def get_train_dataloader(self):
            if kind == "stock":
                return super().get_train_dataloader()
            return prepare(self.accelerator, make_loader(kind, **dict(options)))

        def training_step(self, model, inputs, *rest):
            trace(self.state.global_step, inputs)
            return super().training_step(model, inputs, *rest)

    arguments = transformers.TrainingArguments(
        ".",
        max_steps=EPOCHS * STEPS,
        save_steps=SAVE_EVERY,
        per_device_train_batch_size=GLOBAL_BATCH // int(os.environ["WORLD_SIZE"]),
        gradient_accumulation_steps=accumulate,
        remove_unused_columns=False,
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
    )
    trainer = Trainer(Model(1, 1, bias=False), arguments, train_dataset=data.StackDataset(id=range(SAMPLES)))
    trainer.train(resume_from_checkpoint=resume and f"checkpoint-{resume}")


def train(loader, step, kill_at, save, first=None):
    trace = Trace(kill_at)
    while step < EPOCHS * STEPS:
        for batch in loader if first is None else first:
            trace(step, batch)
            step += 1
            if step % SAVE_EVERY == 0:
                save(f"step{step}")
            if step == EPOCHS * STEPS:
                break
        first = None


def accelerate_loop(kind, resume=None, kill_at=None, load=True, skip=False, main_saves=False, options=(), **config):
    import accelerate
    from accelerate import skip_first_batches

    accelerator = accelerate.Accelerator(cpu=True, dataloader_config=accelerate.DataLoaderConfiguration(**config))
    loader, first = prepare(accelerator, make_loader(kind, **dict(options))), None
    if resume and load:
        accelerator.load_state(f"step{resume}")
    elif resume:
        loader.set_epoch(resume // STEPS)
    if resume and skip:
        first = skip_first_batches(loader, resume % STEPS)
    saves = accelerator.is_main_process or not main_saves
    train(loader, resume or 0, kill_at, lambda name: saves and accelerator.save_state(name), first)


def checkpoint_loop(kind, resume=None, kill_at=None, options=()):
    import torch.distributed.checkpoint as dcp

    join_group()
    loader = make_loader(kind, **dict(options))
    if resume:
        dcp.load({"loader": loader}, checkpoint_id=f"step{resume}")
    train(loader, resume or 0, kill_at, lambda name: dcp.save({"loader": loader}, checkpoint_id=name))


def spawned_within_a_slurm_task():
    join_group()
    for name in "RANK", "WORLD_SIZE":
        del os.environ[name]
    os.environ.update(SLURM_PROCID="0", SLURM_STEP_NUM_TASKS="3")
    report([batch.tolist() for batch in DataLoader(range(8), 4, world_size="auto")])


def streams_in_a_group():
    join_group()
    for kind in DataLoader, ringfeed.DataLoader:
        for world_size in None, 1, "auto":
            loader = kind(rows("iterable"), 8, world_size=world_size)
            report([len(loader), outcome(functools.partial(ids, loader))])


def tensor_parallel(peers):
    """Each `peers` processes in a row are one rank."""
    rank, count = join_group()
    group = [dist.new_group(range(first, count, peers)) for first in range(peers)][rank % peers]
    share = {"rank": rank // peers, "num_replicas": count // peers}
    shuffled = {"seed": 7, "shuffle": True, "process_group": group}
    stream = DataLoader(ringfeed.transform(rows("iterable"), add_noise), 4, **shuffled)
    loaders = [
        DataLoader(Noisy(), 4, **shuffled),
        ringfeed.DataLoader(Noisy(), 4, **shuffled),
        stream,
        DataLoader(Sharded(), 4, seed=7, process_group=group, steps_per_epoch=SAMPLES // 4 // group.size()),
        DataLoader(Noisy(), 4, seed=7, sampler=data.RandomSampler(range(SAMPLES)), process_group=group),
        DataLoader(Noisy(), 4, seed=7, sampler=data.DistributedSampler(range(SAMPLES), **share)),
    ]
    for loader in loaders:
        copies = [copy.copy(loader), copy.deepcopy(loader), pickle.loads(pickle.dumps(loader))]
        batches, *of_copies = ([plain(batch) for batch in one] for one in (loader, *copies))
        assert of_copies == [batches] * 3
        report(batches)

    first = next(iter(stream))["id"].tolist()
    states = [None] * count
    dist.all_gather_object(states, stream.state_dict())
    alone = DataLoader(stream.dataset.source, 4, shuffle=True, seed=7, world_size=1)
    alone.load_state_dict(ringfeed.merge_states(states))
    report({"first": first, "rest": ids(alone)})
    report(outcome(lambda: len(DataLoader(Noisy(), process_group=group))))


def lightning_predict():
    import lightning

    class Model(lightning.LightningModule):
        def predict_step(self, batch):
            report(batch["id"].tolist())

    del os.environ["RANK"]
    trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", **QUIET)
    trainer.predict(Model(), DataLoader(lines(), 5))


def accelerate_evaluate():
    import accelerate

    accelerator = accelerate.Accelerator(cpu=True)
    for dataset in Noisy(), rows("iterable"), lines():
        loader = prepare(accelerator, DataLoader(dataset, 5))
        report([index for batch in loader for index in accelerator.gather_for_metrics(batch["id"]).tolist()])


def run_rank(request, rank):
    """Returns the exit status."""
    status = 0
    try:
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(request["ranks"]))
        signal.alarm(200)
        random.seed(rank)
        torch.manual_seed(0)
        globals()[request["job"]](**request["arguments"])
    except ringfeed.Error as error:
        report(f"{type(error).__name__}: {error}")
    except BaseException:
        traceback.print_exc()
        status = 1
    sys.stdout.flush()
    return status


def lead_job(request):
    """The ranks and their workers get a process group of their own, which is what a kill goes to."""
    os.setsid()
    os.chdir(request["folder"])
    log = os.open("log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.environ["JOB"] = str(os.getpid())
    others = [os.fork() or os._exit(run_rank(request, rank)) for rank in range(1, request["started"])]
    os._exit(run_rank(request, 0) or any(os.waitpid(pid, 0)[1] for pid in others))


def serve():
    gc.disable()  # a fifth of the time to import
    import accelerate  # noqa: F401
    import datasets  # noqa: F401
    import lightning  # noqa: F401
    import torch.distributed.checkpoint  # noqa: F401
    from transformers import Trainer  # noqa: F401

    gc.freeze()
    gc.enable()
    collapse_heap()
    for port, line in enumerate(sys.stdin, 20000):
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
        if not (leader := os.fork()):
            lead_job(json.loads(line))
        os.waitid(os.P_PID, leader, os.WEXITED | os.WNOWAIT)  # until it is reaped, the group's number stays ours
        os.killpg(leader, signal.SIGKILL)
        print(os.waitstatus_to_exitcode(os.waitpid(leader, 0)[1]), flush=True)


if __name__ == "__main__" and sys.argv[1:]:
    lightning_fit(**json.loads(sys.argv[1]))
elif __name__ == "__main__":
    serve()

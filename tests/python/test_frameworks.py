"""The torch loader under Lightning and Accelerate, and the examples."""

import json
import os
import subprocess
import sys

import lightning
import pytest
import torch
from conftest import ROOT
from support import write_script
from torch.utils import data

import ringfeed
import ringfeed.torch

pytestmark = pytest.mark.filterwarnings("ignore")
QUIET = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}


def run(*command, **keywords):
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, *map(str, command)]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False, **keywords)
    assert done.returncode == 0, done.stderr
    return done.stdout


class Recorder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.ones(())), []

    def training_step(self, batch):
        self.seen.append((self.current_epoch, batch.tolist()))
        return self.weight * 0

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


def fit(loader, folder, resume=None, **saving):
    model = Recorder()
    saver = lightning.pytorch.callbacks.ModelCheckpoint(folder, "{step}", save_top_k=-1, **saving)
    trainer = lightning.Trainer(max_epochs=3, callbacks=[saver], **QUIET)
    trainer.fit(model, loader, ckpt_path=resume and folder / f"step={resume}.ckpt")
    return model.seen


@pytest.mark.parametrize(
    ("step", "saving"), [(6, {"every_n_train_steps": 2}), (4, {"every_n_train_steps": 2}), (4, {})]
)
@pytest.mark.parametrize("seed", [7, None])
def test_lightning_resumes_in_mid_epoch_and_between_epochs(tmp_path, step, saving, seed):
    def loader():
        return ringfeed.torch.DataLoader(range(12), 3, shuffle=True, seed=seed)

    unbroken = fit(loader(), tmp_path, **saving)
    resumed = fit(loader(), tmp_path, resume=step, **saving)
    assert [epoch for epoch, _ in resumed] == [epoch for epoch, _ in unbroken[step:]]
    exact = len(resumed) if seed else -step % 4
    assert resumed[:exact] == unbroken[step:][:exact]


def test_lightnings_own_worker_init_fn_is_no_sign_of_sharding(tmp_path, monkeypatch):
    class Plain(data.IterableDataset):
        def __iter__(self):
            return iter(range(4))

    monkeypatch.setenv("PL_SEED_WORKERS", "1")
    loader = ringfeed.torch.DataLoader(Plain(), 4, num_workers=2)
    assert fit(loader, tmp_path) == [(epoch, [0, 1, 2, 3]) for epoch in range(3)]
    assert loader.worker_init_fn is not None


def test_a_rebuilt_loader_keeps_every_argument():
    from lightning.pytorch.utilities.data import _update_dataloader

    loader = ringfeed.torch.DataLoader(range(9), 2, True, num_workers="auto", seed=3, max_workers=5, wait="block")
    rebuilt = _update_dataloader(loader, data.SequentialSampler(range(9)))
    assert isinstance(rebuilt.num_workers, int) and repr(rebuilt.num_workers) == "auto"
    assert (type(rebuilt), rebuilt.seed, rebuilt.max_workers, rebuilt.wait) == (type(loader), 3, 5, "block")


def test_two_processes_under_lightning_and_accelerate(tmp_path):
    script = """
        import json, os, accelerate, lightning, torch, ringfeed.torch
        from lightning.pytorch.callbacks import ModelCheckpoint

        class Noisy(torch.utils.data.Dataset):
            def __len__(self): return 22
            def __getitem__(self, index): return index, torch.randint(1 << 62, ())

        class Recorder(lightning.LightningModule):
            def __init__(self):
                super().__init__()
                self.weight, self.seen = torch.nn.Parameter(torch.ones(())), []
            def training_step(self, batch):
                assert type(self.trainer.train_dataloader) is ringfeed.torch.DataLoader
                self.seen.append([column.tolist() for column in batch])
                return self.weight * 0
            def configure_optimizers(self): return torch.optim.SGD(self.parameters(), 0.1)

        def loader(workers): return ringfeed.torch.DataLoader(Noisy(), 3, shuffle=True, seed=7, num_workers=workers)

        def fit(workers, resume):
            model, saver = Recorder(), ModelCheckpoint(".", "{step}", save_top_k=-1, every_n_train_steps=2)
            trainer = lightning.Trainer(
                max_epochs=3, devices=2, strategy="ddp", accelerator="cpu", callbacks=[saver], logger=False)
            trainer.fit(model, loader(workers), ckpt_path=resume)
            return model.seen

        results = {"unbroken": fit(2, None), "resumed": fit(1, "step=6.ckpt")}

        accelerator = accelerate.Accelerator(cpu=True)
        first, second = (ringfeed.torch.prepare(accelerator, loader(workers)) for workers in (1, 0))
        results["gathered"], results["batches"] = [], []
        for step, (index, noise) in enumerate(first):
            results["gathered"] += accelerator.gather_for_metrics(index).tolist()
            results["batches"].append([index.tolist(), noise.tolist()])
            if step == 1:
                second.load_state_dict(first.state_dict())
        results["rest"] = [[column.tolist() for column in batch] for batch in second]
        results["loaded"] = first.stats().batches
        json.dump(results, open(f"{os.environ['RANK']}.json", "w"))
    """
    launcher = "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1"
    run(*launcher, write_script(tmp_path, script), cwd=tmp_path)
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    for epoch in range(3):
        steps = [step for rank in ranks for step in rank["unbroken"][4 * epoch : 4 * epoch + 4]]
        assert sorted(index for indices, _ in steps for index in indices) == list(range(22))
    noise = [number for rank in ranks for _, numbers in rank["unbroken"] for number in numbers]
    assert len(set(noise)) == 66
    for rank in ranks:
        assert rank["resumed"] == rank["unbroken"][6:]
        assert sorted(rank["gathered"]) == list(range(22))
        assert rank["rest"] == rank["batches"][2:] and rank["loaded"] == 4


@pytest.mark.parametrize(
    "arguments", [{"batch_size": 4, "shuffle": True}, {"batch_size": None}, {"batch_sampler": [[2], [0, 1]]}]
)
def test_accelerate_in_one_process_changes_no_batch(arguments):
    import accelerate

    def loader():
        return ringfeed.torch.DataLoader(torch.arange(10), num_workers=1, seed=1, **arguments)

    prepared = ringfeed.torch.prepare(accelerate.Accelerator(cpu=True), loader())
    assert [batch.tolist() for batch in prepared] == [batch.tolist() for batch in loader()]
    assert prepared.stats().batches == len(prepared)


def accuracy(output):
    return float(output.split()[-1])


def test_the_classifier_learns_and_resumes(tmp_path):
    command = ROOT / "examples/classifier.py", "--epochs", 1, "--checkpoint", tmp_path / "saved.pt"
    whole = run(*command)
    assert accuracy(whole) > 0.8 and run(*command) == whole


def test_the_lightning_classifier_learns(tmp_path):
    assert accuracy(run(ROOT / "examples/classifier_lightning.py", "--epochs", 1, cwd=tmp_path)) > 0.8


def test_partial_fit_learns_from_more_than_fits_in_memory(tmp_path):
    path = tmp_path / "rows.npy"
    output = run(ROOT / "examples/partial_fit.py", path, "--cap", 400)
    size = path.stat().st_size
    path.unlink()
    assert size > 400 * 10**6 and accuracy(output) > 0.95

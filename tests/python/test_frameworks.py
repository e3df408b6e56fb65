"""The torch loader under Lightning and Accelerate in one process, and the examples."""

import gc
import os
import pickle
import subprocess
import sys

import accelerate
import lightning
import numpy as np
import pytest
import torch
from accelerate import skip_first_batches
from conftest import ROOT
from support import children, flat, take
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


def fit(loader, folder, resume=None, model=None, **saving):
    model = model or Recorder()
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


def test_lightning_keeps_no_workers_of_an_earlier_epoch(tmp_path):
    class Counter(Recorder):
        def training_step(self, batch):
            counts.append(len(children()))
            return super().training_step(batch)

    counts = []
    gc.collect()
    gc.disable()
    try:
        fit(ringfeed.torch.DataLoader(range(4), 2, seed=7, num_workers=1), tmp_path, model=Counter())
    finally:
        gc.enable()
    assert len(set(counts)) == 1


def test_a_state_from_between_epochs_undoes_a_batch_that_was_read_before_it_was_loaded():
    class Rewinding(data.IterableDataset):
        place = 0

        def __iter__(self):
            while self.place < 4:
                self.place += 1
                yield self.place - 1
            self.place = 0

        def state_dict(self):
            return {"place": self.place}

        def load_state_dict(self, state):
            self.place = state["place"]

    first, second = (ringfeed.torch.DataLoader(Rewinding(), 2) for _ in range(2))
    flat(first)
    take(second, 1)
    second.load_state_dict(first.state_dict())
    assert flat(second) == [0, 1, 2, 3]


def test_a_rebuilt_loader_keeps_every_argument():
    from lightning.pytorch.utilities.data import _update_dataloader

    loader = ringfeed.torch.DataLoader(range(9), 2, True, num_workers="auto", seed=3, max_workers=5, wait="block")
    rebuilt = _update_dataloader(loader, data.SequentialSampler(range(9)))
    assert isinstance(rebuilt.num_workers, int) and repr(rebuilt.num_workers) == "auto"
    assert (type(rebuilt), rebuilt.seed, rebuilt.max_workers, rebuilt.wait) == (type(loader), 3, 5, "block")


def test_lightning_resumes_loaders_of_different_lengths(tmp_path):
    class Both(Recorder):
        def training_step(self, batch):
            return super().training_step(torch.cat(batch))

    def loaders():
        return [ringfeed.torch.DataLoader(range(count), 2, shuffle=True, seed=7) for count in (10, 4)]

    unbroken = fit(loaders(), tmp_path, model=Both(), every_n_train_steps=1)
    for step in 3, 5, 7:
        assert fit(loaders(), tmp_path, step, Both()) == unbroken[step:]


def test_an_unknown_release_of_a_framework_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(lightning, "__version__", "3.0.0")
    monkeypatch.setattr(accelerate, "__version__", "2.0.0")
    with pytest.raises(ringfeed.UnsupportedError, match=r"lightning 3\.0\.0"):
        fit(ringfeed.torch.DataLoader(range(4)), tmp_path)
    with pytest.raises(ringfeed.UnsupportedError, match=r"accelerate 2\.0\.0"):
        prepared(range(4))


def accelerator(**configuration):
    return accelerate.Accelerator(cpu=True, dataloader_config=accelerate.DataLoaderConfiguration(**configuration))


def prepared(dataset, under=None, **arguments):
    return ringfeed.torch.prepare(under or accelerator(), ringfeed.torch.DataLoader(dataset, 4, **arguments))


@pytest.mark.parametrize("workers", [0, 1, "auto"])
def test_accelerates_seedable_sampler_sets_the_order_in_every_epoch(workers):
    seedable = accelerator(use_seedable_sampler=True, data_seed=1)
    theirs = seedable.prepare(data.DataLoader(range(16), 4, shuffle=True))
    ours = prepared(range(16), seedable, shuffle=True, num_workers=workers)
    assert [flat(ours) for _ in range(3)] == [flat(theirs) for _ in range(3)]


def test_a_state_resumes_under_the_seedable_sampler_which_moves_on_as_soon_as_the_workers_have_drained_it():
    first, second = (
        prepared(range(16), accelerator(use_seedable_sampler=True, data_seed=1), shuffle=True, num_workers=2)
        for _ in range(2)
    )
    flat(first)
    batches = iter(first)
    take(batches, 2)
    second.load_state_dict(first.state_dict())
    assert flat(second) + flat(second) == flat(batches) + flat(first)


@pytest.mark.parametrize("skipped", [0, 3, 4])
@pytest.mark.parametrize("kind", ["map", "iterable"])
def test_after_skipped_batches_come_the_rest_of_the_epoch_and_then_the_next(kind, skipped):
    def loader():
        source = ringfeed.from_arrays({"n": np.arange(16)}, mode=kind)
        return prepared(source, shuffle=True, seed=7, collate_fn=lambda rows: torch.tensor([row["n"] for row in rows]))

    unbroken, resumed = loader(), loader()
    rest = skip_first_batches(resumed, skipped)
    assert len(rest) == 4 - skipped and isinstance(rest, ringfeed.torch.DataLoader)
    assert flat(rest) + flat(resumed) == (flat(unbroken) + flat(unbroken))[4 * skipped :]


def test_other_loaders_are_skipped_as_accelerate_does_it():
    prepared(range(4))
    assert flat(skip_first_batches(data.DataLoader(range(6), 2), num_batches=1)) == [2, 3, 4, 5]


def test_a_prepared_loader_goes_on_to_the_next_epoch_after_a_break():
    loader, alone = prepared(range(16), shuffle=True, seed=7), ringfeed.torch.DataLoader(range(16), 4, True, seed=7)
    assert [flat(take(loader, 1)) for _ in range(3)] == [flat(take(alone, 1)) for _ in range(3)]


def test_a_look_from_within_a_prepared_loop_leaves_its_place_alone():
    loader = ringfeed.torch.prepare(accelerate.Accelerator(cpu=True), ringfeed.torch.DataLoader(range(12), 2, seed=0))
    for step, _ in enumerate(loader):
        if step % 2 == 0:
            next(iter(loader))
        state = loader.state_dict()
        assert (state["epoch"], state["batches"]) == divmod(step + 1, 6)


def test_skipping_all_of_an_epoch_that_was_saved_at_its_last_batch_spares_the_next():
    def make():
        loader = ringfeed.torch.DataLoader(range(12), 4, True, seed=0)
        return ringfeed.torch.prepare(accelerate.Accelerator(cpu=True), loader)

    first, second = make(), make()
    second.load_state_dict([first.state_dict() for _ in first][-1])
    assert [flat(skip_first_batches(second, 3)), flat(second)] == [[], flat(first)]


def test_a_prepared_loader_can_be_pickled():
    accelerate.state.GradientState._reset_state()  # it has weak references to loaders that other tests have left early
    loader = prepared(range(16), shuffle=True, seed=7)
    flat(loader)
    copy = pickle.loads(pickle.dumps(loader))
    assert flat(skip_first_batches(copy, 1)) == flat(loader)[4:]


def test_a_prepared_loader_can_be_run_through_from_within_its_own_loop():
    loader = prepared(range(16))
    assert [(batch.tolist(), flat(loader)) for batch in loader] == [
        (list(range(first, first + 4)), list(range(16))) for first in range(0, 16, 4)
    ]


def test_real_size_is_that_of_the_batch_in_hand_though_accelerate_reads_ahead():
    loader = prepared(range(6))
    assert [loader.real_size for _ in loader] == [4, 2]


def test_origins_and_progress_are_of_the_batch_in_hand_though_the_trainer_reads_ahead(tmp_path):
    def note(loader, batch):
        assert [row[0].record for row in loader.origins()] == batch["n"].tolist()
        counts.append(loader.progress()["data"].samples)

    class Noting(Recorder):
        def training_step(self, batch):
            note(self.trainer.train_dataloader, batch)
            return self.weight * 0

    counts, source = [], ringfeed.from_arrays({"n": np.arange(12)}).filter([("n", ">", 1)])
    loader = prepared(source)
    for batch in loader:
        note(loader, batch)
    fit(ringfeed.torch.DataLoader(source, 4), tmp_path, model=Noting())
    assert counts == [4, 8, 10, 4, 8, 10, 14, 18, 20, 24, 28, 30]


def test_an_evaluation_that_stopped_early_is_not_resumed_in_its_middle(tmp_path):
    def loaders():
        under = accelerator()
        return under, prepared(range(12), under, seed=7), prepared(range(12), under, seed=7)

    under, training, evaluation = loaders()
    for _ in training:
        take(evaluation, 1)
        under.save_state(tmp_path)
        break
    under, training, evaluation = loaders()
    under.load_state(tmp_path)
    assert (flat(training), flat(evaluation)) == (list(range(4, 12)), list(range(12)))


@pytest.mark.parametrize(
    "arguments", [{"batch_size": 4, "shuffle": True}, {"batch_size": None}, {"batch_sampler": [[2], [0, 1]]}]
)
def test_accelerate_in_one_process_changes_no_batch(arguments):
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


def test_lightning_learns_from_the_soft_labels_of_mixup_and_cutmix():
    class Classifier(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.linear = torch.nn.Linear(3, 3)

        def training_step(self, batch):
            images, labels = batch
            assert labels.shape == (len(images), 3)
            return torch.nn.functional.cross_entropy(self.linear(images.mean((2, 3))), labels)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 2)

    labels = np.arange(96) % 3
    images = np.broadcast_to(255 * np.eye(3, dtype=np.uint8)[labels][:, None, None], (96, 8, 8, 3))
    blends = [{"op": name, "num_classes": 3} for name in ("MixUp", "CutMix")]
    recipe = [{"op": "ToTensor"}, {"op": "RandomChoice", "transforms": blends}]
    loader = ringfeed.torch.DataLoader(ringfeed.from_arrays(images, labels).augment(recipe), 8, True, seed=0)
    model = Classifier()
    lightning.Trainer(max_epochs=3, enable_checkpointing=False, **QUIET).fit(model, loader)
    assert model.linear(torch.eye(3)).argmax(1).tolist() == [0, 1, 2]

from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from toys import SMALL, make_checkpoint, make_rows, write_csv

from sacin.errors import SacinError
from sacin.files import read_json
from sacin.nn.saved import load_network
from sacin.params import load_settings
from sacin.stages.graph import run_stage
from sacin.training.batches import epoch_batches
from sacin.training.checkpoint import Checkpoint
from sacin.training.complex_rows import ComplexBuffer, ComplexityThreshold, ComplexRows
from sacin.training.loop import Trainer
from sacin.training.schedule import auto_epochs, rate_factor


@pytest.mark.parametrize(("classes", "share"), [(2, 0.1), (2, 0.3), (50, 0.1)])
@pytest.mark.parametrize("margin", [1.0, 12.0], ids=["unsure", "memorised"])
def test_alpha_reaches_its_share(classes, share, margin):
    torch.manual_seed(0)
    threshold = ComplexityThreshold(classes, share)

    def draw(rows):
        return torch.randn(rows, classes) + margin * torch.eye(classes)[0]

    shares = [threshold(draw(32)).float().mean() for _ in range(700)]
    assert np.mean(shares[-300:]) == pytest.approx(share, abs=0.01)
    norms = draw(20_000).double().softmax(-1).norm(dim=-1)
    assert (norms < threshold.alpha).float().mean() == pytest.approx(share, abs=0.08)


def test_a_real_run_sends_its_share_of_rows_to_the_enhancer(finished_run):
    history = read_json(finished_run / "history.json")
    shares = [step["complex_share"] for step in history if "complex_share" in step]
    assert np.mean(shares[len(shares) // 2 :]) == pytest.approx(0.1, abs=0.03)
    assert list(history[len(shares)]) == ["loss2"]  # the buffer's remainder
    trained = load_network(finished_run / "trained/backbone")
    assert trained.enhancer.head.local_weight.item() != 1


def test_the_buffer_keeps_order_and_drops_spare_padding():
    def rows(length, classes):
        count = len(classes)
        hidden, mask = torch.ones(count, length, 2), torch.ones(count, length)
        return ComplexRows(hidden, mask, torch.zeros(count, 3), torch.tensor(classes))

    buffer = ComplexBuffer()
    buffer.add(rows(2, [0, 1]))
    buffer.add(rows(4, [2]))
    buffer.add(rows(3, [1]))
    first = buffer.pop(3)
    assert first.classes.tolist() == [0, 1, 2]
    assert first.mask.sum(1).tolist() == [2, 2, 4]
    assert buffer.pop(3).hidden.shape == (1, 3, 2)
    assert len(buffer) == 0


def test_batches_cover_each_row_once_with_little_padding():
    lengths = np.random.default_rng(0).integers(5, 200, 5000)
    batches = epoch_batches(lengths, 32, seed=0, epoch=0)
    assert sorted(np.concatenate(batches)) == list(range(5000))
    assert sum(len(rows) * lengths[rows].max() for rows in batches) < 1.05 * lengths.sum()
    assert not np.array_equal(batches[0], epoch_batches(lengths, 32, seed=0, epoch=1)[0])


def test_the_rate_rises_then_falls():
    assert [rate_factor(step, 6, 1 / 3) for step in range(6)] == [0.5, 1, 1, 0.75, 0.5, 0.25]
    assert rate_factor(0, 1, 0.1) == 1


def train(folder, backbone, *overrides, rows=200):
    settings = load_settings(
        None, [*SMALL, f"model.backbone={backbone}", "train.checkpoint_seconds=0", *overrides]
    )
    folder.mkdir(exist_ok=True)
    data = write_csv(folder / "toy.csv", make_rows(rows))
    run_stage("ingest", folder, settings, data=str(data), test=None)
    run_stage("profile", folder, settings)
    run_stage("train", folder, settings)
    weights = [path.read_bytes() for path in sorted(folder.glob("trained/*/*.safetensors"))]
    assert weights
    return weights


def test_the_seed_decides_the_weights(tmp_path, backbone):
    assert (
        train(tmp_path, backbone)
        == train(tmp_path, backbone)
        != train(tmp_path, backbone, "seed=1")
    )


@contextmanager
def interrupted(phase):
    save = Checkpoint.save

    def save_and_stop(checkpoint, state, finished=False):
        save(checkpoint, state, finished)
        if checkpoint.path.stem == phase and len(state.history) == 7:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", save_and_stop)
        yield


@pytest.fixture
def steps_taken(monkeypatch):
    """The recipe of each step."""
    taken, step = [], Trainer._step

    def counted(trainer, *arguments):
        taken.append(type(trainer._state.recipe).__name__)
        return step(trainer, *arguments)

    monkeypatch.setattr(Trainer, "_step", counted)
    return taken


@pytest.mark.parametrize("phase", ["ternary_student", "heads", "student", "tiny_model"])
def test_a_run_killed_in_a_later_phase_repeats_no_step(tmp_path, steps_taken, phase):
    backbone = make_checkpoint(tmp_path / "backbone", layers=2)
    choices = ["model.ternary=true", "model.tiny=prado", "train.tiny_epochs=4"]
    choices += ["train.student_epochs=5"]
    unbroken = train(tmp_path / "clean", backbone, *choices)
    steps = steps_taken.copy()
    with interrupted(phase):
        train(tmp_path / "run", backbone, *choices)
    assert train(tmp_path / "run", backbone, *choices) == unbroken
    assert steps_taken == steps * 2


def test_methods_share_a_fine_tune_through_the_phase_cache(tmp_path, steps_taken):
    backbone, cache = (
        make_checkpoint(tmp_path / "backbone", 2),
        f"train.phase_cache={tmp_path}/kept",
    )
    alone = train(tmp_path, backbone, "method=fastbert")
    train(tmp_path, backbone, "method=deebert", cache)
    steps_taken.clear()
    assert train(tmp_path, backbone, "method=fastbert", cache) == alone
    assert set(steps_taken) == {"SelfDistillation"}


@pytest.mark.parametrize("change", ["nothing", "settings", "seed", "data", "backbone", "damage"])
def test_a_checkpoint_serves_only_its_own_run(tmp_path, steps_taken, change):
    backbone, folder = make_checkpoint(tmp_path / "backbone", layers=2), tmp_path / "run"
    with interrupted("backbone"):
        train(folder, backbone)

    overrides = {"settings": ["train.weight_decay=0"], "seed": ["seed=1"]}.get(change, [])
    rows = 220 if change == "data" else 200
    if change == "backbone":
        make_checkpoint(backbone, layers=2, seed=1)
    if change == "damage":
        (folder / ".sacin-checkpoints/backbone.safetensors").write_bytes(b"half")
    steps_taken.clear()
    second = train(folder, backbone, *overrides, rows=rows)
    steps = len(read_json(folder / "history.json"))
    assert steps - len(steps_taken) == (7 if change == "nothing" else 0)
    assert second == train(tmp_path / "clean", backbone, *overrides, rows=rows)
    assert not (folder / ".sacin-checkpoints").exists()


@pytest.mark.slow
@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="reads Linux's list of mappings")
def test_a_resumed_checkpoint_is_not_mapped_when_it_is_replaced(tmp_path, monkeypatch):
    backbone = make_checkpoint(tmp_path / "backbone", layers=2)
    with interrupted("backbone"):
        train(tmp_path, backbone)
    mapped, save = {}, Checkpoint.save

    def look_and_save(checkpoint, state, finished=False):
        if checkpoint.path.stem == "backbone":  # the phase that resumes
            mapped[len(state.history)] = str(checkpoint.path) in Path("/proc/self/maps").read_text()
        save(checkpoint, state, finished)

    monkeypatch.setattr(Checkpoint, "save", look_and_save)
    train(tmp_path, backbone)
    assert (min(mapped), any(mapped.values())) == (8, False)


def test_divergence_stops_the_run(tmp_path, backbone):
    with pytest.raises(SacinError, match="no longer finite"):
        train(tmp_path, backbone, "train.learning_rate=1.0e+30")
    assert not (tmp_path / "trained").exists()


@pytest.mark.parametrize(
    ("rows", "classes", "epochs"),
    [(40, 2, 12), (320, 2, 10), (3000, 2, 2), (15_000, 150, 5), (300_000, 150, 1)],
)
def test_the_automatic_epochs(rows, classes, epochs):
    assert auto_epochs(np.arange(rows) % classes, batch_size=16) == epochs

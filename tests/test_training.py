import logging

import numpy as np
import pytest
import torch
from toys import SMALL, make_checkpoint, make_rows, write_csv

from sacin.config import TrainSettings, load_settings
from sacin.errors import SacinError
from sacin.files import read_json
from sacin.nn.network import Network
from sacin.nn.pretrained import load_encoder
from sacin.stages.graph import run_stage
from sacin.training.batches import TrainingBatch, epoch_batches
from sacin.training.checkpoint import Checkpoint
from sacin.training.complex_rows import ComplexBuffer, ComplexityThreshold, ComplexRows
from sacin.training.dual_loss import DualLoss
from sacin.training.loop import rate_factor


def test_each_loss_reaches_only_its_own_parameters(backbone):
    torch.manual_seed(0)
    network = Network(load_encoder(str(backbone)), 3, 16, 3)
    torch.nn.init.normal_(network.enhancer.head.classifier.output.weight)
    recipe = DualLoss(network, TrainSettings(batch_size=4))
    recipe.threshold.stretched.data += 20  # every row is complex
    ids = torch.randint(5, 25, (4, 6))
    terms = recipe(TrainingBatch(ids, ids * 0, torch.ones(4, 6), torch.tensor([0, 1, 2, 0]))).terms
    parameters = dict(network.named_parameters())

    def reached(term):
        gradients = torch.autograd.grad(
            terms[term], list(parameters.values()), allow_unused=True, retain_graph=True
        )
        return {name for name, g in zip(parameters, gradients, strict=True) if g is not None}

    def named(*prefixes):
        return {name for name in parameters if name.startswith(prefixes)}

    assert reached("loss1") == named("embeddings", "blocks", "heads.5")
    assert reached("loss2") == named("enhancer")
    assert reached("inner_heads_loss") == named("heads") - named("heads.5")
    # Clipping is by group, so a group that mixed them would let one loss scale the other's step.
    enhancer = set(network.enhancer.parameters())
    assert all(len({p in enhancer for p in group.parameters}) == 1 for group in recipe.groups())
    assert sum(len(group.parameters) for group in recipe.groups()) == len(parameters)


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
    assert list(history[-1]) == ["loss2"]  # the buffer's remainder
    trained = Network.load(finished_run / "trained/backbone")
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
    return (folder / "trained/backbone/weights.safetensors").read_bytes()


def test_the_seed_decides_the_weights(tmp_path, backbone):
    assert (
        train(tmp_path, backbone)
        == train(tmp_path, backbone)
        != train(tmp_path, backbone, "seed=1")
    )


@pytest.mark.parametrize("change", ["nothing", "settings", "seed", "data", "backbone", "damage"])
def test_a_checkpoint_serves_only_its_own_run(tmp_path, monkeypatch, caplog, change):
    backbone, folder = make_checkpoint(tmp_path / "backbone", layers=2), tmp_path / "run"
    save = Checkpoint.save

    def save_and_stop(checkpoint, state):
        save(checkpoint, state)
        if len(state.history) == 7:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save", save_and_stop)
        train(folder, backbone)

    overrides = {"settings": ["train.weight_decay=0"], "seed": ["seed=1"]}.get(change, [])
    rows = 220 if change == "data" else 200
    if change == "backbone":
        make_checkpoint(backbone, layers=2, seed=1)
    if change == "damage":
        (folder / "checkpoint.safetensors").write_bytes(b"half")
    monkeypatch.setattr(logging.getLogger("sacin"), "handlers", [caplog.handler])
    with caplog.at_level(logging.INFO, "sacin"):
        second = train(folder, backbone, *overrides, rows=rows)
    assert ("resuming after step 7" in caplog.text) == (change == "nothing")
    assert second == train(tmp_path / "clean", backbone, *overrides, rows=rows)
    assert not (folder / "checkpoint.safetensors").exists()


def test_divergence_stops_the_run(tmp_path, backbone):
    with pytest.raises(SacinError, match="no longer finite"):
        train(tmp_path, backbone, "train.learning_rate=1.0e+30")
    assert not (tmp_path / "trained").exists()

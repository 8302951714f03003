"""MiniLM on real movie reviews. Needs the model hub and the package index, or their caches."""

import os

import numpy as np
import pytest

import sacin
from sacin.data.dataset import Dataset
from sacin.data.profile import ENGLISH_BACKBONE
from sacin.nn.pretrained import load_encoder
from sacin.params import load_settings
from sacin.reporting.statistics import paired_difference
from sacin.routing.policies import Thresholds
from sacin.stages.graph import run_stage


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("real")
    # No fp32 fall-back, so that it is int8 that is tested.
    caps = [
        "data.max_test_rows=1200",
        "data.max_train_rows=1500",
        "data.max_selection_rows=50",
        "export.min_agreement=0",
    ]
    settings = load_settings(None, [*caps, "train.epochs=1", "train.student_epochs=2"])
    try:
        run_stage("ingest", folder, settings, data="movie_reviews", test=None)
        load_encoder(ENGLISH_BACKBONE)
    except sacin.SacinError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"needs a download: {error}")
    for stage in ("profile", "train", "export"):
        run_stage(stage, folder, settings)
    return folder


def test_movie_reviews(folder):
    summary = Dataset.load(folder / "splits").summary
    assert (summary["rows"], list(summary["labels"])) == (12_808, ["fresh", "rotten"])


def test_int8_agrees_with_fp32_and_loses_no_accuracy(folder):
    test = Dataset.load(folder / "splits").splits["test"]
    int8, fp32 = (
        np.array(
            [p.label for p in sacin.load(folder / "exported", backend=name).predict(test["text"])]
        )
        for name in ("onnx", "torch")
    )
    truth = test["label"].to_numpy()
    assert np.mean(fp32 == truth) > 0.72
    assert np.mean(int8 == fp32) >= 0.985
    assert paired_difference(int8 == truth, fp32 == truth)["difference_interval"][1] > 0


def test_the_student_follows_the_encoder_at_a_fifth_of_its_flops(folder):
    model = sacin.load(folder / "exported")
    recording = model.scheduler.record(Dataset.load(folder / "splits").texts("test")[:400])
    student = Thresholds(thresholds={}, last=recording.submodels[1].last_step.name)
    policies = student, model.manifest.points["full"].policy
    own, full = (recording.flops(policy, recording.replay(policy)).sum() for policy in policies)
    assert own < 0.21 * full
    assert np.mean(recording.replay(student).classes == recording.reference) > 0.85


def test_no_head_depends_on_the_batch(folder):
    texts = Dataset.load(folder / "splits").texts("test")[:60]
    scheduler = sacin.load(folder / "exported").scheduler
    together = scheduler.record(texts).arrays
    for row, text in enumerate(texts):
        for name, alone in scheduler.record([text]).arrays.items():
            np.testing.assert_allclose(alone[0], together[name][row], atol=1e-4)

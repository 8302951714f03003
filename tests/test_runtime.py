import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import numpy as np
import pytest
from toys import make_rows

import sacin
from sacin.data.dataset import Dataset
from sacin.files import read_json, write_json
from sacin.hardware import usable_cpus
from sacin.routing.recording import Recording
from sacin.runtime.batches import calls_for, pools_of
from sacin.runtime.classifier import Classifier, open_cascade
from sacin.runtime.onnx_backend import OnnxBackend

TEXTS = [text for text, _ in make_rows(150, seed=9)]


def assert_same(actual, expected):
    decisions = [[(p.label, p.route, p.layers) for p in side] for side in (actual, expected)]
    assert decisions[0] == decisions[1]
    confidences = [[p.confidence for p in side] for side in (actual, expected)]
    np.testing.assert_allclose(*confidences, atol=1e-5)


@pytest.mark.parametrize("point", ["paper", "fast", "full"])
def test_served_routes_equal_replayed_routes(finished_run, classifier, point):
    manifest = classifier.manifest
    recording = Recording.load(finished_run / "logits/test.npz", manifest.submodels)
    replayed = recording.replay(manifest.points[point].policy)
    served = classifier.predict(Dataset.load(finished_run / "splits").texts("test"), point)
    assert [p.route for p in served] == replayed.routes.tolist()
    assert [p.layers for p in served] == replayed.layers.tolist()
    assert [p.label for p in served] == [manifest.labels[c] for c in replayed.classes]
    routes = {"paper": {"exit", "full", "enhanced"}, "fast": {"tiny"}, "full": {"full"}}
    assert {p.route for p in served} >= routes[point]


@pytest.mark.parametrize("backend", ["onnx", "torch"])
def test_a_row_does_not_depend_on_its_batch(finished_run, monkeypatch, backend):
    classifier = sacin.load(finished_run / "model", backend=backend)
    alone = [classifier.predict([text])[0] for text in TEXTS]
    assert_same(classifier.predict(TEXTS), alone)
    assert_same(classifier.predict(TEXTS[::-1])[::-1], alone)
    # One batch, padded to a text of the maximum length.
    monkeypatch.setattr("sacin.runtime.batches.calls_for", lambda n, *_: [slice(0, len(n))])
    assert_same(classifier.predict([*TEXTS, "spy " * 100])[:-1], alone)


def test_rows_leave_the_batch_as_they_stop(classifier, monkeypatch):
    calls, run = [], OnnxBackend.run

    def counting(backend, part, *inputs):
        calls.append((part, len(inputs[0])))
        return run(backend, part, *inputs)

    monkeypatch.setattr(OnnxBackend, "run", counting)
    predictions = classifier.predict(TEXTS)
    layers_run = sum(rows for part, rows in calls if "blocks" in part)
    assert layers_run == sum(p.layers for p in predictions)
    assert not {"heads.0", "heads.1"} & {part for part, _ in calls}


@pytest.mark.parametrize("seed", range(5))
def test_batches_are_bounded_by_tokens(seed):
    lengths = np.random.default_rng(seed).integers(2, 300, 400)
    descending = np.sort(lengths)[::-1]
    calls = [descending[rows] for rows in calls_for(descending, 256)]
    assert np.concatenate(calls).tolist() == descending.tolist()
    assert all(len(call) == 1 or len(call) * call.max() <= 256 for call in calls)
    pools = pools_of(lengths, 256, workers=2, repacks=True)
    assert sorted(np.concatenate(pools)) == list(range(400))


def test_a_small_input_is_shared_among_the_workers():
    pools = pools_of(np.full(8, 10), 1000, workers=4, repacks=True)
    assert [len(pool) for pool in pools] == [2] * 4


def test_one_long_row_does_not_widen_a_pool_of_short_ones():
    lengths = np.array([512, *[3] * 10_000])
    pools = pools_of(lengths, 384, workers=2, repacks=True)
    assert max(len(pool) * lengths[pool].max() for pool in pools) <= 16 * 384


def test_the_survivors_of_several_calls_share_one(finished_run, monkeypatch):
    classifier, parts, run = sacin.load(finished_run / "model", threads=1), [], OnnxBackend.run
    monkeypatch.setattr(OnnxBackend, "run", lambda *a: parts.append(a[1]) or run(*a))
    enhanced = [p.route == "enhanced" for p in classifier.predict(TEXTS * 8)]
    assert sum(enhanced) > 40
    assert 0 < parts.count("enhancer.blocks.0") < parts.count("blocks.0") / 3


def test_half_precision_gives_fp32s_answers(finished_run, classifier):
    folder, manifest = finished_run / "model", classifier.manifest
    half, single = (
        Classifier(
            manifest, open_cascade(folder, manifest.submodels, 3, 1, "torch", "cpu", is_half)
        )
        for is_half in (True, False)
    )
    pairs = list(zip(half.predict(TEXTS), single.predict(TEXTS), strict=True))
    assert np.mean([(a.label, a.layers) == (b.label, b.layers) for a, b in pairs]) >= 0.97
    assert 0 < np.median([abs(a.confidence - b.confidence) for a, b in pairs]) < 0.01


def test_a_stream_answers_before_it_reads_on(classifier):
    asked = count()
    next(classifier.stream("spy" for _ in asked))
    assert next(asked) == 1


def test_predictions(classifier):
    spy, long, empty, odd = classifier.predict(
        ["spy agent gadget", "void " * 10**6, "", "\ud800\0"]
    )
    assert (spy.label, spy.truncated) == ("007", False)
    assert (long.label, long.truncated) == ("NA", True)
    for prediction in (spy, long, empty, odd):
        assert sum(prediction.probabilities.values()) == pytest.approx(1)
        assert prediction.probabilities[prediction.label] == prediction.confidence
    assert [p.truncated for p in classifier.predict(["a " * 46, "a " * 47])] == [False, True]
    assert classifier.predict([]) == []


def test_threads_may_share_a_classifier(classifier):
    with ThreadPoolExecutor(4) as pool:
        for predictions in pool.map(classifier.predict, [TEXTS] * 8):
            assert_same(predictions, classifier.predict(TEXTS))


@pytest.mark.parametrize(
    ("texts", "point", "message"),
    [
        ("spy", None, "list of texts"),
        (["spy", None], None, "input 1 is a NoneType"),
        ([("spy", "agent")], None, "takes a string"),
        (["spy"], "quick", "it has paper, fast, full"),
    ],
)
def test_bad_calls_are_refused(classifier, texts, point, message):
    with pytest.raises(sacin.SacinError, match=message):
        classifier.predict(texts, point)


@pytest.mark.parametrize(
    "name", ["model.json", "backbone/tokenizer.json", "backbone/blocks.2.onnx"]
)
def test_a_damaged_folder_is_refused(finished_run, tmp_path, name):
    folder = shutil.copytree(finished_run / "model", tmp_path / "model")
    (folder / name).write_bytes((folder / name).read_bytes()[:200])
    with pytest.raises(sacin.SacinError, match="damaged"):
        sacin.load(folder)


def test_a_newer_format_and_the_wrong_folder_are_named(finished_run, tmp_path):
    write_json(
        tmp_path / "model.json",
        read_json(finished_run / "model/model.json") | {"format_version": 99},
    )
    with pytest.raises(sacin.SacinError, match="upgrade sacin"):
        sacin.load(tmp_path)
    with pytest.raises(sacin.SacinError, match="did you mean"):
        sacin.load(finished_run)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 16),
        ({"cpu.max": "max 100000\n"}, 16),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "6400000 100000\n"}, 16),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 16),
    ],
)
def test_threads_follow_the_affinity_and_the_quota(tmp_path, monkeypatch, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert usable_cpus(tmp_path) == expected

import numpy as np
import pytest
from scipy import optimize, stats
from toys import behind_a_small_model, make_recording, make_rows, make_submodel, write_csv

import sacin
from sacin.data.dataset import Dataset
from sacin.files import read_json
from sacin.routing.calibration import Guarantee
from sacin.routing.candidates import ValidationSet, candidates
from sacin.routing.cascade import Part, Submodel
from sacin.routing.certificate import CalibrationSet, certify, disagreement_p_value, loss_p_value
from sacin.routing.policies import FullDepth, StopAt, Thresholds
from sacin.routing.recording import Recording


def guarantee(rows, measure="accuracy", budget=0.01, recall=None):
    return Guarantee(
        measure=measure, budget=budget, confidence=0.9, recall_budget=recall or {}, rows=rows
    )


def paired(rows, fixed, broken):
    """Which rows the candidate gets right, and which the reference does."""
    place = np.arange(rows)
    return ~((fixed <= place) & (place < fixed + broken)), place >= fixed


@pytest.mark.parametrize(("rows", "fixed", "broken"), [(500, 3, 6), (2000, 20, 20), (90, 1, 9)])
def test_tangos_test_uses_the_constrained_maximum_likelihood(rows, fixed, broken):
    def surprise(q):
        counts = [fixed, broken, rows - fixed - broken]
        return -stats.multinomial.logpmf(counts, rows, [q, q + 0.01, 0.99 - 2 * q])

    q = optimize.minimize_scalar(surprise, bounds=(0, 0.4), options={"xatol": 1e-10}).x
    z = (fixed - broken + rows * 0.01) / (rows * (2 * q + 0.01 - 0.01**2)) ** 0.5
    assert loss_p_value(*paired(rows, fixed, broken), 0.01) == pytest.approx(stats.norm.sf(z), 1e-4)


def test_the_disagreement_test_is_exact():
    expected = 0.99**300 + 300 * 0.01 * 0.99**299
    assert disagreement_p_value(np.arange(300) < 1, 0.01) == pytest.approx(expected)


def from_classes(by_layer):
    return make_recording(np.eye(2)[np.array(by_layer, int)])


# By layer: the shares of rows that it breaks and fixes. Layer 3 is just over either budget.
SIMULATED = {
    "accuracy": {1: (0.05, 0.02), 2: (0.025, 0.012), 3: (0.0181, 0.008), 4: (0.008, 0.004)},
    "disagreement": {1: (0.03, 0), 2: (0.013, 0), 3: (0.0101, 0), 4: (0.004, 0)},
}


@pytest.mark.parametrize("measure", SIMULATED)
def test_the_guarantee_is_broken_in_about_a_tenth_of_calibrations_at_most(measure):
    generator, rows, chosen = np.random.default_rng(0), 1000, []
    ordered = [StopAt(layer=layer) for layer in (4, 3, 2, 1)]
    for _ in range(1000):
        draw = generator.random(rows)  # the truth is class 1, and `full` is right under 0.9
        inner = [
            (broken <= draw) & (draw < 0.9 + fixed) for broken, fixed in SIMULATED[measure].values()
        ]
        calibration_set = CalibrationSet(
            from_classes([*inner, draw < 0.9]), ["a", "b"], np.ones(rows, int)
        )
        chosen.append(
            getattr(certify(ordered, calibration_set, guarantee(rows, measure)).policy, "layer", 5)
        )
    assert 30 <= np.sum(np.array(chosen) <= 3) <= 120
    assert np.mean(np.array(chosen) <= 4) > 0.5


def test_a_candidate_with_no_loss_usually_passes():
    counts = np.random.default_rng(0).multinomial(2000, [0.01, 0.01, 0.98], 1000)
    passes = [
        loss_p_value(*paired(2000, fixed, broken), 0.01) <= 0.1 for fixed, broken, _ in counts
    ]
    assert np.mean(passes) >= 0.8


def test_nothing_after_the_first_failure_counts():
    truth = np.ones(1000, int)
    calibration_set = CalibrationSet(
        from_classes([truth, 0 * truth, truth, truth]), ["a", "b"], truth
    )
    ordered = [StopAt(layer=layer) for layer in (3, 2, 1)]
    assert certify(ordered, calibration_set, guarantee(1000)).policy == StopAt(layer=3)


@pytest.mark.parametrize(("measure", "needed"), [("accuracy", 163), ("disagreement", 230)])
def test_with_too_few_rows_fast_is_full_and_says_how_many_it_needs(measure, needed):
    def fitted(rows):
        truth = np.ones(rows, int)
        full = np.arange(rows) >= (5 if measure == "accuracy" else 0)  # fixes do not excuse it
        calibration_set = CalibrationSet(from_classes([truth, full]), ["a", "b"], truth)
        return certify([StopAt(layer=1)], calibration_set, guarantee(rows, measure))

    assert fitted(needed).policy == StopAt(layer=1)
    assert fitted(needed - 1).policy == FullDepth()
    assert f"needs at least {needed} calibration rows" in fitted(needed - 1).guarantee.in_words()


def test_a_recall_budget_guards_a_rare_class():
    truth = np.arange(10_000) < 200
    misses_a_tenth = truth & (np.arange(10_000) >= 20)
    calibration_set = CalibrationSet(
        from_classes([misses_a_tenth, truth, truth]), ["a", "rare"], truth * 1
    )

    def fitted(**recall):
        return certify(
            [StopAt(layer=2), StopAt(layer=1)], calibration_set, guarantee(10_000, recall=recall)
        )

    assert (fitted().policy.layer, fitted(rare=0.02).policy.layer) == (1, 2)
    assert (
        "327 calibration rows of that class, and has 200" in fitted(rare=0.005).guarantee.in_words()
    )


def fitted_on(recording, truth=None):
    return candidates(ValidationSet(recording, truth), "accuracy")


def margins(*by_layer):
    return np.stack([np.zeros_like(by_layer), np.array(by_layer)], -1)


def test_candidates_skip_a_head_that_knows_nothing_and_cap_the_depth_at_one_that_knows_all():
    generator = np.random.default_rng(0)
    sign = generator.choice([-1.0, 1.0], 1000)
    half_sure = np.where(generator.random(1000) < 0.5, 12 * sign, generator.normal(0, 0.1, 1000))
    recording = make_recording(margins(generator.normal(0, 0.1, 1000), half_sure, *[14 * sign] * 4))
    safest, *_, boldest = fitted_on(recording)
    assert (list(safest.thresholds), safest.last) == (["backbone2"], "backbone3")
    outcome = recording.replay(safest)
    assert (outcome.layers == np.where(abs(half_sure) > 1, 2, 3)).all()
    assert recording.replay(boldest).layers.mean() < outcome.layers.mean()


@pytest.mark.parametrize(("sure_share", "is_run"), [(0.5, True), (0.05, False)])
def test_a_model_in_front_runs_only_if_it_repays_its_cost(sure_share, is_run):
    generator = np.random.default_rng(0)
    sign, noise = generator.choice([-1.0, 1.0], 1000), generator.normal(0, 0.1, (12, 1000))
    small = np.where(generator.random(1000) < sure_share, 12 * sign, noise[0])
    # It costs a twelfth of the backbone.
    cascade = behind_a_small_model(
        make_recording(margins(*noise[1:], 14 * sign)), margins(small)[0]
    )
    assert ("small2" in fitted_on(cascade)[0].thresholds) == is_run


def behind_a_tiny_model(backbone, logits):
    step = make_submodel("tiny", 1, 0).steps[0]
    free = {"route": "tiny", "layer": 0, "block": Part(name="block")}
    tiny = Submodel(
        name="tiny", kind="ngrams", embeddings=Part(name="e"), steps=[step.model_copy(update=free)]
    )
    arrays = {f"{key}.tiny": backbone.arrays[f"{key}.backbone"] for key in ("tokens", "truncated")}
    return Recording(
        [tiny, *backbone.submodels], backbone.arrays | arrays | {"logits.tiny1": logits}
    )


def test_a_blend_is_the_weighted_geometric_mean_of_a_head_and_the_tiny_model():
    head, tiny = np.log([[[0.2, 0.8]]] * 2), np.log([[0.9, 0.1]])
    policy = Thresholds(thresholds={"tiny1": 0}, last="backbone1", front_weights={"backbone1": 0.5})
    outcome = behind_a_tiny_model(make_recording(head), tiny).replay(policy)
    # √(0.2·0.9) : √(0.8·0.1) = 3 : 2
    assert np.exp(outcome.log_probs[0]) == pytest.approx([0.6, 0.4])
    assert outcome.layers.tolist() == [1]


def test_candidates_blend_two_answers_that_each_know_half():
    first, second = np.random.default_rng(0).normal(0, 3, (2, 2000))
    backbone = make_recording(margins(first, *[0 * first] * 4, first + second))
    cascade = behind_a_tiny_model(backbone, margins(second)[0])
    policy = fitted_on(cascade)[0]
    assert policy.front_weights["backbone1"] == pytest.approx(0.5, abs=0.03)
    outcome = cascade.replay(policy)
    assert outcome.layers.mean() < 2
    assert np.mean(outcome.classes == (first + second > 0)) > 0.995


def test_with_labels_a_blend_leans_on_a_tiny_model_that_knows_what_full_does_not():
    first, second = np.random.default_rng(0).normal(0, 3, (2, 2000))
    cascade = behind_a_tiny_model(make_recording(margins(first, first)), margins(second)[0])
    alone, labelled = (fitted_on(cascade, truth)[-9] for truth in (None, 1 * (first + second > 0)))
    assert alone.front_weights.get("backbone1", 0) < 0.05 < labelled.front_weights["backbone1"]


def test_a_model_in_front_runs_only_as_deep_as_its_last_useful_head():
    generator = np.random.default_rng(0)
    sign, noise = generator.choice([-1.0, 1.0], 1000), generator.normal(0, 0.1, (12, 1000))
    half_sure = np.where(generator.random(1000) < 0.5, 12 * sign, noise[0])
    encoder, front = make_recording(margins(*noise[1:], 14 * sign)), make_submodel("s", 4, 0)
    steps = tuple(step.model_copy(update={"route": "student"}) for step in front.steps)
    by_layer = margins(noise[0], half_sure, half_sure, half_sure)
    arrays = {f"logits.s{n + 1}": logits for n, logits in enumerate(by_layer)}
    arrays |= {"tokens.s": np.full(1000, 10), "truncated.s": np.zeros(1000, bool)}
    submodels = [front.model_copy(update={"steps": steps}), *encoder.submodels]
    cascade = Recording(submodels, encoder.arrays | arrays)
    layers = cascade.replay(fitted_on(cascade)[0]).layers
    assert (layers == np.where(abs(half_sure) > 1, 2, 2 + 12)).all()


def test_the_run_reports_the_guarantee_and_other_budgets(finished_run):
    metrics = read_json(finished_run / "metrics.json")
    fast, page = metrics["points"]["fast"], (finished_run / "report.html").read_text("utf-8")
    rows = read_json(finished_run / "splits/summary.json")["splits"]["calibration"]
    assert f"at most 3 points of accuracy against full, on rows drawn like the {rows} " in page
    assert fast["mean_layers"] < metrics["points"]["paper"]["mean_layers"]
    layers = {row["budget"]: row["mean_layers"] for row in metrics["budgets"]}
    assert layers[0.005] == 6 > layers[0.03] == fast["mean_layers"] >= layers[0.05]


@pytest.mark.parametrize("measure", ["accuracy", "disagreement"])
def test_calibrating_on_new_rows(finished_run, tmp_path, cli, measure):
    seen = Dataset.load(finished_run / "splits").splits["train"][["text", "label"]].values[:40]
    columns = 2 if measure == "accuracy" else 1
    rows = [row[:columns] for row in [*make_rows(2000, seed=11), *seen]]
    data, out = write_csv(tmp_path / "new.csv", rows, ("text", "label")[:columns]), tmp_path / "new"
    status, _, errors = cli(
        "calibrate",
        finished_run / "model",
        data,
        "--out",
        out,
        "--set=calibrate.default_point=fast",
    )
    assert (status, "40 rows left out: the model trained on them" in errors) == (0, True)
    model = sacin.load(out)
    kept = model.manifest.points["fast"].guarantee
    assert (kept.measure, kept.budget) == (measure, 0.03)  # the model's own budget
    assert 1400 < kept.rows < 1600

    texts, labels = zip(*make_rows(3000, seed=12), strict=True)
    fast, full = (model.predict(texts, point) for point in (None, "full"))
    assert np.mean([p.layers for p in fast]) < 5
    fast, full = (np.array([p.label for p in side]) for side in (fast, full))
    loss = {
        "accuracy": np.mean(full == labels) - np.mean(fast == labels),
        "disagreement": np.mean(fast != full),
    }
    assert loss[measure] <= 0.04


@pytest.mark.parametrize(
    ("rows", "options", "reason"),
    [
        ([("spy", "7"), ("void", "7"), ("tag", "7")], [], "has no label '7'"),
        ([("", "007")], [], "no rows are left"),
        ([], [], "has no rows"),
        (make_rows(20, 11), ["--set=calibrate.recall_budget={x: 0.1}"], "names 'x'"),
        (make_rows(20, 11), ["--out=."], "new or empty"),
    ],
)
def test_calibrating_refuses(finished_run, tmp_path, cli, monkeypatch, rows, options, reason):
    monkeypatch.chdir(tmp_path)
    data = write_csv(tmp_path / "new.csv", rows)
    status, _, errors = cli("calibrate", finished_run / "model", data, "--out=new", *options)
    assert (status, reason in errors) == (1, True), errors
    assert [path.name for path in tmp_path.iterdir()] == ["new.csv"]

import numpy as np
import pytest
from scipy import special, stats
from toys import behind_a_small_model, make_recording

from sacin.config import CalibrateSettings
from sacin.routing import scores
from sacin.routing.calibration import fit_paper_point
from sacin.routing.candidates import ValidationSet
from sacin.routing.certificate import CalibrationSet
from sacin.routing.points import fit_points
from sacin.routing.policies import FullDepth, SampleAdaptive, StopAt

SURE, UNSURE, FAIRLY_SURE = np.log([[0.0088, 0.9912], [0.4569, 0.5431], [0.1, 0.9]])
PAPER = SampleAdaptive(first_layer=6, window=2, exit_threshold=0.2, enhance_threshold=np.log10(14))


def sure_from(layer, otherwise=UNSURE):
    return [SURE if n >= layer else otherwise for n in range(1, 13)]


def record(*rows, gates=None):
    return make_recording(np.array(rows).transpose(1, 0, 2), gates)


@pytest.mark.parametrize(
    ("probabilities", "norm", "entropy", "score"),
    [
        ((0.4569, 0.5431), 0.7097, 0.9946, 9.275),
        ((0.9912, 0.0088), 0.9912, 0.0727, 27.981),
        ((0.85, 0.15), 0.8631, 0.6098, 13.987),
    ],
)
def test_worked_values(probabilities, norm, entropy, score):
    log_probs = scores.log_softmax(np.log([probabilities]))
    assert scores.probability_norm(log_probs)[0] == pytest.approx(norm, abs=5e-5)
    assert scores.normalised_entropy(log_probs)[0] == pytest.approx(entropy, abs=5e-5)
    assert 10 ** scores.log_enhance_score(log_probs)[0] == pytest.approx(score, abs=5e-4)


@pytest.mark.parametrize(
    ("shares", "speed_up"), [((7, 2, 1), 1.263), ((3, 5, 2), 1.053), ((1, 4, 5), 0.916)]
)
def test_worked_speed_ups_of_equation_19(shares, speed_up):
    simple, medium, difficult = shares
    rows = [sure_from(7)] * simple + [[FAIRLY_SURE] * 12] * medium + [[UNSURE] * 12] * difficult
    layers = record(*rows).replay(PAPER).layers
    assert set(layers) == {8, 12, 15}
    assert 12 / layers.mean() == pytest.approx(speed_up, abs=5e-4)


def test_scores_hold_for_many_classes():
    logits = np.random.default_rng(0).normal(size=(5, 500)).astype(np.float32)
    log_probs = scores.log_softmax(logits)
    expected = stats.entropy(special.softmax(logits.astype(float), axis=1), base=500, axis=1)
    np.testing.assert_allclose(scores.normalised_entropy(log_probs), expected)
    assert np.isfinite(scores.log_enhance_score(log_probs)).all()


def test_very_confident_rows_do_not_tie():
    logits = np.array([[0, 30], [0, 60], [0, 200]], np.float32)
    first, second, third = scores.normalised_entropy(scores.log_softmax(logits))
    assert first > second > third > 0


def test_the_first_exit_is_layer_7_and_the_last_layer_is_no_exit():
    outcome = record(sure_from(1), sure_from(10), sure_from(11)).replay(PAPER)
    assert outcome.layers.tolist() == [7, 11, 12]
    assert outcome.routes.tolist() == ["exit", "exit", "full"]


def test_one_sure_head_does_not_fill_the_window():
    row = [SURE if layer % 2 else FAIRLY_SURE for layer in range(12)]
    assert record(row).replay(PAPER).routes.tolist() == ["full"]


def test_the_enhancer_corrects_the_last_head_and_halts_at_the_median_depth():
    # Halting chances by layer: 0.6 at once; 0.3 then 0.3 (0.51 in all); 0.2 then 0.3 (0.44).
    gates = special.logit(np.array([[0.6, 0.3, 0.2], [0.1, 0.3, 0.3], [0.1, 0.1, 0.1]]))
    outcome = record(*[[UNSURE] * 12] * 3, gates=gates).replay(PAPER)
    assert outcome.layers.tolist() == [13, 14, 15]
    expected = 0.4569 * np.e / (0.4569 * np.e + 0.5431)
    np.testing.assert_allclose(np.exp(outcome.log_probs[:, 0]), expected)


def test_flops_count_the_heads_that_were_read_and_the_enhancer():
    recording = record(sure_from(1), [UNSURE] * 12)
    for policy, expected in [(PAPER, [7002, 15010]), (FullDepth(), [12001, 12001])]:
        assert recording.flops(policy, recording.replay(policy)).tolist() == expected


def test_rows_that_one_chain_does_not_settle_go_on_to_the_next():
    ladder = behind_a_small_model(record(*[[FAIRLY_SURE] * 12] * 2), [SURE, UNSURE])
    policy = SampleAdaptive(front_thresholds={"small": 0.1}, exit_rule=None)
    outcome = ladder.replay(policy)
    assert outcome.routes.tolist() == ["small", "full"]
    assert outcome.layers.tolist() == [2, 14]
    assert outcome.truncated.tolist() == [True, False]
    assert ladder.flops(policy, outcome).tolist() == [1001, 13002]


@pytest.mark.parametrize(("policy", "layers"), [(FullDepth(), 12), (StopAt(layer=2), 2)])
def test_a_fixed_depth_skips_the_models_in_front(policy, layers):
    ladder = behind_a_small_model(record([FAIRLY_SURE] * 12), [SURE])
    outcome = ladder.replay(policy)
    assert outcome.layers.tolist() == [layers]
    assert ladder.flops(policy, outcome).tolist() == [1000 * layers + 1]


def test_every_share_is_of_all_the_rows():
    ladder = behind_a_small_model(
        random_recording(), np.random.default_rng(1).normal(size=(2000, 2))
    )
    outcome = ladder.replay(fit_paper_point(ladder, CalibrateSettings()).policy)
    assert [outcome.share(r) for r in ("small", "exit", "enhanced")] == [0.55, 0.225, 0.075]


def random_recording(rows=2000, classes=2, layers=12, scale=3.0):
    return make_recording(np.random.default_rng(rows).normal(0, scale, (layers, rows, classes)))


@pytest.mark.parametrize(("classes", "scale"), [(2, 3.0), (2, 12.0), (100, 3.0), (400, 0.01)])
def test_calibration_hits_the_middle_of_each_range(classes, scale):
    recording = random_recording(classes=classes, scale=scale)
    point = fit_paper_point(recording, CalibrateSettings())
    outcome = recording.replay(point.policy)
    assert (outcome.share("exit"), outcome.share("enhanced")) == (0.225, 0.075)
    assert point.warnings == []


@pytest.mark.parametrize(
    ("exit_share", "enhance_share"),
    [((0, 0), (0, 0)), ((1, 1), (0, 0)), ((0, 0), (1, 1)), ((0.8, 1), (0.15, 0.2))],
)
def test_extreme_targets_are_met(exit_share, enhance_share):
    recording = random_recording()
    settings = CalibrateSettings(exit_share=exit_share, enhance_share=enhance_share)
    outcome = recording.replay(fit_paper_point(recording, settings).policy)
    assert exit_share[0] <= outcome.share("exit") <= exit_share[1]
    assert enhance_share[0] <= outcome.share("enhanced") <= enhance_share[1]


@pytest.mark.parametrize(
    ("recording", "settings", "route", "nearest", "reason"),
    [
        (random_recording(layers=2), {}, "exit", 0, "encoder of 2 layers"),
        (random_recording(rows=7), {}, "exit", 2 / 7, "no whole number of the 7"),
        (record(*[sure_from(1)] * 30, *[sure_from(13)] * 70), {}, "exit", 0.3, "same score"),
        (random_recording(), {"exit_share": (0.98, 1)}, "enhanced", 0.02, "only 40 of 2000"),
    ],
)
def test_a_target_out_of_reach_gets_the_nearest_share_and_the_reason(
    recording, settings, route, nearest, reason
):
    target = fit_paper_point(recording, CalibrateSettings(**settings)).targets[route]
    assert target.share == pytest.approx(nearest)
    assert reason in target.warning


@pytest.mark.parametrize(
    ("truth", "trusted_before", "answer"),
    [(0, False, 0), (1, True, 1), (None, True, 0), (None, False, 1)],
)
def test_an_enhancer_that_breaks_more_than_it_fixes_is_overruled(truth, trusted_before, answer):
    # Every head says class 1. The enhancer adds 1 to class 0, which turns each row that it gets.
    margins = np.linspace(0.01, 5, 400)
    recording = make_recording(np.tile(np.column_stack([0 * margins, margins]), (12, 1, 1)))
    calibration_set = CalibrationSet(
        recording, ["a", "b"], None if truth is None else np.full(400, truth)
    )
    paper = fit_points(
        ValidationSet(None), calibration_set, CalibrateSettings(), "window", True, trusted_before
    )["paper"]
    outcome = recording.replay(paper.policy)
    assert outcome.classes[outcome.routes == "enhanced"].tolist() == [answer] * 30

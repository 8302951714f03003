import numpy as np
import pytest
from sklearn.metrics import f1_score
from statsmodels.stats.proportion import proportion_confint
from toys import make_recording

from sacin.reporting import statistics
from sacin.reporting.answer import class_warnings
from sacin.reporting.metrics import ScoredRows, point_metrics
from sacin.routing.calibration import Point
from sacin.routing.policies import StopAt


@pytest.mark.parametrize("hits", [0, 37, 50])
def test_wilson_interval(hits):
    result = statistics.proportion("share", np.arange(50) < hits)
    assert result["share"] == hits / 50
    assert result["share_interval"] == pytest.approx(
        proportion_confint(hits, 50, method="wilson"), abs=1e-9
    )


def test_macro_f1_and_its_interval_match_scikit_learn():
    generator = np.random.default_rng(0)
    truth = generator.choice([0, 1, 4], 400, p=[0.7, 0.2, 0.1])
    predicted = np.where(generator.random(400) < 0.7, truth, generator.choice([0, 1, 3], 400))
    result = statistics.macro_f1(truth, predicted)
    assert result["macro_f1"] == pytest.approx(f1_score(truth, predicted, average="macro"))
    draws = generator.integers(400, size=(400, 400))
    scores = [f1_score(truth[rows], predicted[rows], average="macro") for rows in draws]
    assert result["macro_f1_interval"] == pytest.approx(
        np.percentile(scores, [2.5, 97.5]), abs=0.01
    )


def test_the_paired_interval_covers_the_true_difference():
    generator, covered = np.random.default_rng(0), 0
    for _ in range(1000):
        kind = generator.choice(3, 500, p=[0.03, 0.05, 0.92])  # fixed, broken, both right
        low, high = statistics.paired_difference(kind != 1, kind != 0)["difference_interval"]
        covered += low <= -0.02 <= high
    assert 930 <= covered <= 975


def test_sampling_error_counts_both_splits():
    # 1.96 * sqrt(0.25 * 0.75 * 2 / 2000) = 0.0268
    assert statistics.within_sampling_error(0.276, 0.2, 0.25, (2000, 2000))
    assert not statistics.within_sampling_error(0.278, 0.2, 0.25, (2000, 2000))


def test_calibration_error():
    confidence, is_right = np.array([0.95, 0.95, 0.65, 0.65]), np.array([1, 0, 1, 1])
    assert statistics.calibration_error(confidence, is_right) == pytest.approx((0.45 + 0.35) / 2)


def test_a_class_that_a_point_gives_up_is_named():
    truth = np.array([0] * 980 + [1] * 20)
    logits = np.stack([np.tile([9.0, 0], (1000, 1)), 9 * np.eye(2)[truth]])
    test = ScoredRows(make_recording(logits), truth, np.zeros(1000, bool), ["usual", "fraud"])
    (warning,) = class_warnings({"fast": point_metrics(Point(policy=StopAt(layer=1)), test)})
    assert "'fraud' (-100 points)" in warning

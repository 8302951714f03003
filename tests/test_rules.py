import numpy as np
import pytest
from scipy import special, stats
from toys import make_recording

from sacin.config import CalibrateSettings
from sacin.reporting.curves import depth_sweep, every_rule
from sacin.routing.calibration import fit_paper_point
from sacin.routing.policies import SampleAdaptive
from sacin.routing.rules import RULES, exit_rule

# Three inner heads and the last, on one row.
HEADS = np.array([[0.7, 0.2, 0.1], [0.3, 0.6, 0.1], [0.4, 0.5, 0.1], [0.1, 0.1, 0.8]])


def with_exit_unit(logits, odds):
    recording = make_recording(logits)
    recording.arrays.update({f"scalar.backbone{n + 1}": row for n, row in enumerate(odds)})
    return recording


def one_row():
    return with_exit_unit(np.log(HEADS)[:, None], special.logit([[0.1], [0.2], [0.75]]))


def random_rows(classes, scale=3.0, rows=400, layers=12):
    generator = np.random.default_rng(classes)
    logits = generator.normal(0, scale, (layers, rows, classes))
    logits += generator.normal(0, scale, (rows, classes))  # heads of one row tend to agree
    return with_exit_unit(logits, generator.normal(0, scale, (layers - 1, rows)))


@pytest.mark.parametrize(
    ("rule", "uncertainty"),
    [
        ("window", stats.entropy(HEADS[1], base=3) + stats.entropy(HEADS[2], base=3)),
        ("entropy", stats.entropy(HEADS[2], base=3)),
        ("top_probability", 0.5),
        ("margin", 0.9),
        ("patience", 1 / 2.5),
        ("mean", 1 - 1.4 / 3),
        ("learned", 0.25),
    ],
)
def test_worked_values(rule, uncertainty):
    assert exit_rule(rule, 2).uncertainty(one_row().answers("exit")) == pytest.approx([uncertainty])


def test_the_running_mean_answers_with_the_mean():
    logits = np.log([[[0.6, 0.4]], [[0.95, 0.05]], [[0.5, 0.5]]])
    outcome = make_recording(logits).replay(SampleAdaptive(exit_rule="mean", exit_threshold=0.3))
    assert outcome.layers.tolist() == [2]
    np.testing.assert_allclose(np.exp(outcome.log_probs), [[0.775, 0.225]])


@pytest.mark.parametrize("classes", [2, 100])
@pytest.mark.parametrize("patience", [1, 2, 4])
def test_a_threshold_of_one_over_k_is_pabees_patience(classes, patience):
    recording = random_rows(classes, scale=30.0)
    guesses = np.array([answer.log_probs.argmax(-1) for answer in recording.answers("exit")]).T
    expected = [
        next((n for n in range(patience, 12) if len(set(row[n - patience : n])) == 1), 12)
        for row in guesses
    ]
    policy = SampleAdaptive(exit_rule="patience", exit_threshold=1 / patience)
    assert recording.replay(policy).layers.tolist() == expected


@pytest.mark.parametrize(("classes", "scale"), [(2, 1.0), (2, 3.0), (100, 0.01), (100, 3.0)])
@pytest.mark.parametrize("rule", RULES)
def test_every_rule_meets_its_share(rule, classes, scale):
    recording = random_rows(classes, scale)
    outcome = recording.replay(fit_paper_point(recording, CalibrateSettings(), rule).policy)
    assert (outcome.share("exit"), outcome.share("enhanced")) == (0.225, 0.075)


def test_one_recording_gives_every_rules_curve():
    recording = random_rows(100)
    policies = every_rule(recording, window=2)
    assert list(policies) == RULES
    for name, policy in policies.items():
        layers = [recording.replay(p).layers.mean() for p in depth_sweep(recording, policy, 6)]
        assert layers == sorted(layers, reverse=True)
        assert (layers[0], layers[-1]) == pytest.approx(
            (12, 7 if name == "window" else 1), abs=0.05
        )


def test_a_model_file_cannot_name_another_module_as_its_rule():
    with pytest.raises(ValueError, match=r"is none of .*entropy"):
        SampleAdaptive(exit_rule="os")

"""Policies read the heads' answers and say which rows stop."""

from collections.abc import Sequence
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import AfterValidator, BaseModel, Field

from sacin.routing.cascade import ENCODER_ROUTES, Answer, Route, Step, Submodel, reference_of
from sacin.routing.rules import RULES, ExitRule, exit_rule
from sacin.routing.scores import chance_of_others, log_enhance_score
from sacin.stored import STORED, stored_as


def _known(rule: str) -> str:
    if rule not in RULES:
        raise ValueError(f"'{rule}' is none of {', '.join(RULES)}")
    return rule


class Test(NamedTuple):
    """What decides, at one step, which rows stop."""

    measure: str
    scores: np.ndarray
    threshold: float
    stops_under: bool = True  # or else at the threshold and over it


class _Policy(BaseModel, frozen=True):
    """Says which heads are read, which rows stop at each, and with what answer."""

    def front_weight(self, step: Step) -> float:
        """Give the tiny model's weight in this step's blended answer."""
        return 0.0

    def test(self, answers: Sequence[Answer]) -> Test | None:
        """Score the running rows from the answers read so far. None means that all stop."""
        return None

    def stops(self, answers: Sequence[Answer]) -> np.ndarray:
        if (test := self.test(answers)) is None:
            return np.ones(len(answers[-1].log_probs), bool)
        return (test.scores < test.threshold) == test.stops_under

    def verdict(self, answers: Sequence[Answer]) -> np.ndarray:
        return answers[-1].log_probs


class FullDepth(_Policy, frozen=True):
    """Every row takes the whole of one model, and its last head."""

    rule: Literal["full"] = "full"
    route: Route = "full"

    def reads(self, step: Step) -> bool:
        return step.route == self.route and step.head is not None


def full_depth(submodels: Sequence[Submodel]) -> FullDepth:
    """The policy of the `full` point."""
    return FullDepth(route=reference_of(submodels).last_step.route)


class StopAt(_Policy, frozen=True):
    """Every row stops at one layer of the backbone: the rival of every adaptive rule."""

    rule: Literal["stop_at"] = "stop_at"
    layer: int

    def reads(self, step: Step) -> bool:
        return step.route in ("exit", "full") and step.layer == self.layer


class Thresholds(_Policy, frozen=True):
    """Each step in `thresholds` has a threshold of its own, and every row stops at `last`."""

    model_config = STORED

    rule: Literal["thresholds"] = "thresholds"
    thresholds: dict[str, float] = stored_as("doubts")  # on one minus the top probability
    last: str
    front_weights: dict[str, float] = {}

    def front_weight(self, step: Step) -> float:
        return self.front_weights.get(step.name, 0.0)

    def reads(self, step: Step) -> bool:
        return step.name in self.thresholds or step.name == self.last

    def test(self, answers: Sequence[Answer]) -> Test | None:
        if (threshold := self.thresholds.get(answers[-1].step.name)) is None:
            return None
        return Test("uncertainty", chance_of_others(answers[-1].log_probs), threshold)


class SampleAdaptive(_Policy, frozen=True):
    """Sure rows leave at a model in front or at an inner head, and unsure ones are enhanced."""

    rule: Literal["sample_adaptive"] = "sample_adaptive"
    front_thresholds: dict[Route, float] = {}  # on one minus the top probability
    exit_rule: Annotated[str, AfterValidator(_known)] | None = "window"
    first_layer: int = 1
    window: int = 2  # λ
    exit_threshold: float = 0.0  # T1; at 0 nothing exits
    enhance_threshold: float | None = None  # log10 T2; at None nothing is enhanced
    trusts_enhancer: bool = True  # or else enhanced rows keep the last head's answer

    @property
    def exits(self) -> ExitRule:
        assert self.exit_rule is not None
        return exit_rule(self.exit_rule, self.window)

    def reads(self, step: Step) -> bool:
        if step.head is None:
            return False
        if step.route == "exit":
            return self.exit_rule is not None and step.layer >= self.first_layer
        return step.route in ENCODER_ROUTES or step.route in self.front_thresholds

    def test(self, answers: Sequence[Answer]) -> Test | None:
        latest, route = answers[-1].log_probs, answers[-1].step.route
        if route in self.front_thresholds:
            return Test("uncertainty", chance_of_others(latest), self.front_thresholds[route])
        if route == "exit":
            return Test(
                f"{self.exit_rule} rule", self.exits.uncertainty(answers), self.exit_threshold
            )
        if route == "enhanced":  # β is the median of the learned depth distribution
            return Test("chance of halting", _chance_of_halting(answers), 0.5, stops_under=False)
        if self.enhance_threshold is None:
            return None
        return Test("log10 score", log_enhance_score(latest), self.enhance_threshold, False)

    def verdict(self, answers: Sequence[Answer]) -> np.ndarray:
        if answers[-1].step.route == "exit":
            return self.exits.verdict(answers)
        if answers[-1].step.route == "enhanced" and not self.trusts_enhancer:
            return next(answer.log_probs for answer in answers if answer.step.route == "full")
        return answers[-1].log_probs

    def with_threshold(self, route: Route, value: float | None) -> "SampleAdaptive":
        """Copy the policy so that the rows that score under `value` take `route`."""
        if route not in ENCODER_ROUTES:
            fronts = self.front_thresholds | {route: value or 0.0}
            return self.model_copy(update={"front_thresholds": fronts})
        if route == "exit":
            return self.model_copy(update={"exit_threshold": value or 0.0})
        return self.model_copy(update={"enhance_threshold": value})

    def threshold(self, route: Route) -> float | None:
        by_route = {"exit": self.exit_threshold, "enhanced": self.enhance_threshold}
        return self.front_thresholds.get(route, by_route.get(route))


def _chance_of_halting(answers: Sequence[Answer]) -> np.ndarray:
    """Give the probability of halting at this layer of the enhancer, or an earlier one."""
    gates = np.array([answer.scalar for answer in answers if answer.step.route == "enhanced"])
    return -np.expm1(-np.logaddexp(0, gates).sum(0))


Policy = Annotated[FullDepth | StopAt | Thresholds | SampleAdaptive, Field(discriminator="rule")]

"""Other ways to train the enhancer of a run of the study, scored on validation rows alone.

python benchmarks/enhancer.py [--run RUN] [--teacher RUN] [--set KEY=VALUE]...
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from paper import changes_of, study_run
from runs import save, study_parser
from tables.paper import enhancer_trials
from torch import Tensor, nn

import sacin
from sacin.config import Settings
from sacin.data.corpus import read_corpus
from sacin.data.dataset import Dataset
from sacin.data.splits import cut
from sacin.hardware import usable_cpus
from sacin.nn.enhancer import Enhancer, EnhancerHead
from sacin.nn.network import Network
from sacin.nn.saved import load_network
from sacin.params import load_settings
from sacin.reporting.statistics import paired_difference
from sacin.routing.policies import FullDepth, Policy, Thresholds
from sacin.routing.scores import chance_of_others
from sacin.runtime.tokens import Subwords
from sacin.training.batches import Examples, TrainingBatch
from sacin.training.loop import make_accelerator
from sacin.training.losses import cross_entropy, divergence
from sacin.training.phases import Phases
from sacin.training.recipe import Group, Losses
from sacin.training.recipes.dual_loss import DualLoss

SIZE = "two_cores"
_SCORED_SHARE = 0.1  # of the validation rows: the top of the paper's range
_TRAINED_SHARE = 0.25
_EPOCHS = 3
_NEW_ROWS = 4000
_FULL, _NGRAMS = FullDepth(), Thresholds(thresholds={}, last="tiny")


class EnhancerAlone(DualLoss):
    """On every row that it is given, from its label or else from a teacher's logits."""

    def __init__(self, network: Network, *arguments: Any) -> None:
        super().__init__(network.requires_grad_(False), *arguments)
        network.enhancer.requires_grad_(True)

    def groups(self) -> list[Group]:
        """On the usual schedule, whose mean is the rate that the pipeline gives it."""
        return [Group(group.parameters, 2 * group.learning_rate) for group in super().groups()]

    def _by_depth(self, batch: TrainingBatch) -> Tensor:
        self.network.eval()
        state = self.states(batch)[-1]
        corrections, _ = self.network.enhancer.train(self.training)(state, batch.mask)
        return self.network.last_head(state, batch.mask)[:, None] + corrections

    def forward(self, batch: TrainingBatch | None) -> Losses:
        if batch is None:
            return Losses({}, {})
        answers = self._by_depth(batch).unbind(1)
        if batch.targets is None:
            losses = [cross_entropy(logits, batch.classes).mean() for logits in answers]
        else:
            losses = [divergence(logits, batch.targets, batch.classes) for logits in answers]
        return Losses({"loss2": torch.stack(losses).mean()}, {})

    def logits(self, batch: TrainingBatch) -> Tensor:
        """After its last layer, whatever its gates say."""
        return self._by_depth(batch)[:, -1]


class Lesson(NamedTuple):
    name: str
    rows: Examples
    ablation: dict[str, Any] | None = None  # changes to the blueprint


@dataclass
class Trials:
    run: Path
    teacher: Path
    settings: Settings

    def __post_init__(self) -> None:
        self.dataset = Dataset.load(self.run / "splits")
        caps = dict.fromkeys(("max_train_rows", "max_selection_rows"))
        data = self.settings.data.model_copy(update=caps)
        self.uncapped = cut(read_corpus(self.dataset.summary["name"], None, data), data).splits

    def answers(self, run: Path, rows: pd.DataFrame, policy: Policy = _FULL) -> np.ndarray:
        model = sacin.load(run / "model", threads=self.settings.threads)
        return model.scheduler.route(rows["text"].tolist(), policy).log_probs

    def least_sure(self, rows: pd.DataFrame, share: float) -> pd.DataFrame:
        order = np.argsort(-chance_of_others(self.answers(self.run, rows)))
        return rows.iloc[order[: round(share * len(rows))]]

    def examples(self, rows: pd.DataFrame) -> Examples:
        tokens = Subwords.load(self.run / "model/backbone")(rows["text"].tolist())
        return Examples(tokens, rows["label"].map(self.dataset.labels.index).to_numpy(np.int64))

    def teacher_logits(self) -> Iterator[Lesson]:
        train = self.dataset.splits["train"]
        unsure = self.examples(self.least_sure(train, _TRAINED_SHARE))
        yield Lesson("More steps, on the least sure training rows", unsure)
        yield Lesson("The same, with no convolution", unsure, {"convolution": False})
        yield Lesson("The same, with no AoA", unsure, {"fusion": "attention"})

        tf_idf = pd.read_parquet(self.run / "profile/difficulty.parquet").query("split == 'train'")
        hardest = train.iloc[np.argsort(-tf_idf["difficulty"].to_numpy())[: len(unsure.classes)]]
        yield Lesson("Training rows that were hard when held out", self.examples(hardest))

        known = self.dataset.trained_on + Dataset.load(self.teacher / "splits").trained_on
        new = self.uncapped["train"][~self.uncapped["train"]["key"].isin(known)]
        new = self.least_sure(new.sample(min(_NEW_ROWS, len(new)), random_state=0), _TRAINED_SHARE)
        yield Lesson("Unsure rows that the encoder never saw", self.examples(new))

        targets = self.answers(self.teacher, new).astype(np.float32)
        yield Lesson("The same, taught by BERT-base", replace(self.examples(new), targets=targets))

    def results(self, cache: Path) -> dict[str, Any]:
        settings, network = self.settings, load_network(self.run / "model/backbone")
        schedule = settings.train.model_copy(update={"epochs": _EPOCHS, "phase_cache": str(cache)})
        accelerator = make_accelerator(settings.device, settings.threads or usable_cpus(), False)
        phases = Phases(accelerator, settings.seed, cache)
        hard = self.least_sure(self.uncapped["selection"], _SCORED_SHARE)
        scored = self.examples(hard)
        last = phases.logits(DualLoss(network, schedule), scored)
        was_right = last.argmax(-1) == scored.classes

        def effect(logits: np.ndarray, rows: int | None = None) -> dict[str, Any]:
            shift = np.ptp(logits - last, axis=-1).mean().item()
            paired = paired_difference(logits.argmax(-1) == scored.classes, was_right)
            return paired | {"training_rows": rows, "mean_shift": shift}

        own = phases.logits(EnhancerAlone(network, schedule), scored)
        trials = {"As the pipeline trains it": effect(own)}
        for name, rows, ablation in self.teacher_logits():
            blueprint = network.blueprint.model_copy(update=ablation)
            phases.reseed()
            head = EnhancerHead(network.config.hidden_size, blueprint, nn.Identity())
            network.enhancer = Enhancer(network.blocks, blueprint.enhancer_layers, head)
            recipe = EnhancerAlone(network, schedule)
            phases.fit("enhancer", recipe, rows, replace(rows, classes=rows.classes[:0]))
            trials[name] = effect(phases.logits(recipe, scored), len(rows.classes))
        trials["In its place, BERT-base itself"] = effect(self.answers(self.teacher, hard))
        trials["In its place, the bag of n-grams"] = effect(self.answers(self.run, hard, _NGRAMS))
        rows = len(self.uncapped["selection"])
        return {"selection_rows": rows, "last_head": was_right.mean(), "trials": trials}


def main() -> None:
    parser = study_parser(__doc__, "paper")
    parser.add_argument("--run", default="book_review.sacin.0")
    parser.add_argument("--teacher", default="book_review-base.sacin.0")
    options = parser.parse_args()
    options.json = options.json or Path(__file__).with_name("results") / "enhancer.json"
    run, teacher = (study_run(options, SIZE, name) for name in (options.run, options.teacher))
    settings = load_settings(options.params, [*changes_of(SIZE, options.run), *options.set])
    results = Trials(run, teacher, settings).results(options.out / "phases")
    print(enhancer_trials(save(options, results)))


if __name__ == "__main__":
    main()

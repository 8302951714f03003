"""Times our training loop beside transformers' Trainer, on the same encoder and batches.

python benchmarks/training.py [DATA] [--set KEY=VALUE]...
"""

import tempfile
import time
from functools import partial
from operator import itemgetter
from pathlib import Path

import torch
from runs import save, settings_of, study_parser
from tables import features
from transformers import AutoModelForSequenceClassification, Trainer, TrainingArguments

from sacin.config import Settings
from sacin.data.corpus import read_corpus
from sacin.data.profile import ENGLISH_BACKBONE
from sacin.data.splits import cut
from sacin.hardware import usable_cpus
from sacin.nn.blueprint import Blueprint
from sacin.nn.network import Network
from sacin.nn.pretrained import load_encoder, load_tokenizer
from sacin.params import changed
from sacin.runtime.tokens import Subwords
from sacin.training.batches import Examples, epoch_batches
from sacin.training.loop import make_accelerator
from sacin.training.phases import Phases
from sacin.training.recipes.dual_loss import DualLoss

ROWS, MAX_LENGTH, REPEATS = 320, 128, 3


def main() -> None:
    parser = study_parser(__doc__, "training")
    parser.add_argument("data", nargs="?", default="sst2_sentences")
    options = parser.parse_args()
    settings = changed(settings_of(options), {"train.epochs": 1, "data.max_train_rows": ROWS})
    name = ENGLISH_BACKBONE if settings.model.backbone == "auto" else settings.model.backbone
    dataset = cut(read_corpus(options.data, None, settings.data), settings.data)
    tokenizer, _ = load_tokenizer(name)
    tokenizer.enable_truncation(MAX_LENGTH)
    train = Examples(Subwords(tokenizer)(dataset.texts("train")), dataset.classes("train"))
    whole = Blueprint(
        classes=len(dataset.labels), head_width=128, enhancer_layers=3, exit_unit=True
    )
    plain = whole.plain().model_copy(update={"head": "linear"})
    sides = {
        "transformers' Trainer": partial(_theirs, whole.classes),
        "sacin, an ordinary fine-tune": partial(_ours, plain),
        "sacin, with heads and enhancer": partial(_ours, whole),
    }
    speeds: dict[str, list[float]] = {side: [] for side in sides}
    for _ in range(REPEATS):
        for side, fit in sides.items():
            with tempfile.TemporaryDirectory() as scratch:
                speeds[side].append(
                    train.tokens.lengths.sum() / fit(name, train, settings, scratch)
                )
    print(features.training(save(options, {"tokens_per_second": speeds})))


def _ours(blueprint: Blueprint, name: str, train: Examples, settings: Settings, out: str) -> float:
    """Seconds, with those that it spends on its fingerprint and its checkpoint."""
    threads, encoder = settings.threads or usable_cpus(), load_encoder(name)
    encoder.get_input_embeddings().requires_grad_(not settings.train.freeze_word_embeddings)
    phases = Phases(make_accelerator("cpu", threads, False), settings.seed, Path(out))
    recipe = DualLoss(Network(encoder, blueprint), settings.train)
    started = time.perf_counter()
    phases.fit("backbone", recipe, train, Examples(train.tokens, train.classes[:0]))
    return time.perf_counter() - started


def _theirs(classes: int, name: str, train: Examples, settings: Settings, out: str) -> float:
    torch.set_num_threads(settings.threads or usable_cpus())
    model = AutoModelForSequenceClassification.from_pretrained(name, num_labels=classes)
    model.get_input_embeddings().requires_grad_(not settings.train.freeze_word_embeddings)
    plan = epoch_batches(train.tokens.lengths, settings.train.batch_size, settings.seed, 0)
    batches = [
        {"input_ids": batch.ids, "attention_mask": batch.mask.long(), "labels": batch.classes}
        for batch in (train.batch(rows, torch.device("cpu")) for rows in plan)
    ]
    arguments = TrainingArguments(
        out,
        num_train_epochs=1,
        per_device_train_batch_size=1,  # each item is a whole batch
        save_strategy="epoch",  # as ours saves when it ends
        use_cpu=True,
        report_to="none",
        disable_tqdm=True,
    )
    trainer = Trainer(model, arguments, itemgetter(0), batches)
    started = time.perf_counter()
    trainer.train()
    return time.perf_counter() - started


if __name__ == "__main__":
    main()

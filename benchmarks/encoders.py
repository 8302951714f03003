"""Takes a real checkpoint of each family through the pipeline, on a few hundred rows.

python benchmarks/encoders.py [CHECKPOINT]... [--set KEY=VALUE]...
"""

from pathlib import Path

import numpy as np
import torch

from sacin.data.dataset import Dataset
from sacin.files import read_json
from sacin.nn.blueprint import Blueprint
from sacin.nn.network import Network
from sacin.nn.pretrained import load_encoder, load_tokenizer
from sacin.runtime.tokens import Subwords

# isort: split
from runs import finished_run, save, study_parser
from tables import features

CHECKPOINTS = [
    "sentence-transformers/all-MiniLM-L12-v2",
    "distilbert/distilbert-base-uncased",
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    "answerdotai/ModernBERT-base",
]
CAPS = [
    "data.max_train_rows=400",
    "data.max_selection_rows=100",
    "data.max_calibration_rows=100",
    "data.max_test_rows=100",
    "model.max_length=64",
    "train.batch_size=8",
    "train.epochs=1",
]


def main() -> None:
    parser = study_parser(__doc__, "encoders")
    parser.add_argument("checkpoints", nargs="*", default=CHECKPOINTS)
    options = parser.parse_args()
    results = {}
    for name in options.checkpoints:
        changes = [*CAPS, f"model.backbone={name}"]
        folder = finished_run(options, Path(name).name, "ag_news", changes)
        metrics = read_json(folder / "metrics.json")
        results[name] = {
            "state_error": _state_error(name, Dataset.load(folder / "splits").texts("test")),
            "accuracy": metrics["points"]["paper"]["accuracy"],
            "floor": metrics["floor"]["accuracy"],
            "int8": metrics["int8"],
        }
    print(features.encoders(save(options, {"results": results})))


@torch.no_grad()
def _state_error(name: str, texts: list[str]) -> float:
    """The most that a last state differs from transformers', on a short text and a long one."""
    encoder, (tokenizer, _) = load_encoder(name), load_tokenizer(name)
    tokenizer.enable_truncation(200)
    padded = Subwords(tokenizer)([texts[0], " ".join(texts[:20])]).padded(np.arange(2))
    ids, segments, mask = map(torch.from_numpy, padded[:3])
    network = Network(encoder, Blueprint(classes=2, head_width=8, enhancer_layers=0)).eval()
    ours = network.last_head.norm(network(ids, segments, mask)[-1])
    theirs = encoder(input_ids=ids, attention_mask=mask).last_hidden_state
    return (ours - theirs)[mask.bool()].abs().max().item()


if __name__ == "__main__":
    main()

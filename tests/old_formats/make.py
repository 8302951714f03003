"""Train toy models with a released sacin, and zip each folder with the answers that it gives.

    PYTHONPATH=RELEASE/src:RELEASE/tests python tests/old_formats/make.py tests/old_formats/4

Run it once for each released format, and never again: the point is that the files are old.
"""

import contextlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

from test_accelerate import make_classifier
from toys import make_checkpoint, make_rows, make_tagged_rows, write_csv

import sacin
from sacin.params import load_settings
from sacin.stages.graph import run_stage

SHARED = [
    *("device=cpu", "threads=1", "model.head_width=8", "model.enhancer_layers=2"),
    *("train.learning_rate=0.005", "train.epochs=8", "train.batch_size=32"),
    *("data.max_train_rows=400", "calibrate.budget=0.03"),
]


def paired(rows):
    return [(" ".join(t.split()[::2]), " ".join(t.split()[1::2]), label) for t, label in rows]


def make(name, data, texts, choices, target):
    settings, run = load_settings(None, SHARED + choices), Path(name)
    run_stage("ingest", run, settings, data=data, test=None)
    (run / "validation.json").write_text("{}")
    for stage in ("profile", "train", "export", "record", "calibrate"):
        run_stage(stage, run, settings)
    answers = {}
    for backend in ("onnx", "torch"):
        model = sacin.load(run / "model", backend=backend)
        answers[backend] = {
            point: [
                [p.label, p.route, p.layers, [round(x, 5) for x in p.probabilities.values()]]
                for p in model.predict(texts, point)
            ]
            for point in model.manifest.points
        }
    kept = Path("kept", name)
    shutil.copytree(run / "model", kept / "model")
    shutil.copy(data, kept / "data.csv")
    (kept / "answers.json").write_text(json.dumps({"texts": texts, "answers": answers}))
    shutil.make_archive(target / name, "zip", kept)


def main(target):
    make_checkpoint(Path("encoder"), layers=5, size=16)
    make_checkpoint(Path("shallow"), layers=2, size=16, family="modernbert")
    make_classifier(Path("classifier"), layers=2, steps=100)
    rows, new = make_rows(1500), make_rows(60, seed=2)
    write_csv(Path("topics.csv"), rows)
    write_csv(Path("pairs.csv"), paired(rows), ("premise", "hypothesis", "label"))
    tagged = [(text, json.dumps(labels)) for text, labels in make_tagged_rows(1500) if labels]
    write_csv(Path("tagged.csv"), tagged, ("text", "labels"))
    texts, pairs = [text for text, _ in new] + ["spy " * 100], [row[:2] for row in paired(new)]

    make("default", "topics.csv", texts, ["model.backbone=encoder"], target)
    checkpoint = ["method=accelerate", "model.backbone=classifier"]
    make("accelerated", "topics.csv", texts, checkpoint, target)
    ternary = ["method=ternarybert", "model.backbone=shallow"]
    make("ternary_multi_label", "tagged.csv", texts, ternary, target)
    prado = ["method=prado", "data.text_columns=[premise, hypothesis]", "data.join_text=false"]
    make("prado_pairs", "pairs.csv", pairs, [*prado, "train.tiny_epochs=8"], target)


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        main(folder)

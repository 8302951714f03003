"""How the CPU time of the stages that run no encoder grows with the rows.

python benchmarks/scaling.py RUN [--rows N]... [--set KEY=VALUE]...
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from runs import save, settings_of, study_parser
from tables import features

from sacin.config import Settings
from sacin.data.corpus import read_corpus
from sacin.data.dataset import Dataset
from sacin.routing.recording import Recording, load_recordings
from sacin.runtime.manifest import Manifest
from sacin.stages.graph import run_stage

STAGES = ("ingest", "validate", "profile", "calibrate")
_WARM_UP_ROWS = 2000


def main() -> None:
    parser = study_parser(__doc__, "scaling")
    parser.add_argument("run", type=Path, help="a finished run on a large catalog entry, as lcqmc")
    parser.add_argument("--rows", type=int, nargs="+", default=[24_000, 240_000])
    options = parser.parse_args()
    settings, name = settings_of(options), Dataset.load(options.run / "splits").summary["name"]
    corpus = pd.concat(read_corpus(name, None, settings.data).parts.values())
    corpus = corpus.rename(columns={"text": "text_a", "text_pair": "text_b"})
    seconds = {}
    for rows in [_WARM_UP_ROWS, *options.rows]:
        with tempfile.TemporaryDirectory() as scratch:
            corpus.sample(rows, random_state=0).to_csv(Path(scratch, "rows.csv"), index=False)
            seconds[rows] = _stages(Path(scratch), options.run, settings)
    results = {rows: seconds[rows] for rows in options.rows}
    print(features.scaling(save(options, {"cpu_seconds": results})))


def _stages(folder: Path, run: Path, settings: Settings) -> dict[str, float]:
    seconds = {}
    for stage in STAGES:
        if stage == "calibrate":
            _borrow_logits(folder, run)
        arguments = {"data": str(folder / "rows.csv"), "test": None} if stage == "ingest" else {}
        started = time.process_time()
        run_stage(stage, folder, settings, **arguments)
        seconds[stage] = time.process_time() - started
    return seconds


def _borrow_logits(folder: Path, run: Path) -> None:
    """Each row takes those of a random calibration row of `run` with its label, and some noise."""
    (folder / "exported").symlink_to((run / "exported").resolve())
    (folder / "logits").mkdir()
    real = load_recordings(run / "logits", Manifest.load(run / "exported").submodels)["calibration"]
    classes, dataset = (
        Dataset.load(run / "splits").classes("calibration"),
        Dataset.load(folder / "splits"),
    )
    generator = np.random.default_rng(0)
    for split in ("selection", "calibration"):
        rows = wanted = dataset.classes(split)
        for label in np.unique(wanted):
            drawn = generator.choice(np.flatnonzero(classes == label), len(wanted))
            rows = np.where(wanted == label, drawn, rows)
        arrays = {name: array[rows] for name, array in real.arrays.items()}
        for name in (name for name in arrays if name.startswith("logits.")):
            arrays[name] += generator.normal(0, 0.01, arrays[name].shape).astype(np.float32)
        Recording(real.submodels, arrays).save(folder / "logits" / f"{split}.npz")


if __name__ == "__main__":
    main()

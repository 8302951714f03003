"""Train each submodel that the method asks for."""

from functools import partial
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from sacin.config import Settings
from sacin.data.dataset import Dataset
from sacin.files import read_json, write_json
from sacin.hardware import usable_cpus
from sacin.methods import design_of
from sacin.nn.devices import prepare_device
from sacin.nn.saved import save_network
from sacin.training.fingerprint import code_hash
from sacin.training.job import Job
from sacin.training.launch import launch, process_count
from sacin.training.loop import make_accelerator
from sacin.training.phases import Phases
from sacin.training.submodels import train_cascade


def run(
    splits: Path, profile: Path, checkpoints: Path, trained: Path, history: Path, settings: Settings
) -> None:
    device = prepare_device(settings.device, settings.threads)
    processes = process_count(settings.train.processes, device)
    work = partial(_train, splits, profile, checkpoints, trained, history, settings, processes)
    launch(work, processes, device)


def _train(
    splits: Path,
    profile: Path,
    checkpoints: Path,
    trained: Path,
    history: Path,
    settings: Settings,
    processes: int,
) -> None:
    """Train in one of the processes. The first one saves the result."""
    dataset, sources = Dataset.load(splits), read_json(profile / "profile.json")["chains"]
    threads = max(1, (settings.threads or usable_cpus()) // processes)
    accelerator = make_accelerator(settings.device, threads, settings.train.mixed_precision)
    phases = Phases(accelerator, settings.seed, checkpoints)
    is_hard = None
    if (difficulty := profile / "difficulty.parquet").exists():
        is_hard = pd.read_parquet(difficulty).query("split == 'train'")["correct"].to_numpy() < 1
    submodels = train_cascade(Job(dataset, design_of(settings), settings, phases, is_hard), sources)
    if not accelerator.is_main_process:
        return

    for name, submodel in submodels.items():
        (trained / name).mkdir(parents=True)
        save_network(submodel.network, trained / name, submodel.packed)
        if submodel.reader:
            submodel.reader.save(trained / name)
    write_json(history, phases.history)
    write_json(
        trained / "provenance.json",
        {
            "data": {key: dataset.summary[key] for key in ("name", "sha256", "splits")},
            "chains": {name: sources[name] for name in submodels},
            "code": {"training_sha256": code_hash()}
            | {package: version(package) for package in ("sacin", "torch", "transformers")},
        },
    )
    phases.discard_copies()

"""What the stages after `record` all start from."""

from dataclasses import replace
from pathlib import Path

from sacin.data.dataset import Dataset
from sacin.routing.recording import Recording, load_recordings
from sacin.runtime.manifest import Manifest


def load_recorded(
    splits: Path, logits: Path, manifest: Manifest
) -> tuple[Dataset, dict[str, Recording]]:
    dataset, recordings = Dataset.load(splits), load_recordings(logits, manifest.submodels)
    if manifest.keeps_checkpoint:
        answers = {split: recording.reference for split, recording in recordings.items()}
        dataset = dataset.for_checkpoint(manifest.labels, manifest.task, answers)
    return replace(dataset, model_labels=manifest.labels), recordings

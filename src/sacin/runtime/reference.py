"""Recording a model beside what its guarantees are measured against."""

from collections.abc import Callable, Sequence
from pathlib import Path

from sacin.config import Settings
from sacin.routing.policies import full_depth
from sacin.routing.recording import ORIGINAL, Recording
from sacin.runtime.classifier import Classifier, open_cascade
from sacin.runtime.tokens import Text


def recorder(
    classifier: Classifier, folder: Path, settings: Settings
) -> Callable[[Sequence[Text]], Recording]:
    """Make a function that records every head, and a kept checkpoint's own answers in fp32."""
    manifest = classifier.manifest
    if not manifest.keeps_checkpoint:
        return classifier.scheduler.record
    backbone, classes = [manifest.reference], len(manifest.labels)
    fp32 = open_cascade(
        manifest.checked(folder),
        backbone,
        classes,
        settings.threads,
        "torch",
        settings.device,
        False,
    )

    def record(texts: Sequence[Text]) -> Recording:
        recording = classifier.scheduler.record(texts)
        recording.arrays[ORIGINAL] = fp32.route(texts, full_depth(backbone)).classes
        return recording

    return record

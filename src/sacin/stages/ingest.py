"""Read the data and cut its splits."""

import logging
from pathlib import Path

from sacin.config import Settings
from sacin.data.corpus import read_corpus
from sacin.data.splits import cut

log = logging.getLogger(__name__)


def run(data: str, test: str | None, splits: Path, settings: Settings) -> None:
    dataset = cut(read_corpus(data, test, settings.data), settings.data)
    log.info("%s", dataset.describe())
    dataset.save(splits)

"""`sacin inspect`: what was read from a file, and what is wrong with it."""

import json

from sacin.config import DataSettings
from sacin.data.corpus import read_corpus
from sacin.data.dataset import Dataset
from sacin.data.expectations import validate_dataset
from sacin.data.splits import cut
from sacin.errors import NoLabelsError, SacinError


def inspect_data(data: str, test: str | None, settings: DataSettings, as_json: bool) -> None:
    """What was read is most useful when it cannot be trained on, so it is printed even then."""
    try:
        corpus = read_corpus(data, test, settings)
    except NoLabelsError as no_labels:
        try:
            corpus = read_corpus(data, None, settings.model_copy(update={"labels": "ignored"}))
        except SacinError:
            raise no_labels from None
        _show(cut(corpus, settings), {}, as_json)
        raise
    dataset, checks = cut(corpus, settings), {}
    try:
        checks = validate_dataset(dataset)
    finally:
        _show(dataset, checks, as_json)


def _show(dataset: Dataset, checks: dict[str, dict[str, int]], as_json: bool) -> None:
    if as_json:
        print(json.dumps(dataset.summary | {"checks": checks}, indent=2))
        return
    print(dataset.describe(with_labels=True))
    for split, counts in checks.items():
        for check, rows in counts.items():
            if rows:
                print(f"  {split}: {rows:,} rows, {check.replace('_', ' ')}")

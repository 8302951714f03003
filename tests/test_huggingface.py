"""Hugging Face data sets, from local folders and from a stand-in for the hub."""

import socket

import datasets
import pytest

from sacin.config import DataSettings
from sacin.data.corpus import read_corpus, read_rows
from sacin.data.splits import cut
from sacin.data.tables import read_table
from sacin.errors import SacinError
from sacin.shape import Shape
from sacin.task import SINGLE_LABEL

NAMES = ["praise", "fault", "query"]


@pytest.fixture(autouse=True)
def no_network(monkeypatch, tmp_path):
    """The library swallows the errors of its usage reports, so attempts are counted."""
    attempts = []

    def refuse(*arguments, **options):
        attempts.append(arguments)
        raise OSError("no network in this test")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    yield
    assert attempts == []


def split(numbers, column="label", feature=None):
    features = {
        "text": datasets.Value("string"),
        column: feature or datasets.ClassLabel(names=NAMES),
    }
    rows = {"text": [f"text {n}" for n in range(len(numbers))], column: numbers}
    return datasets.Dataset.from_dict(rows, datasets.Features(features))


def labels_of(data):
    parts = read_corpus(str(data), None, DataSettings()).parts
    return {name: frame["label"].tolist() for name, frame in parts.items()}


def test_a_parquet_file_has_its_class_names_in_their_order(tmp_path):
    split([2, 1, 0, -1] * 10, "topic").to_parquet(tmp_path / "a.parquet")
    dataset = cut(read_corpus(str(tmp_path / "a.parquet"), None, DataSettings()), DataSettings())
    assert (dataset.labels, dataset.summary["left_out"]) == (NAMES, {"no label": 10})


def test_lists_of_classes_are_multi_label(tmp_path):
    feature = datasets.List(datasets.ClassLabel(names=NAMES))
    split([[0, 1], [1, 0]], "labels", feature).to_parquet(tmp_path / "a.parquet")
    assert labels_of(tmp_path / "a.parquet") == {"train": ['["fault", "praise"]'] * 2}


@pytest.mark.parametrize("known", [NAMES, ["0", "1", "2"]])
def test_new_rows_have_names_or_numbers_as_the_model_does(tmp_path, known):
    split([0, 1, 2]).to_parquet(path := tmp_path / "a.parquet")
    corpus = read_rows(path, Shape(["text"]), ["label"], SINGLE_LABEL, DataSettings(), known)
    assert corpus.parts["test"]["label"].tolist() == known


def test_the_catalog_keeps_its_own_class_names(tmp_path):
    for name in ("train", "test"):
        split([0, 2]).to_parquet(tmp_path / f"ag_news/{name}.parquet")
    corpus = read_corpus("ag_news", None, DataSettings(mirror=str(tmp_path)))
    assert corpus.parts["test"]["label"].tolist() == ["World", "Business"]


def test_shards_are_read_by_split(tmp_path):
    split([0]).to_parquet(tmp_path / "set/data/train-00000-of-00002.parquet")
    split([1]).to_parquet(tmp_path / "set/data/train-00001-of-00002.parquet")
    split([2]).to_parquet(tmp_path / "set/data/validation-00000-of-00001.parquet")
    split([1, 1]).to_parquet(tmp_path / "set/data/test-00000-of-00001.parquet")
    expected = {"train": ["praise", "fault"], "dev": ["query"], "test": ["fault", "fault"]}
    assert labels_of(tmp_path / "set") == expected
    table = read_table(tmp_path / "set", DataSettings(), first_rows=1)
    assert [*table.rows, *table.unread] == [["text 0", "1"], ["text 1", "1"]]
    assert not list(tmp_path.glob("cache/**/*.arrow"))


def test_a_saved_data_set_is_read_less_a_test_split_with_no_labels(tmp_path):
    splits = datasets.DatasetDict(train=split([0, 1]), test=split([-1]), extra=split([2]))
    splits.save_to_disk(tmp_path / "all")
    splits["train"].save_to_disk(tmp_path / "one")
    assert labels_of(tmp_path / "all") == labels_of(tmp_path / "one") == {"train": NAMES[:2]}


def test_a_hub_address_gives_the_name_revision_and_subset(monkeypatch):
    def load(name, subset, revision, streaming):
        assert (name, subset, revision) == ("hf://datasets/acme/mail", "english", "v1.2")
        return {"train": split([0, 1]).to_iterable_dataset(), "test": split([2])}

    monkeypatch.setattr(datasets, "load_dataset", load)
    found = labels_of("hf://datasets/acme/mail@v1.2/english")
    assert found == {"train": NAMES[:2], "test": NAMES[2:]}


@pytest.mark.parametrize("name", ["tickets.csv", "dta/tickets", "imdb", "hf://datasets/imdb"])
def test_a_mistyped_name_goes_nowhere_and_the_error_shows_a_hub_address(name):
    with pytest.raises(SacinError, match="hf://datasets/OWNER/NAME"):
        labels_of(name)


def test_an_unreachable_hub_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    with pytest.raises(SacinError, match=r"cannot read hf://datasets/acme/mail: Couldn't reach"):
        labels_of("hf://datasets/acme/mail")

"""What label cells mean, and which labels may reach a model."""

import json

import pytest
from toys import write_csv

from sacin.config import DataSettings
from sacin.data.corpus import read_corpus, read_rows
from sacin.data.dataset import Dataset
from sacin.data.profile import ENGLISH_BACKBONE, MULTILINGUAL_BACKBONE, choose_backbone
from sacin.data.splits import cut
from sacin.errors import SacinError
from sacin.shape import Shape
from sacin.task import task_for


def file_of(tmp_path, cells):
    return write_csv(tmp_path / "a.csv", [(f"text {n}", cell) for n, cell in enumerate(cells)])


def dataset_of(path, **settings):
    return cut(read_corpus(str(path), None, DataSettings(**settings)), DataSettings(**settings))


def cells_of(path, **settings):
    return read_corpus(str(path), None, DataSettings(**settings)).parts["train"]["label"].tolist()


@pytest.mark.parametrize(
    ("cells", "labels", "multi_label"),
    [
        (["1.0", "0.0", "1", "0"], ["0", "1"], False),
        (["1.0", "0.5", "1.5"], ["0.5", "1.0", "1.5"], False),
        (["007", "7", "1.10", "1.1"], ["1.1", "1.10", "007", "7"], False),
        (["caf\u00e9", "cafe\u0301", "bar"], ["bar", "caf\u00e9"], False),
        (["10", "other", "9", "-1", "2"], ["-1", "2", "9", "10", "other"], False),
        (["spam", "ham"] * 20 + ["spam, ham"], ["ham", "spam", "spam, ham"], False),
        (["spam", "ham"] * 20 + ["[]"], ["[]", "ham", "spam"], False),
        (["[0, 0, 1]", "[1, 1, 0]", "[0, 0, 0]"], ["0", "1", "2"], True),
        (["[0, 1]", "[1]", "[0]"], ["0", "1"], True),
        (['{"a": 1.0, "b": 0.0}', "{'a': True, 'b': 1}"], ["a", "b"], True),
    ],
)
def test_labels_mean_what_their_owners_meant(tmp_path, cells, labels, multi_label):
    dataset = dataset_of(file_of(tmp_path, cells * 10))
    assert (dataset.labels, dataset.task.is_multi_label) == (labels, multi_label)


def test_a_multi_hot_list_gives_labels_by_position(tmp_path):
    cells = cells_of(file_of(tmp_path, ["[0, 0, 1]", "[1.0, 1.0, 0.0]", "[0, 0, 0]"]))
    assert list(map(json.loads, cells)) == [["2"], ["0", "1"], []]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["Yes", "No", "Yes, partly", "No, partly"], "two ways"),
        (["0.95", "0.02", "0.6"], "look like scores"),
        (["[0.9, 0.1]", "[0.2, 0.8]"], "score"),
        (['{"a": 0.9}', '{"a": 0.2}'], "score"),
    ],
)
def test_unclear_labels_stop_the_run_until_they_are_declared_classes(tmp_path, cells, message):
    with pytest.raises(SacinError, match=message):
        cells_of(file_of(tmp_path, cells))
    assert cells_of(file_of(tmp_path, cells), label_separator="none") == cells


@pytest.mark.parametrize(
    ("name", "content", "cells"),
    [
        ("a.txt", "__label__a it broke\n__label__b it works\n", ["a", "b"]),
        ("a.txt", "__label__b __label__a it broke\n__label__b it works\n", ['["a", "b"]', '["b"]']),
        ("a.jsonl", '{"text": "it broke", "cats": {"a": 1.0, "b": 0.0}}', ['["a"]']),
        (
            "a.jsonl",
            '{"text": "no", "label": "b", "answer": "reject"}\n'
            '{"text": "it broke", "label": "a", "answer": "accept"}',
            ["a"],
        ),
    ],
)
def test_what_fasttext_spacy_and_prodigy_write(tmp_path, name, content, cells):
    (tmp_path / name).write_text(content)
    corpus = read_corpus(str(tmp_path / name), None, DataSettings())
    assert corpus.parts["train"]["label"].tolist() == cells
    assert corpus.parts["train"]["text"][0] == "it broke"
    assert corpus.left_out.total() == content.count("reject")


@pytest.mark.parametrize(
    ("known", "multi_label", "cells", "expected"),
    [
        (["0.0", "1.0"], False, ["1", "0.0"], ["1.0", "0.0"]),
        (["1", "1.0"], False, ["1", "1.0"], ["1", "1.0"]),
        (["0.25", "0.75"], False, ["0.25", "0.75"], ["0.25", "0.75"]),
        (["a", "b"], True, ["a", "b"] * 20 + ["b, a"], ['["a"]', '["b"]'] * 20 + ['["a", "b"]']),
    ],
)
def test_new_rows_are_read_as_the_models_labels(tmp_path, known, multi_label, cells, expected):
    path, shape = file_of(tmp_path, cells), Shape(["text"])
    corpus = read_rows(path, shape, ["label"], task_for(multi_label), DataSettings(), known)
    assert corpus.parts["test"]["label"].tolist() == expected


def test_saved_splits_keep_their_order_of_labels(tmp_path):
    dataset = dataset_of(file_of(tmp_path, ["2", "10"] * 20))
    dataset.summary["labels"] = {"10": 20, "2": 20}  # as release 0.4 sorted them
    dataset.save(tmp_path / "splits")
    assert Dataset.load(tmp_path / "splits").labels == ["10", "2"]


@pytest.mark.parametrize("stray", ["John Poe cannot pay", "Maria", "4111", "overdrawnagain"])
@pytest.mark.parametrize("spelling", ["{}", '["{}"]', '["post", "{}"]'])
def test_a_piece_of_one_malformed_row_does_not_become_a_class(tmp_path, stray, spelling):
    cells = [spelling.format(label) for label in ["billing", "post"] * 20 + ["tax", stray]]
    dataset = dataset_of(file_of(tmp_path, cells))
    assert dataset.all_labels == ["billing", "post", "tax"]
    assert stray not in json.dumps(dataset.summary)
    assert sum(dataset.summary["left_out"].values()) == 1


def test_texts_with_emoji_get_an_encoder_that_can_read_them():
    plain, smiling = ("all that I can say of it is this",), ("all that I can say of it is 😍",)
    assert choose_backbone([plain] * 99 + [smiling]) == ENGLISH_BACKBONE
    assert choose_backbone([plain, smiling]) == MULTILINGUAL_BACKBONE

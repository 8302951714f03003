import pandas as pd
import pytest
from toys import make_rows

from sacin.config import DataSettings
from sacin.data.baseline import difficulty_by_row
from sacin.data.corpus import Corpus
from sacin.data.dataset import SPLITS
from sacin.data.expectations import validate_dataset
from sacin.data.splits import cut
from sacin.errors import SacinError
from sacin.shape import Shape

ROWS = [(f"text number {n}", "ab"[n >= 2000]) for n in range(4000)]  # sorted by label


def split(rows=ROWS, dev=None, test=None, columns=("text", "label"), from_dev=0, **settings):
    given = {"train": rows, "dev": dev, "test": test}
    parts = {k: pd.DataFrame(v, columns=columns, dtype="str") for k, v in given.items() if v}
    texts = [column for column in columns if "text" in column]
    return cut(
        Corpus("toy", parts, Shape(texts), ["label"], selection_rows_from_dev=from_dev),
        DataSettings(**settings),
    )


def places(dataset):
    return {text: name for name in SPLITS for text in dataset.texts(name)}


def test_shares_follow_the_settings_and_the_seed():
    sizes = split().summary["splits"]
    expected = {"train": 2600, "selection": 200, "calibration": 600, "test": 600}
    assert sizes == pytest.approx(expected, abs=70)
    assert sum(sizes.values()) == 4000
    assert places(split()) != places(split(split_seed=1))


def test_appending_or_reordering_rows_moves_none():
    assert places(split(ROWS[:3000])).items() <= places(split(ROWS[::-1])).items()


def test_a_class_of_one_row_is_always_trained_on():
    rare = [(f"rare text {n}", label) for n, label in enumerate("cdefghijklmnopqrstuvwxyzαβγδεζ")]
    for settings in ({}, {"max_train_rows": 100}):
        dataset = split(ROWS + rare, **settings)
        assert len(dataset.labels) == 32
    assert len(dataset.splits["train"]) == 100


def test_respelt_copies_stay_together():
    found = places(split(ROWS + [(f"ＴEXT  Number {n}", "a") for n in range(300)]))
    assert all(found[f"ＴEXT  Number {n}"] == found[f"text number {n}"] for n in range(300))


def test_groups_stay_together_and_their_shared_texts_do_not_leak():
    rows = [(*row, f"group {n % 200}") for n, row in enumerate(ROWS)]
    rows += [("thanks", "a", f"group {n}") for n in range(200)]
    dataset = split(rows, columns=("text", "label", "group"))
    found = places(dataset)
    assert all(found[ROWS[n][0]] == found[ROWS[n % 200][0]] for n in range(4000))
    assert "thanks" in dataset.texts("calibration")
    assert "thanks" not in dataset.texts("train") + dataset.texts("selection")


def test_official_splits_stay_whole_and_no_calibration_text_is_in_train():
    dataset = split(dev=ROWS[:100], test=[*ROWS[100:150], ("", "a")])
    assert dataset.texts("calibration") == [text for text, _ in ROWS[:100]]
    assert len(dataset.texts("test")) == 51
    assert not dataset.occurs_in_train("calibration").any()
    assert dataset.summary["left_out"] == {"text also in calibration": 100}


def test_selection_can_come_from_dev():
    sizes = split(ROWS[:3000], dev=ROWS[3000:], test=ROWS[:1], from_dev=250).summary["splits"]
    assert sizes == {"train": 3000, "selection": 250, "calibration": 750, "test": 1}


def test_a_cap_samples_and_leaves_the_other_splits_alone():
    dataset = split(max_train_rows=500)
    assert dataset.splits["train"]["label"].value_counts().tolist() == pytest.approx(
        [250, 250], abs=35
    )
    assert dataset.texts("test") == split().texts("test")
    assert set(dataset.texts("train")) < set(split(max_train_rows=900).texts("train"))


def test_every_row_is_used_or_counted():
    summary = split([*ROWS, ("", "a"), ("no label", "")], max_test_rows=10).summary
    assert (
        summary["rows"] == 4002 == sum([*summary["splits"].values(), *summary["left_out"].values()])
    )
    assert summary["labels"] == {"a": 2001, "b": 2000}
    assert summary["left_out"]["no text"] == summary["left_out"]["no label"] == 1


def test_lesser_flaws_are_counted():
    train = [*ROWS[::10], ("twin", "a"), ("Twin", "b"), ("lonely", "r")]
    test = [("twin", "a"), ("new", "a"), ("new", "a"), ("", "b"), ("other", "u")]
    counts = validate_dataset(split(train, dev=ROWS[1:9], test=test, selection_share=1e-9))
    assert counts["train"] == {
        "empty_texts": 0,
        "duplicates": 1,
        "conflicting_labels": 2,
        "in_small_classes": 1,
    }
    assert counts["test"] == {
        "empty_texts": 1,
        "duplicates": 1,
        "conflicting_labels": 0,
        "also_in_train": 1,
        "label_not_in_train": 1,
    }


@pytest.mark.parametrize(
    ("rows", "test", "cause"),
    [
        (ROWS[:300], None, "every training row has the label 'a'"),
        ([(text, text) for text, _ in ROWS], None, "looks like an id"),
        ([("", label) for _, label in ROWS], None, "4000 left out: no text"),
        ([(text, "") for text, _ in ROWS], None, "4000 left out: no label"),
        (ROWS[1999:2001], None, "too few distinct texts"),
        ([(text, label) for text, _ in ROWS for label in "ab"], None, "different labels"),
        (ROWS + [(f"more {n}", "A") for n in range(20)], None, "only in letter case"),
        (ROWS + [(f"more {n}", "ａ.") for n in range(20)], None, "only in letter case or form"),
        (ROWS, [("x", "0"), ("y", "1")], "such as '0', '1' against 'a', 'b'"),
        (ROWS, [("", "a"), ("", "b")], "most test rows have no text"),
    ],
)
def test_meaningless_training_is_stopped_with_the_cause(rows, test, cause):
    with pytest.raises(SacinError, match=cause):
        validate_dataset(split(rows, test=test))


def test_a_wrong_schema_is_stopped():
    dataset = split()
    del dataset.splits["test"]["label"]
    with pytest.raises(SacinError, match="test split must have the columns"):
        validate_dataset(dataset)


def test_difficulty_is_held_out():
    # Each text has a word of its own, so a model that had trained on a row would get it right.
    noise = [(f"word{n}", "ab"[n % 2]) for n in range(600)]
    assert difficulty_by_row(split(noise))["correct"].mean() == pytest.approx(0.5, abs=0.08)

    rows = [*make_rows(600), *[(f"spy agent gadget {n}", "NA") for n in range(8)], ("solo", "X")]
    dataset = split(rows)
    result = difficulty_by_row(dataset).query("split == 'train'")
    mislabelled = dataset.splits["train"]["text"].str.startswith("spy agent gadget ").to_numpy()
    assert result["correct"].mean() > 0.75
    assert result["difficulty"][mislabelled].min() > result["difficulty"].median()

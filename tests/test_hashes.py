"""A model answers only from the files that it was saved with."""

import json
import shutil

import pytest
from test_old_formats import unpacked

import sacin
from sacin.files import read_json, write_json
from sacin.runtime.manifest import Manifest

TEXTS = ["spy agent", "so very blank"]


def saved_again(name, parent):
    """A released folder, saved in today's format: a model that costs no training."""
    folder = unpacked(name, parent)
    Manifest.load(folder).save(folder)
    return folder


def answers(folder, backend="onnx"):
    model = sacin.load(folder, backend=backend)
    texts = [tuple(TEXTS)] if model.manifest.shape.is_pair else TEXTS
    return [model.predict(texts, point) for point in model.manifest.points]


@pytest.mark.parametrize(
    ("model", "name", "backend"),
    [
        ("default", "backbone/blocks.2.onnx", "onnx"),
        ("default", "backbone/heads.4.onnx", "onnx"),
        ("default", "tiny/embeddings.onnx", "onnx"),
        ("default", "tiny/ngrams.json", "onnx"),
        ("default", "backbone/weights.safetensors", "torch"),
        ("default", "backbone/network.json", "torch"),
        ("prado_pairs", "tiny/hasher.json", "onnx"),
        ("prado_pairs", "tiny/packed.safetensors", "onnx"),
        ("prado_pairs", "tiny/packed.safetensors", "torch"),
    ],
)
def test_one_changed_bit_is_refused(tmp_path, model, name, backend):
    folder = saved_again(f"4/{model}", tmp_path)
    data = bytearray((folder / name).read_bytes())
    data[len(data) * 3 // 4] ^= 1
    (folder / name).write_bytes(data)
    with pytest.raises(sacin.SacinError, match=f"{name.split('/')[1]} is damaged"):
        answers(folder, backend)


def test_swapped_layers_are_refused(tmp_path):
    folder = saved_again("4/default", tmp_path)
    first, second = (folder / f"backbone/blocks.{n}.onnx" for n in (0, 1))
    graph = first.read_bytes()
    shutil.copy(second, first)
    second.write_bytes(graph)
    with pytest.raises(sacin.SacinError, match="from another model"):
        answers(folder)


def test_another_models_tokenizer_is_refused(tmp_path):
    path = saved_again("4/default", tmp_path) / "backbone/tokenizer.json"
    tokenizer = read_json(path)
    vocabulary = tokenizer["model"]["vocab"]
    vocabulary["spy"], vocabulary["void"] = vocabulary["void"], vocabulary["spy"]
    write_json(path, tokenizer)
    with pytest.raises(sacin.SacinError, match="from another model"):
        answers(path.parents[1])


@pytest.mark.parametrize(
    "change", [{"labels": ["a", "b", "c"]}, {"format_version": 4}, {"files": None}]
)
def test_a_changed_manifest_is_refused(tmp_path, change):
    path = saved_again("4/default", tmp_path) / "model.json"
    write_json(path, read_json(path) | change)
    with pytest.raises(sacin.SacinError, match="changed after sacin wrote it"):
        sacin.load(path.parent)


def test_what_cannot_change_an_answer_is_no_damage(tmp_path):
    folder = saved_again("4/default", tmp_path)
    before = answers(folder)
    (folder / "model.json").write_text(json.dumps(read_json(folder / "model.json"), indent=7))
    (folder / "backbone/weights.safetensors").unlink()  # only the torch back end reads it
    (folder / "backbone/packed.safetensors").write_text("left by another model")
    assert answers(folder) == before


def test_saving_again_does_not_approve_a_damaged_file(tmp_path):
    folder = saved_again("4/default", tmp_path)
    shutil.copy(folder / "backbone/heads.3.onnx", folder / "backbone/heads.4.onnx")
    Manifest.load(folder).save(folder)
    with pytest.raises(sacin.SacinError, match="damaged"):
        answers(folder)


def test_a_run_lists_every_file_of_its_model(finished_run, classifier):
    folder = finished_run / "model"
    paths = {path.relative_to(folder).as_posix() for path in folder.glob("*/*")}
    assert (classifier.manifest.format_version, set(classifier.manifest.files)) == (5, paths)

"""Model folders that earlier releases wrote must open, and answer as they did.

Each zip in `old_formats/4` was made by `old_formats/make.py`, with commit 81c289e on the path. It
holds a toy model's folder, its made-up data, and the answers that this commit gave at each
operating point on each back end. Never make them again: add a folder for each format released.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

import sacin
from sacin.files import read_json, write_json

ARCHIVES = Path(__file__).parent / "old_formats"
# On another CPU, an activation can round to the next int8 code.
TOLERANCE = {"onnx": 0.02, "torch": 1e-4}


def unpacked(name, folder):
    shutil.unpack_archive(ARCHIVES / f"{name}.zip", folder)
    return folder / "model"


@pytest.mark.parametrize("backend", ["onnx", "torch"])
@pytest.mark.parametrize(
    "name", ["4/default", "4/accelerated", "4/ternary_multi_label", "4/prado_pairs"]
)
def test_a_released_model_answers_as_it_did(tmp_path, name, backend):
    model = sacin.load(unpacked(name, tmp_path), backend=backend)
    saved = read_json(tmp_path / "answers.json")
    assert list(model.manifest.points) == list(saved["answers"][backend])
    for point, expected in saved["answers"][backend].items():
        actual = model.predict(saved["texts"], point)
        assert [[p.label, p.route, p.layers] for p in actual] == [row[:3] for row in expected]
        np.testing.assert_allclose(
            [list(p.probabilities.values()) for p in actual],
            [row[3] for row in expected],
            atol=TOLERANCE[backend],
        )


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_format_that_was_never_released_is_refused(tmp_path, version):
    path = unpacked("4/default", tmp_path) / "model.json"
    write_json(path, read_json(path) | {"format_version": version})
    with pytest.raises(sacin.SacinError, match=f"format {version}.*train the model again"):
        sacin.load(path.parent)

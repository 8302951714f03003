"""`model.json`: what a model folder holds, and how to route rows through it."""

import json
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ValidationError

from sacin.config import BackendName, Settings
from sacin.errors import SacinError, first_problem
from sacin.files import read_json, write_json
from sacin.nn.checked_path import CheckedPath, ModelPath, content_hash
from sacin.routing.calibration import Point
from sacin.routing.cascade import Submodel, reference_of
from sacin.routing.policies import FullDepth
from sacin.shape import Shape
from sacin.stored import STORED, stored_as
from sacin.task import Task

FORMAT_VERSION = 5
_OLDEST_FORMAT = 4  # it has no hashes
FILE_NAME = "model.json"
_SETTINGS = {"method", "seed", "backend", "data", "model", "train", "export", "calibrate"}


class Manifest(BaseModel, frozen=True):
    """The content of `model.json`."""

    model_config = STORED

    format_version: int = FORMAT_VERSION
    labels: list[str]
    text_columns: list[str]
    joins_text: bool = False  # otherwise two columns are a pair
    label_columns: list[str] = []
    keeps_checkpoint: bool = False  # guarantees are then against it in fp32, and not against `full`
    submodels: tuple[Submodel, ...] = stored_as("chains")
    points: dict[str, Point] = {"full": Point(policy=FullDepth())}
    default_point: str = "full"
    calibrated_on: BackendName | None = None
    provenance: dict[str, Any] = {}
    files: dict[str, str] | None = None  # the SHA-256 of each, by its path in the folder

    @property
    def shape(self) -> Shape:
        return Shape(self.text_columns, self.joins_text)

    @property
    def reference(self) -> Submodel:
        return reference_of(self.submodels)

    @property
    def task(self) -> Task:
        return self.submodels[0].task

    @property
    def baseline(self) -> str:
        """What its guarantees are measured against, in words."""
        return "the original" if self.keeps_checkpoint else "full"

    def checked(self, folder: Path) -> ModelPath:
        """The model's `folder`, as a path that checks each file that is read through it."""
        return folder if self.files is None else CheckedPath(folder, self.files)

    def calibrated(
        self, points: dict[str, Point], settings: Settings, origin: dict[str, Any]
    ) -> Self:
        """Copy the manifest with new operating points, and a record of what made them."""
        made_by = {"settings": settings.model_dump(mode="json", include=_SETTINGS)}
        update = {
            "points": points,
            "default_point": settings.calibrate.default_point,
            "calibrated_on": settings.backend,
            "provenance": self.provenance | origin | made_by,
        }
        return self.model_copy(update=update)

    def save(self, folder: Path) -> None:
        """Write `model.json`. Files are hashed once, so a later save cannot approve damage."""
        files = self.files or {
            f"{submodel.name}/{path.name}": content_hash(path.read_bytes())
            for submodel in self.submodels
            for path in sorted((folder / submodel.name).iterdir())
            if path.is_file()
        }
        fields = self.model_dump(mode="json") | {"format_version": FORMAT_VERSION, "files": files}
        write_json(folder / FILE_NAME, fields | {"sha256": _hash_of(fields)})

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read and check a model folder's `model.json`."""
        path = folder / FILE_NAME
        if not path.is_file():
            inner = folder / "model"
            hint = f"; did you mean {inner}?" if (inner / FILE_NAME).is_file() else ""
            raise SacinError(f"{folder} is not a model folder: it has no {FILE_NAME}{hint}")
        try:
            fields = read_json(path)
            _check_format(folder, fields["format_version"])
            has_hashes = fields["format_version"] > _OLDEST_FORMAT or "files" in fields
            if has_hashes and fields.pop("sha256", None) != _hash_of(fields):
                raise ValueError(
                    "it was changed after sacin wrote it. Copy the model folder again; "
                    "to change its operating points, use `sacin calibrate`"
                )
            return cls.model_validate(fields)
        except ValidationError as error:
            raise SacinError(f"{path} is damaged: {first_problem(error)}") from None
        except (ValueError, KeyError, TypeError) as error:
            raise SacinError(f"{path} is damaged: {error}") from None


def _hash_of(fields: dict[str, Any]) -> str:
    """Hash the values, so that new indentation or line endings are no damage."""
    return content_hash(json.dumps(fields, sort_keys=True).encode())


def _check_format(folder: Path, version: int) -> None:
    if version > FORMAT_VERSION:
        raise SacinError(
            f"{folder} has format {version}, and this version of sacin reads up to "
            f"{FORMAT_VERSION}: upgrade sacin"
        )
    if version < _OLDEST_FORMAT:
        raise SacinError(
            f"{folder} has format {version}, from before sacin's first release: "
            "train the model again"
        )

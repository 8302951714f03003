"""The model as MLflow runs it. MLflow stores this file itself, so nothing is pickled."""

import os
from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc import PythonModel, PythonModelContext

import sacin
from sacin.runtime.predictions import FIELDS


class SacinModel(PythonModel):
    def load_context(self, context: PythonModelContext) -> None:
        self._classifier = sacin.load(os.fspath(context.artifacts["model"]))

    def predict(self, context: Any, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        columns = [model_input[name].tolist() for name in self._classifier.manifest.text_columns]
        texts = columns[0] if len(columns) == 1 else list(zip(*columns, strict=True))
        predictions = self._classifier.predict(texts, (params or {}).get("point"))
        return pd.DataFrame([prediction.row() for prediction in predictions], columns=list(FIELDS))


set_model(SacinModel())

"""Sample-adaptive text classification: easy inputs leave the encoder early, hard ones get more."""

import os

# These libraries read their switches on import, so the defaults must come first.
for _name, _value in {
    "ORT_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DISABLE_SAFETENSORS_CONVERSION": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # It prints the tracking address, with any password in it.
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}.items():
    os.environ.setdefault(_name, _value)

from sacin.errors import SacinError  # noqa: E402
from sacin.runtime.classifier import Classifier, load  # noqa: E402
from sacin.runtime.predictions import Prediction  # noqa: E402

__all__ = ["Classifier", "Prediction", "SacinError", "load"]

"""Making a model that passes the gate the champion of MLflow's registry."""

import re
from collections.abc import Sequence
from typing import Any

import mlflow
from mlflow.exceptions import MlflowException

from sacin.config import Settings
from sacin.data.trained_on import knows_training_rows, was_trained_on
from sacin.reporting.gate import Challenger, failures_against, own_failures
from sacin.runtime.addresses import fetch_registered
from sacin.runtime.classifier import load_as_configured

CHAMPION = "champion"


def promote(
    challenger: Challenger, test_keys: Sequence[str], model_uri: str, settings: Settings
) -> dict[str, Any]:
    """Make the model champion if it passes the gate. Returns its name, version and failures."""
    client, rules = mlflow.MlflowClient(), settings.publish
    name = re.sub(r"[^\w.-]", "-", rules.registry_prefix + challenger.metrics["dataset"])
    failures, beaten = own_failures(challenger, rules), None
    # The registry has no compare-and-set, so look again: another run may have won meanwhile.
    while not failures and (current := _champion_version(client, name)) not in (beaten, None):
        folder, _ = fetch_registered(f"models:/{name}/{current}", mlflow.get_tracking_uri())
        champion = load_as_configured(folder, settings)
        seen = was_trained_on(folder, test_keys) if knows_training_rows(folder) else None
        failures, beaten = failures_against(challenger, champion, seen, rules.max_loss), current
    if failures:
        return {"name": name, "version": None, "failures": failures}
    version = str(mlflow.register_model(model_uri, name).version)
    client.set_registered_model_alias(name, CHAMPION, version)
    return {"name": name, "version": version, "failures": []}


def _champion_version(client: mlflow.MlflowClient, name: str) -> str | None:
    try:
        version = client.get_registered_model(name).aliases.get(CHAMPION)
    except MlflowException as error:
        if error.error_code == "RESOURCE_DOES_NOT_EXIST":
            return None
        raise  # a server that is down must not pass for an empty registry
    return None if version is None else str(version)

"""From a model's address to a local folder: a path, `s3://…` or `models:/name@alias`."""

import hashlib
import os
import re
import shutil
from pathlib import Path

from sacin.errors import SacinError, require_extra
from sacin.files import cached
from sacin.storage import local_copy

LOCAL_STORE = Path(".mlflow")
_REGISTERED = re.compile(r"models:/(?P<name>[^/@]+)(?:@(?P<alias>.+)|/(?P<version>\d+))")


def is_registered(address: str) -> bool:
    return address.startswith("models:/")


def store_address(store: Path) -> str:
    return f"sqlite:///{(store.resolve() / 'mlflow.db').as_posix()}"


def model_folder(address: str | os.PathLike[str]) -> Path:
    address = os.fspath(address)
    return fetch_registered(address)[0] if is_registered(address) else local_copy(address)


def fetch_registered(address: str, tracking_uri: str | None = None) -> tuple[Path, str]:
    """The folder, and the address of the version that it is. The pyfunc's code is never run."""
    require_extra("remote", f"The address {address}")
    import mlflow

    match = _REGISTERED.fullmatch(address)
    if match is None:
        raise SacinError(f"write {address} as models:/NAME@ALIAS or models:/NAME/VERSION")
    tracking_uri = tracking_uri or _tracking_uri(address)
    try:
        client = mlflow.MlflowClient(tracking_uri)
        if match["alias"]:
            version = client.get_model_version_by_alias(match["name"], match["alias"])
        else:
            version = client.get_model_version(match["name"], match["version"])
        source = client.get_model_version_download_uri(version.name, version.version)
        folder = _download(f"{source}/artifacts/model", tracking_uri)
    except mlflow.MlflowException as error:
        raise SacinError(f"cannot get {address} from MLflow: {error}") from None
    return folder, f"models:/{version.name}/{version.version}"


def _download(source: str, tracking_uri: str) -> Path:
    """Download a registered model's folder into the cache."""
    from mlflow.artifacts import download_artifacts

    if source.startswith("file:"):  # MLflow gives the path itself
        return Path(download_artifacts(source, tracking_uri=tracking_uri))

    def fetch(target: Path) -> None:
        scratch = str(target.with_name("download"))
        shutil.move(download_artifacts(source, dst_path=scratch, tracking_uri=tracking_uri), target)

    # The source holds an id that is never used again, unlike a name and a number.
    return cached(f"mlflow/{hashlib.sha256(source.encode()).hexdigest()[:24]}", fetch)


def _tracking_uri(address: str) -> str:
    if uri := os.environ.get("MLFLOW_TRACKING_URI"):
        return uri
    if not (LOCAL_STORE / "mlflow.db").exists():
        raise SacinError(f"{address} needs MLFLOW_TRACKING_URI, or a run's {LOCAL_STORE}/ here")
    return store_address(LOCAL_STORE)

"""Sending a compiled pipeline to Kubeflow, and waiting for it."""

import logging
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import kfp
from kfp_server_api import ApiException
from urllib3.exceptions import HTTPError

from sacin.errors import SacinError

_ENDED = {"SUCCEEDED", "FAILED", "SKIPPED", "CANCELED"}
POLL_SECONDS, ANSWER_SECONDS = 10.0, 60
_TRY_AGAIN = {408, 429}
_FAILED_POLLS = 30  # in a row: a run of hours outlasts a restart of the API server


@contextmanager
def _talking_to(host: str) -> Iterator[None]:
    """Turn the client's failures into one-line errors."""
    logging.disable(logging.ERROR)  # kfp logs a traceback for each attempt
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except ApiException as error:
        hint = " Check --token and --namespace." if error.status in (401, 403) else ""
        detail = str(error.body)[:300]
        raise SacinError(f"{host} answered {error.status} {error.reason}: {detail}{hint}") from None
    except (HTTPError, TimeoutError, ValueError) as error:
        raise SacinError(
            f"cannot use Kubeflow at {host}; check --host and --token: {error}"
        ) from None
    finally:
        logging.disable(logging.NOTSET)


def submit(
    package: Path, host: str, namespace: str | None, experiment: str, token: str | None, wait: bool
) -> None:
    """Start a run of a compiled pipeline. With `wait`, raise unless it succeeds."""
    with _talking_to(host):
        client = kfp.Client(host=host, existing_token=token, namespace=namespace or "kubeflow")
        run = client.create_run_from_pipeline_package(
            str(package),
            run_name=f"{package.stem} {time.strftime('%Y-%m-%d %H:%M:%S')}",
            experiment_name=experiment,
            namespace=namespace,
        )
        if not run.run_id:  # a log-in page answers 200 too
            raise ValueError("the answer holds no run")
        if wait and (state := _final_state(client, run.run_id)) != "SUCCEEDED":
            raise SacinError(f"run {run.run_id} ended as {state}")


def _final_state(client: kfp.Client, run_id: str) -> str:
    """Poll a run until it ends.

    kfp's own wait never returns for a cancelled run, and gives up at the first lost answer.
    """
    failures = 0
    while True:
        try:
            # client.get_run has no time limit, so a connection that hangs would hang it too.
            run = client.runs.run_service_get_run(run_id, _request_timeout=ANSWER_SECONDS)
            state, failures = run.state, 0
            if state in _ENDED:
                return str(state)
        except (ApiException, HTTPError) as error:
            failures += 1
            status = getattr(error, "status", 0)
            if failures > _FAILED_POLLS or (400 <= status < 500 and status not in _TRY_AGAIN):
                raise
        time.sleep(POLL_SECONDS)

"""Real servers on loopback."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager

import pytest


def program(name):
    if path := shutil.which(name):
        return path
    if os.environ.get("CI"):
        pytest.fail(f"{name} is not on PATH")
    pytest.skip(f"needs {name} on PATH")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def answers(url):
    try:
        with urllib.request.urlopen(url, timeout=2):
            return True
    except OSError:
        return False


@contextmanager
def running(command, folder, is_ready, **variables):
    log = folder / f"{os.urandom(4).hex()}.log"
    with log.open("w") as file:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | variables,
            stdout=file,
            stderr=file,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + 120
        while not is_ready():
            assert process.poll() is None and time.monotonic() < deadline, log.read_text()[-3000:]
            time.sleep(0.1)
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def minio(folder):
    """Yields the variables that reach it. Its buckets are made as infra/ makes them."""
    address, password = f"127.0.0.1:{free_port()}", secrets.token_hex(16)
    for bucket in ("sacin", "mlflow"):
        (folder / "data" / bucket).mkdir(parents=True)
    with running(
        [program("minio"), "server", "data", "--address", address, "--certs-dir", "certs"],
        folder,
        lambda: answers(f"http://{address}/minio/health/cluster"),
        MINIO_ROOT_USER="tester",
        MINIO_ROOT_PASSWORD=password,
        MINIO_UPDATE="off",
        MINIO_BROWSER="off",
    ):
        yield {
            "AWS_ENDPOINT_URL": f"http://{address}",
            "AWS_ACCESS_KEY_ID": "tester",
            "AWS_SECRET_ACCESS_KEY": password,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }


@contextmanager
def mlflow(folder, s3_variables):
    port = free_port()
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--host=127.0.0.1",
        f"--port={port}",
        "--workers=1",
    ]
    command += ["--backend-store-uri=sqlite:///mlflow.db", "--artifacts-destination=s3://mlflow"]
    address = f"http://127.0.0.1:{port}"
    with running(
        command,
        folder,
        lambda: answers(f"{address}/health"),
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
        **s3_variables,
    ):
        yield address


@contextmanager
def kubernetes(folder):
    """An API server with no nodes. Yields a function that runs kubectl against it."""
    client, peer, port = free_port(), free_port(), free_port()
    token, etcd = secrets.token_hex(16), f"http://127.0.0.1:{client}"
    (folder / "tokens.csv").write_text(f"{token},tester,tester,system:masters\n")
    subprocess.run([program("openssl"), "genrsa", "-out", "key.pem"], cwd=folder, check=True)

    def kubectl(*arguments, text=None):
        connection = [
            f"--server=https://127.0.0.1:{port}",
            f"--token={token}",
            "--insecure-skip-tls-verify",
        ]
        command = [
            program("kubectl"),
            f"--kubeconfig={os.devnull}",
            f"--cache-dir={folder / 'cache'}",
        ]
        return subprocess.run(
            [*command, *connection, *arguments],
            input=text,
            capture_output=True,
            text=True,
            check=False,
        )

    store = [program("etcd"), f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"]
    store += [f"--listen-peer-urls=http://127.0.0.1:{peer}"]
    api = [
        program("kube-apiserver"),
        f"--etcd-servers={etcd}",
        f"--secure-port={port}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        "--cert-dir=certs",
        "--token-auth-file=tokens.csv",
        "--service-cluster-ip-range=10.0.0.0/24",
        "--service-account-issuer=https://127.0.0.1",
        "--service-account-key-file=key.pem",
        "--service-account-signing-key-file=key.pem",
        "--disable-admission-plugins=ServiceAccount",  # nothing here makes the default one
    ]
    with (
        running(store, folder, lambda: answers(f"{etcd}/health")),
        running(api, folder, lambda: kubectl("get", "--raw=/readyz").returncode == 0),
    ):
        yield kubectl


@contextmanager
def sacin_server(model, folder, *options, open_files=None, **variables):
    """Yields its address and its process. `open_files` is a limit that it cannot raise."""
    port = free_port()
    command = [sys.executable, "-m", "sacin", "serve", model, f"--port={port}", *options]
    if open_files:
        command = ["sh", "-c", f'ulimit -n {open_files} && exec "$@"', "sh", *command]
    address = f"http://127.0.0.1:{port}"
    with running(command, folder, lambda: answers(f"{address}/health"), **variables) as process:
        yield address, process

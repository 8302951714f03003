"""Times `sacin serve` under many clients, beside the Python call and `mlflow models serve`.

python benchmarks/serving.py RUN [--point NAME]... [--clients N] [--seconds N] [--json FILE]
"""

import argparse
import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import cycle
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import urlopen

import aiohttp
import numpy as np
from runs import circumstances
from tables import features

import sacin
from sacin.data.dataset import Dataset
from sacin.files import read_json, write_json
from sacin.runtime.addresses import LOCAL_STORE, store_address
from sacin.runtime.tokens import Text

ROUNDS = 3  # the sides take turns, so that a machine's changing load falls on all alike
_ROWS = 1000
_BULK_TEXTS = 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a folder that `sacin run` filled")
    parser.add_argument("--point", nargs="+", default=["paper", "fast"])
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--seconds", type=float, default=60, help="of sacin serve, for each point")
    parser.add_argument("--json", type=Path, help="also write the result here")
    options = parser.parse_args()
    model, folder = sacin.load(options.run / "model"), options.run.resolve()
    texts = Dataset.load(folder / "splits").texts("test")[:_ROWS]
    logged = read_json(folder / "mlflow.json")["model_uri"]
    os.environ.setdefault("MLFLOW_TRACKING_URI", store_address(folder / LOCAL_STORE))
    with (
        _server(["sacin", "serve", folder / "model"]) as ours,
        _server(["mlflow", "models", "serve", "-m", logged, "--env-manager=local"]) as theirs,
    ):
        results = {p: _contest(model, texts, p, ours, theirs, options) for p in options.point}
        overload = asyncio.run(_overload(f"{ours}/predict", texts))
    measured = {"results": results, "overload": overload}
    print(features.serving(measured), features.overload(measured), sep="\n\n")
    if options.json:
        write_json(options.json, circumstances(None) | measured)


def _contest(
    model: sacin.Classifier,
    texts: list[Text],
    point: str,
    ours: str,
    theirs: str,
    options: argparse.Namespace,
) -> dict[str, dict[str, float]]:
    def for_mlflow(text: Text) -> dict[str, Any]:
        record = zip(
            model.manifest.text_columns, [text] if isinstance(text, str) else text, strict=True
        )
        return {"dataframe_records": [dict(record)], "params": {"point": point}}

    sides: dict[str, tuple[str, Callable[[Text], Any], float]] = {
        "sacin serve": (f"{ours}/predict", lambda t: {"texts": [t], "point": point}, 1),
        "mlflow models serve": (f"{theirs}/invocations", for_mlflow, 1 / 4),
    }
    expected, python, turns = model.predict(texts, point), [], {name: [] for name in sides}
    for _ in range(ROUNDS):
        started = time.perf_counter()
        model.predict(texts, point)
        python.append(time.perf_counter() - started)
        for name, (url, body, share) in sides.items():
            work = cycle(zip((json.dumps(body(text)) for text in texts), expected, strict=True))
            seconds = share * options.seconds / ROUNDS
            turns[name].append(asyncio.run(_load(url, work, options.clients, seconds)))
    results = {"Python": {"texts_per_second": len(texts) / np.mean(python)}}
    for name, rounds in turns.items():
        waits, faults, seconds = zip(*rounds, strict=True)
        waits, total = np.concatenate(waits), sum(faults, Counter())
        results[name] = {
            "texts_per_second": len(waits) / sum(seconds),
            "share_of_python": len(waits) / sum(seconds) / results["Python"]["texts_per_second"],
            **{f"p{rank}_ms": 1000 * np.percentile(waits, rank) for rank in (50, 99)},
            **{key: total[key] for key in ("errors", "wrong")},
        }
    return results


async def _load(
    url: str, work: Iterator[tuple[str, sacin.Prediction]], clients: int, seconds: float
) -> tuple[list[float], Counter[str], float]:
    """Each client sends one text, and its next as soon as it has the answer."""
    waits, faults, began = [], Counter[str](), time.perf_counter()
    address = urlsplit(url)
    opening = f"POST {address.path} HTTP/1.1\r\nHost: {address.netloc}\r\n"
    opening += "Content-Type: application/json\r\n"

    async def client() -> None:
        """On a bare socket: an HTTP library would take a twentieth of the server's cores."""
        reader, writer = await asyncio.open_connection(address.hostname, address.port)
        while (started := time.perf_counter()) < began + seconds:
            body, expected = next(work)
            writer.write(f"{opening}Content-Length: {len(body)}\r\n\r\n{body}".encode())
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            reply = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
            if head.split()[1] != b"200":
                faults["errors"] += 1
                continue
            (row,) = json.loads(reply)["predictions"]
            waits.append(time.perf_counter() - started)
            # Confidences differ from text to text, so they show an answer that went astray.
            is_far = abs(row["confidence"] - expected.confidence) > 1e-4
            faults["wrong"] += is_far or row["label"] != expected.label
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))
    return waits, faults, time.perf_counter() - began


async def _overload(url: str, texts: Sequence[Text]) -> dict[str, Any]:
    """Twenty bulk requests at once, with single texts sent meanwhile, and one more afterwards."""

    async def post(count: int) -> tuple[int, float]:
        started, body = time.perf_counter(), {"texts": texts[:count], "point": "fast"}
        async with session.post(url, json=body) as response:
            await response.read()
        return response.status, time.perf_counter() - started

    async with aiohttp.ClientSession() as session:
        bulk, singles = asyncio.gather(*(post(_BULK_TEXTS) for _ in range(20))), []
        while not bulk.done():
            singles.append(await post(1))
        answers, (after, _) = bulk.result(), await post(_BULK_TEXTS)
    return {
        "bulk_statuses": Counter(status for status, _ in answers),
        "slowest_refusal_ms": max(
            (1000 * s for status, s in answers if status != 200), default=None
        ),
        "single_statuses": Counter(status for status, _ in singles),
        "single_p50_ms": 1000 * np.median([seconds for _, seconds in singles]),
        "status_afterwards": after,
    }


@contextmanager
def _server(arguments: Sequence[Any]) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, "-m", *arguments, "--host=127.0.0.1", f"--port={port}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, start_new_session=True) as process:
        try:
            while not _is_up(address := f"http://127.0.0.1:{port}"):
                if process.poll() is not None:
                    raise SystemExit(f"{arguments[0]} did not start")
                time.sleep(0.2)
            yield address
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGTERM)


def _is_up(address: str) -> bool:
    with suppress(OSError), urlopen(f"{address}/health", timeout=5):
        return True
    return False


if __name__ == "__main__":
    main()

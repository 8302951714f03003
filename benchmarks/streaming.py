"""Times `sacin predict` on large files beside the Python call, and watches its memory.

python benchmarks/streaming.py RUN [--rows N]... [--point NAME] [--json FILE]
"""

import argparse
import csv
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

from apart import peak_bytes
from runs import circumstances
from tables import features

import sacin
from sacin.data.dataset import Dataset
from sacin.files import write_json
from sacin.runtime.tokens import Text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="a folder that the pipeline filled")
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--point", default="fast")
    parser.add_argument("--json", type=Path, help="also write the result here")
    options = parser.parse_args()
    model = sacin.load(options.run / "model")
    test, results = Dataset.load(options.run / "splits").texts("test"), {}
    model.predict(test[:100], options.point)
    for rows in options.rows:
        texts = list(islice(cycle(test), rows))
        figures = _command(options.run / "model", options.point, model.manifest.text_columns, texts)
        started = time.perf_counter()
        model.predict(texts, options.point)
        results[rows] = {
            "python_texts_per_second": rows / (time.perf_counter() - started)
        } | figures
    print(features.streaming({"results": results}))
    if options.json:
        write_json(options.json, circumstances(None) | {"results": results})


def _command(model: Path, point: str, header: list[str], texts: Sequence[Text]) -> dict[str, float]:
    """From the start of the process to its end."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "texts.csv")
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *([t] if isinstance(t, str) else t for t in texts)])
        command = [sys.executable, "-m", "sacin", "predict", model, path, "--point", point]
        started, peak = time.perf_counter(), 0
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            answers = process.stdout.readline().count(b"\n")
            first = time.perf_counter() - started
            while lines := process.stdout.read1(2**20):
                answers += lines.count(b"\n")
                peak = max(peak, peak_bytes(process.pid))
        seconds = time.perf_counter() - started
    if process.returncode or answers != len(texts):
        raise SystemExit(f"sacin predict gave {answers:,} answers for {len(texts):,} rows")
    return {"texts_per_second": answers / seconds, "first_seconds": first, "peak_bytes": peak}


if __name__ == "__main__":
    main()

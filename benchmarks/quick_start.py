"""Times `make run` in a clone that is installed and has not run, and keeps what it gave.

python benchmarks/quick_start.py [--json FILE]
"""

import argparse
import subprocess
import time
from pathlib import Path

from runs import circumstances
from tables import features

from sacin.files import read_json, write_json

RUN = Path("out/movie_reviews")
_KEPT = (
    *("accuracy", "accuracy_interval", "exit_share", "enhance_share"),
    *("mean_layers", "texts_per_second"),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, help="also write the result here")
    options = parser.parse_args()
    if RUN.exists() or Path(".dvc/cache").exists():
        parser.error("DVC would skip the stages that it has run here: use a fresh clone")
    started = time.monotonic()
    subprocess.run(["make", "run"], check=True)
    seconds, metrics = time.monotonic() - started, read_json(RUN / "metrics.json")
    result = {
        "seconds": seconds,
        "splits": read_json(RUN / "splits/summary.json")["splits"],
        "floor": metrics["floor"]["accuracy"],
        "points": {n: {key: p[key] for key in _KEPT} for n, p in metrics["points"].items()},
    }
    print(features.quick_start(result))
    if options.json:
        write_json(options.json, circumstances(None) | result)


if __name__ == "__main__":
    main()

"""What the benchmarks share: running the pipeline, and saying what was run."""

import argparse
import platform
import subprocess
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

from sacin.cli import settings_options
from sacin.config import Settings
from sacin.errors import log_to_standard_error
from sacin.files import read_json, write_json
from sacin.hardware import usable_cpus
from sacin.methods import check_method
from sacin.params import load_settings
from sacin.runtime.addresses import LOCAL_STORE
from sacin.stages.graph import run_all


def study_parser(
    description: str | None, name: str, parents: Sequence[argparse.ArgumentParser] = ()
) -> argparse.ArgumentParser:
    log_to_standard_error()
    parser = argparse.ArgumentParser(
        description=description, parents=[settings_options(), *parents]
    )
    parser.add_argument("--out", type=Path, default=Path("out", name), help="gets the runs")
    parser.add_argument("--json", type=Path, help="default: results.json in --out")
    return parser


def finished_run(
    options: argparse.Namespace,
    name: str,
    data: str,
    changes: Sequence[str],
    test: str | None = None,
) -> Path:
    """Runs the pipeline, unless it has finished with these settings. Variants share phases."""
    shared = [
        f"train.phase_cache={options.out / 'phases'}",
        f"publish.experiment={options.out.name}",
        "publish.promote=false",
    ]
    settings = load_settings(options.params, [*shared, *changes, *options.set])
    check_method(settings)
    folder = options.out / name.replace(" ", "_")
    stamp, wanted = folder / "finished.json", [data, settings.model_dump(mode="json")]
    if not (stamp.exists() and read_json(stamp) == wanted):
        stamp.unlink(missing_ok=True)
        run_all(data, test, folder, settings, LOCAL_STORE)
        write_json(stamp, wanted)
    return folder


def settings_of(options: argparse.Namespace) -> Settings:
    return load_settings(options.params, options.set)


def circumstances(threads: int | None) -> dict[str, Any]:
    commit = subprocess.run(
        ["git", "rev-parse", "HEAD"], capture_output=True, text=True, check=False
    )
    # Where the data's mirror and other files lay changes no figure.
    arguments = [a.partition("=")[0] + "=MIRROR" if "data.mirror=" in a else a for a in sys.argv]
    arguments = [Path(a).name if Path(a).is_absolute() else a for a in arguments]
    return {
        "command": " ".join(["python", *arguments]),
        "commit": commit.stdout.strip(),
        "hardware": _hardware() | {"threads": threads or usable_cpus()},
        "versions": {name: version(name) for name in ("torch", "transformers", "onnxruntime")},
    }


def _hardware() -> dict[str, str]:
    import torch  # late, so that no side of a contest carries it for this

    found = {"machine": platform.machine(), "cpu": torch.backends.cpu.get_cpu_capability()}
    return found | ({"gpu": torch.cuda.get_device_name()} if torch.cuda.is_available() else {})


def result_path(options: argparse.Namespace) -> Path:
    return options.json or options.out / "results.json"


def save(options: argparse.Namespace, results: dict[str, Any]) -> dict[str, Any]:
    """Gives the file's contents, as the tables take them."""
    path = result_path(options)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_json(path, circumstances(settings_of(options).threads) | results)
    return read_json(path)

"""One table of several MLflow runs."""

import re
from collections.abc import Sequence
from pathlib import Path

import mlflow

from sacin.reporting.tracking import connected

_COLUMNS = {
    "accuracy": ("paper.accuracy", "{:.2%}"),
    "full": ("full.accuracy", "{:.2%}"),
    "TF-IDF": ("floor.accuracy", "{:.2%}"),
    "macro-F1": ("paper.macro_f1", "{:.2%}"),
    "exit": ("paper.exit_share", "{:.1%}"),
    "enhanced": ("paper.enhance_share", "{:.1%}"),
    "layers": ("paper.mean_layers", "{:.2f}"),
    "texts/s": ("paper.texts_per_second", "{:,.0f}"),
}


def comparison_table(run_ids: Sequence[str], store: Path) -> str:
    """Markdown, with a row for each run at its `paper` point."""
    header = ["data set", "method", "seed", *_COLUMNS, "gate", "MLflow run"]
    rows = [header, ["---"] * len(header)]
    with connected(store):
        for run_id in run_ids:
            run = mlflow.get_run(run_id).data
            names = [_as_text(run.params[key]) for key in ("dataset", "method", "seed")]
            figures = [
                form.format(run.metrics[key]) if key in run.metrics else "-"
                for key, form in _COLUMNS.values()
            ]
            rows.append([*names, *figures, run.tags.get("gate", "off"), run_id])
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _as_text(name: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&!~])", r"\\\1", name)

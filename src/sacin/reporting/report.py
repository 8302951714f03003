"""One HTML file that needs nothing else."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from sacin.reporting.answer import answer, measure
from sacin.reporting.plots import CAPTIONS


def render_report(metrics: dict[str, Any], plots: Path, **sections: Any) -> str:
    """Fill the report's template, with the plots inlined."""
    environment = Environment(
        loader=PackageLoader("sacin.reporting", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    environment.filters |= {
        "percent": "{:.1%}".format,
        "points": lambda difference: f"{100 * difference:+.1f}",
        "count": "{:,.0f}".format,
    }
    figures = {
        caption: base64.b64encode(path.read_bytes()).decode()
        for plot, caption in CAPTIONS.items()
        if (path := plots / f"{plot.__name__}.svg").exists()
    }
    template = environment.get_template("report.html.jinja")
    return template.render(
        metrics=metrics,
        answer=answer(metrics),
        measure=measure(metrics),
        figures=figures,
        **sections,
    )

"""report.html: one offline page, made from a run's saved figures."""

from __future__ import annotations

from importlib.resources import files
from typing import TYPE_CHECKING

import jinja2

from kmfc_spark.report import charts, evidence, searches, words
from kmfc_spark.report.first_page import first_page

if TYPE_CHECKING:
    from kmfc_spark.report.metrics import Metrics
    from kmfc_spark.storage.record import Record


def render(record: Record, metrics: Metrics | None = None) -> str:
    """The page for a run. Without the metrics of `evaluate` it has only what `anonymize` knows."""
    loader = jinja2.FunctionLoader(lambda name: files(__name__).joinpath(name).read_text("utf-8"))
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters.update(number=words.number, percent=words.percent, points=words.points)
    return environment.get_template("page.html").render(
        page=first_page(record, metrics),
        metrics=metrics,
        risks=list(evidence.risk_rows(metrics)) if metrics else [],
        answers=list(evidence.answer_rows(metrics)) if metrics else [],
        wolves=list(searches.what_wolves_gained(record)),
        words=words,
        charts={
            "distributions": list(charts.distributions(metrics)) if metrics else [],
            "loss": list(charts.losses(record, metrics)),
            "run": list(searches.progress_charts(record)),
        },
        # Only plotly's script is used: its Python classes would add a second to every run.
        plotly=files("plotly").joinpath("package_data/plotly.min.js").read_text("utf-8"),
    )

"""A trial's report as a web page, which shows the animations beside it."""

from pathlib import Path
from typing import Any

import jinja2

from fruit_core.files import replacing
from harvest_planner.trial.figures import describe

_TEMPLATE = Path(__file__).with_name("page.html")


def write_page(path: Path, report: dict[str, Any]) -> None:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {
        "describe": describe,
        "shown": lambda value, form: "-" if value is None else format(value, form),
    }
    with replacing(path) as scratch:
        scratch.write_text(environment.from_string(_TEMPLATE.read_text("utf-8")).render(report), "utf-8")

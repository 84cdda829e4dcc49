"""A report as one HTML file that needs nothing beside it."""

import base64
from io import BytesIO
from pathlib import Path

import jinja2
from matplotlib.figure import Figure
from PIL import Image

from fruit_core.arrays import Array
from fruit_core.files import replacing
from seed_perception.evaluation.outcomes import Evaluation
from seed_perception.evaluation.plots import plots
from seed_perception.evaluation.tables import GROUPS, caveats, report_tables
from seed_perception.evaluation.worst_cases import worst_cases

_TEMPLATE = Path(__file__).with_name("page.html")


def write_page(path: Path, evaluation: Evaluation, data_name: str, model_name: str) -> None:
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
    environment.filters |= {"png": _png, "jpeg": _jpeg}
    page = environment.from_string(_TEMPLATE.read_text("utf-8")).render(
        data=data_name,
        model=model_name,
        posed="headline" in evaluation.report,
        caveats=caveats(evaluation.report),
        tables=report_tables(evaluation.report, tuple(GROUPS)),
        plots=plots(evaluation.outcomes, evaluation.report["input"]),
        worst=worst_cases(evaluation.outcomes),
    )
    with replacing(path) as scratch:
        scratch.write_text(page, "utf-8", errors="replace")


def _png(figure: Figure) -> str:
    figure.savefig(buffer := BytesIO(), format="png", dpi=120)
    return f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _jpeg(rgb: Array) -> str:
    Image.fromarray(rgb).save(buffer := BytesIO(), "jpeg", quality=90, subsampling=0)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"

"""The board as a page to print at true scale."""

from pathlib import Path

from matplotlib.figure import Figure

from fruit_core.charuco import Board
from fruit_core.errors import InputError
from fruit_core.files import replacing

_A4, _INCH, _DOTS_PER_INCH = (0.297, 0.210), 0.0254, 300
_SUFFIXES = ".pdf", ".svg", ".png"


def write_page(board: Board, path: Path) -> tuple[float, float]:
    """Gives the page's size in metres: A4, or larger if the board needs it."""
    if path.suffix.lower() not in _SUFFIXES:
        raise InputError(f"{path}: must end in {', '.join(_SUFFIXES)}")
    width, height = board.size
    page = max(_A4[0], width + 0.01), max(_A4[1], height + 0.01)
    figure = Figure((page[0] / _INCH, page[1] / _INCH))
    axes = figure.add_axes((0, 0, 1, 1), frameon=False, xticks=[], yticks=[])
    extent = -width / 2, width / 2, -height / 2, height / 2
    axes.imshow(board.image(), "gray", extent=extent, aspect="auto", interpolation="none")
    axes.set(xlim=(-page[0] / 2, page[0] / 2), ylim=(-page[1] / 2, page[1] / 2))
    caption = (
        f"{board.columns}x{board.rows} ChArUco, {board.dictionary}. Print at 100%: "
        f"{board.columns} squares must measure {1000 * board.columns * board.square:g} mm."
    )
    axes.text(-width / 2, 0, caption, rotation=90, ha="center", va="center", size=8)
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=_DOTS_PER_INCH)
    return page

"""The look that all pictures share, and saving them. No window is ever opened."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dogvane.errors import InvalidInput, quoted

FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp")

# Okabe and Ito's colours, which stay apart for colour-blind readers.
BLUE, ORANGE, GREEN, RED, PINK = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7"
INK, GREY = "#222222", "#8a8a8a"

_STYLE = {
    "font.size": 10,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "xtick.color": GREY,
    "ytick.color": GREY,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "figure.constrained_layout.wspace": 0.05,
    "legend.frameon": False,
    "legend.fontsize": 9,
}


def literal(text: str) -> str:
    """Escape a user's text, since matplotlib reads text between dollar signs as a formula."""
    return text.replace("$", r"\$")


def format_of(path: Path) -> str:
    kind = path.suffix[1:].lower()
    if kind not in FORMATS:
        endings = ", ".join(f".{name}" for name in FORMATS)
        raise InvalidInput(f"a plot's name must end in one of {endings}, not {quoted(path.name)}")
    return kind


@contextmanager
def picture(
    path: Path, width: float, height: float, rows: int = 1, columns: int = 1
) -> Iterator[list[Axes]]:
    """Axes to draw on, row by row, which are saved at the end. The size is in inches."""
    kind = format_of(path)
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # A letter that the font lacks is drawn as a box, so a warning would add nothing.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure(figsize=(width, height), dpi=110, layout="constrained")
        yield list(figure.subplots(rows, columns, squeeze=False).flat)
        figure.savefig(path, format=kind)

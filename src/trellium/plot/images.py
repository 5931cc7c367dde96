"""Write a figure to a file."""

import io
from pathlib import Path

from matplotlib.figure import Figure

from trellium import store
from trellium.errors import FileError

_FORMATS = ("png", "svg", "pdf")


def image_format(path: store.PathLike) -> str:
    """The format that the name ends in; PNG if it has no ending."""
    ending = Path(path).suffix.lower().removeprefix(".") or "png"
    if ending not in _FORMATS:
        raise FileError(f"{path}: ends in .{ending}, expected .png, .svg or .pdf")
    return ending


def save(figure: Figure, path: store.PathLike, format: str | None = None, dpi: int = 130) -> None:
    """Replace `path` with the picture, or leave it as it was if that fails."""
    image = io.BytesIO()
    figure.savefig(image, format=format or image_format(path), dpi=dpi, bbox_inches="tight")
    with store.output(path) as file:
        file.write(image.getbuffer())

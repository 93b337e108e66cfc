"""The one figure style. Nothing here touches pyplot, so a user's own plots stay as they were."""

import base64
import io
from typing import Any

from matplotlib.figure import Figure
from PIL import Image

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLOURS = BLUE, ORANGE, GREEN, PINK, SKY, RED = (
    *("#0072B2", "#E69F00", "#009E73"),
    *("#CC79A7", "#56B4E9", "#D55E00"),
)
GREY = "#767676"
MAX_PNG_BYTES = 90_000


class Picture(Figure):
    """A figure that shows itself in a notebook, and in a report."""

    def encoded(self) -> tuple[str, str]:
        """Its MIME type and base64 text. Photos, which PNG packs badly, become JPEG."""
        png = io.BytesIO()
        self.savefig(png, format="png", dpi=100, facecolor="white", bbox_inches="tight")
        if png.tell() > MAX_PNG_BYTES:
            return "image/jpeg", encode(Image.open(png).convert("RGB"), "jpeg", quality=88)
        return "image/png", base64.b64encode(png.getvalue()).decode()

    def uri(self) -> str:
        return "data:{};base64,{}".format(*self.encoded())

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return dict([self.encoded()])


def encode(image: Image.Image, kind: str, **options: Any) -> str:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return base64.b64encode(buffer.getvalue()).decode()


def figure(columns: int = 1, height: float = 3.2, **options: Any) -> tuple[Picture, Any]:
    """A figure and its axes, as `pyplot.subplots` gives them."""
    fig = Picture(figsize=(7 if columns == 1 else 9.5, height), layout="constrained")
    axes = fig.subplots(1, columns, **options)
    for ax in fig.axes:
        ax.set_prop_cycle(color=COLOURS)
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(color="#e8e8e8")
        ax.set_axisbelow(True)
    return fig, axes


def plain(text: object) -> str:
    """Stop matplotlib from reading a name between two dollar signs as a formula."""
    return str(text).replace("$", r"\$")

"""Results as HTML for Jupyter. Everything that a user wrote is escaped here."""

from base64 import b64encode
from collections.abc import Iterable
from dataclasses import dataclass, field
from html import escape

import pandas as pd

PLOT_WIDTH = 860
MAX_ROWS = 60


@dataclass(frozen=True)
class Plot:
    """A chart, which shows itself in Jupyter."""

    title: str
    png: bytes = field(repr=False)
    svg: bytes = field(repr=False)

    def _repr_png_(self) -> tuple[bytes, dict[str, object]]:
        return self.png, {"width": PLOT_WIDTH, "alt": self.title}


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _paragraph(text: str) -> str:
    # Names stand between backticks.
    parts = enumerate(escape(text).split("`"))
    return "<p>" + "".join(f"<code>{part}</code>" if at % 2 else part for at, part in parts) + "</p>"


def _image(plot: Plot) -> str:
    source = f"data:image/png;base64,{b64encode(plot.png).decode()}"
    return f'<p><img alt="{escape(plot.title)}" width="{PLOT_WIDTH}" src="{source}"></p>'


def page(title: str, paragraphs: Iterable[str], table: pd.DataFrame, plots: Iterable[Plot]) -> str:
    return "\n".join(
        [
            # Without these classes Jupyter would read text between dollar signs as mathematics.
            '<div class="tex2jax_ignore mathjax_ignore">',
            f"<h4>{escape(title)}</h4>",
            *map(_paragraph, paragraphs),
            table.to_html(index=False, na_rep="-", float_format=figure, max_rows=MAX_ROWS, border=0),
            *map(_image, plots),
            "</div>",
        ]
    )

"""Pieces of HTML. Each function escapes the text that it is given."""

import warnings
from base64 import b64encode
from collections.abc import Callable, Mapping
from html import escape
from io import BytesIO
from typing import Any

import pandas as pd
from matplotlib import style
from matplotlib.figure import Figure

import gpusel
from gpusel.text import cell_text

_MOST_ROWS = 5000
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff; max-width: 1040px;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.6rem; margin-bottom: .3rem }
h2 { font-size: 1.15rem; margin: 2.2rem 0 .3rem; border-bottom: 1px solid #d8dee4 }
p { color: #57606a; margin: .3rem 0 .8rem }
img { max-width: 100%; vertical-align: top; margin: 0 1rem 1rem 0 }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums }
th, td { padding: .15rem .8rem; text-align: left }
th { position: sticky; top: 0; background: #eaeef2 }
tr:nth-child(even) { background: #f6f8fa }
.number { text-align: right }
"""


def page(title: str, summary: str, sections: list[str]) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n"
        f"<body><h1>{escape(title)}</h1><p>{escape(summary)}</p>\n{''.join(sections)}"
        f"<p>Made by gpusel {gpusel.__version__}.</p></body></html>\n"
    )


def section(heading: str, caption: str, *pieces: str) -> str:
    return f"<h2>{escape(heading)}</h2><p>{escape(caption)}</p>\n{''.join(pieces)}\n"


def picture(draw: Callable[..., object], description: str, *arguments: Any, **options: Any) -> str:
    """An SVG image, whose text the browser draws: it has fonts for the letters that matplotlib lacks."""
    buffer = BytesIO()
    with style.context(["default", {"svg.fonttype": "none", "svg.hashsalt": ""}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure()
        draw(*arguments, ax=figure, **options)
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    encoded = b64encode(buffer.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{encoded}">'


def table(frame: pd.DataFrame) -> str:
    kinds = [' class="number"' if dtype.kind in "iuf" else "" for dtype in frame.dtypes]

    def row(tag: str, cells: Any) -> str:
        pairs = zip(kinds, cells, strict=True)
        return (
            f"<tr>{''.join(f'<{tag}{kind}>{escape(cell_text(cell))}</{tag}>' for kind, cell in pairs)}</tr>\n"
        )

    head = row("th", [name.replace("_", " ") for name in frame.columns])
    body = "".join(row("td", cells) for cells in frame.head(_MOST_ROWS).itertuples(index=False))
    more = f"<p>These are the first {_MOST_ROWS:,} of {len(frame):,} rows.</p>" * (len(frame) > _MOST_ROWS)
    return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>{more}"


def settings(values: Mapping[str, Any]) -> str:
    rows = [(name, "none" if value is None else str(value)) for name, value in values.items()]
    return section("Settings", "", table(pd.DataFrame(rows, columns=["setting", "value"], dtype=object)))

"""Pieces of HTML. Each function escapes the text that it is given."""

import re
import warnings
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Mapping
from html import escape
from io import BytesIO
from typing import Any

import pandas as pd
from matplotlib import style
from matplotlib.figure import Figure
from PIL import Image

import gpusel
from gpusel.text import cell_text, visible

_MOST_ROWS = 5000
_DPI = 144
"""The resolution of the parts of a picture that are drawn as pixels."""
_LARGE_BITMAP = re.compile(rb'(<image [^>]*?href="data:image/png;base64,)([^"]{20000,})')
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2128; background: #fff; max-width: 1180px;
  margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word }
h1 { font-size: 1.6rem; margin-bottom: .3rem }
h2 { font-size: 1.15rem; margin: 2.2rem 0 .3rem; border-bottom: 1px solid #d8dee4 }
p { color: #57606a; margin: .3rem 0 .8rem }
img { max-width: 100%; vertical-align: top; margin: 0 1rem 1rem 0 }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; margin-bottom: 1rem }
th, td { padding: .15rem .55rem; text-align: left }
th { position: sticky; top: 0; background: #eaeef2; vertical-align: bottom; line-height: 1.25 }
tr:nth-child(even) { background: #f6f8fa }
.number { text-align: right }
th.number { min-width: 4.2em }
.thirds img { width: min(100%, 23rem) }
td.number { white-space: nowrap }
dl { display: grid; grid-template-columns: max-content 1fr; gap: .3rem 1.2rem; margin: .6rem 0 }
dt { font-weight: 600 }
dd { margin: 0 }
aside { background: #fff4e0; border-left: 5px solid #d9730d; padding: .7rem 1rem }
aside strong { display: block; font-size: 1.3rem }
"""


def page(title: str, summary: str, sections: list[str], warning: tuple[str, str] | None = None) -> str:
    """A `warning` is a headline and its explanation, and comes before all else."""
    first = "<aside><strong>{}</strong> {}</aside>".format(*map(escape, warning)) if warning else ""
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head>\n"
        f"<body>{first}<h1>{escape(title)}</h1><p>{escape(summary)}</p>\n{''.join(sections)}"
        f"<p>Made by gpusel {gpusel.__version__}.</p></body></html>\n"
    )


def section(heading: str, caption: str, *pieces: str) -> str:
    lead = f"<p>{escape(caption)}</p>" * bool(caption)
    return f"<h2>{escape(heading)}</h2>{lead}\n{''.join(pieces)}\n"


def facts(sentences: Mapping[str, str]) -> str:
    """Sentences beside their headings. Empty ones are left out."""
    rows = (
        f"<dt>{escape(name)}</dt><dd>{escape(visible(text))}</dd>\n"
        for name, text in sentences.items()
        if text
    )
    return f"<dl>{''.join(rows)}</dl>"


def picture(draw: Callable[..., object], description: str, *arguments: Any, **options: Any) -> str:
    """An SVG image, whose text the browser draws: it has fonts for the letters that matplotlib lacks."""
    buffer = BytesIO()
    with style.context(["default", {"svg.fonttype": "none", "svg.hashsalt": ""}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = Figure()
        draw(*arguments, ax=figure, **options)
        figure.savefig(buffer, format="svg", dpi=_DPI, metadata={"Date": None})
    encoded = b64encode(_LARGE_BITMAP.sub(_with_palette, buffer.getvalue())).decode()
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{encoded}">'


def _with_palette(bitmap: re.Match[bytes]) -> bytes:
    """An SVG's bitmap in 256 colours, which takes a fraction of the bytes. Pillow comes with matplotlib."""
    buffer = BytesIO()
    Image.open(BytesIO(b64decode(bitmap[2]))).quantize().save(buffer, "png")
    return bitmap[1] + b64encode(buffer.getvalue())


def gallery(pictures: list[str]) -> str:
    """Pictures of one kind, three to a row if there are many."""
    return f"""<div{' class="thirds"' * (len(pictures) > 2)}>{"".join(pictures)}</div>"""


def _p_value(value: float) -> str:
    """A p-value that has underflowed is not 0, and must not read as 0."""
    return "< 1e-300" if value < 1e-300 else f"{value:.1e}" if value < 0.001 else f"{value:.3f}"


def _measure(value: float) -> str:
    """Two decimals, so that a column lines up, unless the value is too small or too large for them."""
    return f"{value:.2f}" if value == 0 or 0.005 <= abs(value) < 1000 else cell_text(float(f"{value:.3g}"))


def _percent(value: float) -> str:
    return f"{value:.1%}"


_FORMATS: dict[str, Callable[[float], str]] = {
    "p_value|fdr": _p_value,
    "score": lambda value: f"{value:#.4g}" if abs(value) < 999 else cell_text(value),
    "log2_fold_change": "{:+.2f}".format,
    "mean_(in_.*|rank)": _measure,
    "detected_.*|frequency": "{:.0%}".format,
    ".*accuracy.*|recall|precision|.*_share": _percent,
    "f1|roc_auc.*": "{:.3f}".format,
}
"""How the numbers are written in the columns whose names match."""
_HEADINGS = {"p_value": "p-value", "fdr": "FDR", "f1": "F1", "roc_auc": "ROC AUC", "roc_auc_sd": "ROC AUC sd"}


def table(frame: pd.DataFrame) -> str:
    shown = frame.head(_MOST_ROWS)
    kinds = [' class="number"' if dtype.kind in "iuf" else "" for dtype in frame.dtypes]

    def row(tag: str, texts: Iterable[str]) -> str:
        cells = (f"<{tag}{kind}>{escape(text)}</{tag}>" for kind, text in zip(kinds, texts, strict=True))
        return f"<tr>{''.join(cells)}</tr>\n"

    head = row("th", [_HEADINGS.get(name, name.replace("_", " ")) for name in frame.columns])
    body = "".join(row("td", texts) for texts in zip(*(_texts(shown[name]) for name in shown), strict=True))
    more = f"<p>These are the first {_MOST_ROWS:,} of {len(frame):,} rows.</p>" * (len(frame) > _MOST_ROWS)
    return f"<table><thead>{head}</thead><tbody>{body}</tbody></table>{more}"


def _texts(column: pd.Series) -> list[str]:
    forms = (form for names, form in _FORMATS.items() if re.fullmatch(names, str(column.name)))
    form = next(forms, cell_text) if column.dtype.kind == "f" else cell_text
    return ["" if pd.isna(value) else form(value) for value in column.tolist()]


def settings(values: Mapping[str, Any]) -> str:
    rows = [
        (name, "none" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value))
        for name, value in values.items()
    ]
    return section("Settings", "", table(pd.DataFrame(rows, columns=["setting", "value"], dtype=object)))

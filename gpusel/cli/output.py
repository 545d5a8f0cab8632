"""Tables for a terminal, a pipe or a file. Users' text stays text in each."""

import json
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from gpusel.files.atomic import atomic_path

if TYPE_CHECKING:
    import pandas as pd

TABLE_FORMATS = (".tsv", ".csv", ".json")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_FORMULA = re.compile(r"\s*(?:[=@]|[+-](?![\d.]*$))")


def visible(text: object) -> str:
    """Text with its control characters spelt out, so that it cannot steer a terminal or split a line."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text))


def inert(value: Any) -> Any:
    """A cell that a spreadsheet will not run: text that starts like a formula gets a leading apostrophe."""
    if not isinstance(value, str):
        return value
    return visible("'" + value if _FORMULA.match(value) else value)


def say(message: str) -> None:
    print(visible(message), file=sys.stderr)


def check_targets(
    targets: Iterable[tuple[Path | None, Collection[str]]], inputs: Iterable[Path | None]
) -> None:
    """Before any work: each (path, its extensions) can be written, and overwrites no input or output."""
    taken = [path for path in inputs if path is not None]
    for path, formats in targets:
        if path is None:
            continue
        if formats and path.suffix.lower() not in formats:
            raise ValueError(f"Cannot tell how to write {path}: end its name with {' or '.join(formats)}.")
        if not path.parent.is_dir() or path.is_dir():
            raise ValueError(
                f"Cannot write {path}: {'it is a folder' if path.is_dir() else 'no such folder'}."
            )
        for other in taken:
            if path.resolve() == other.resolve() or (
                path.exists() and other.exists() and path.samefile(other)
            ):
                raise ValueError(
                    f"{path} is already an input or output of this command; choose another name."
                )
        taken.append(path)


def show(table: "pd.DataFrame") -> None:
    """A readable table on a terminal, and plain TSV in a pipe."""
    if not sys.stdout.isatty():
        write_delimited(table, sys.stdout, "\t")
        return
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name, dtype in table.dtypes.items():
        shown.add_column(
            Text(visible(name)), justify="right" if dtype.kind in "iuf" else "left", overflow="fold"
        )
    for row in table.itertuples(index=False):
        shown.add_row(*(Text(_cell(value)) for value in row))
    Console().print(shown)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return "" if value != value else f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"
    return "" if value is None else visible(value)


def write_delimited(table: "pd.DataFrame", target: Path | TextIO, separator: str) -> None:
    safe = table.copy(deep=False)
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind not in "biuf":
            safe.isetitem(position, table.iloc[:, position].astype(object).map(inert))
    safe.to_csv(
        target, sep=separator, index=False, header=list(map(inert, table.columns)), lineterminator="\n"
    )


def write_table(table: "pd.DataFrame", path: Path, about: Mapping[str, Any] | None = None) -> None:
    """TSV, CSV or JSON by extension, whole or not at all. JSON has `about`, and the table as "rows"."""
    with atomic_path(path) as temporary:
        if path.suffix.lower() == ".json":
            rows = table.astype(object).where(table.notna(), None).to_dict("records")
            text = json.dumps({**(about or {}), "rows": rows}, indent=1, ensure_ascii=False, default=str)
            temporary.write_text(text + "\n", encoding="utf-8")
        else:
            write_delimited(table, temporary, "," if path.suffix.lower() == ".csv" else "\t")


def deliver(table: "pd.DataFrame", path: Path | None, about: Mapping[str, Any] | None = None) -> None:
    """Write the table to `path`, or show it if there is none."""
    if path is None:
        show(table)
    else:
        write_table(table, path, about)
        say(f"Wrote {path}.")

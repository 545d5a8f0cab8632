"""Tables for a terminal, a pipe or a file. Users' text stays text in each."""

import io
import json
import os
import re
import sys
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from gpusel.files.atomic import atomic_path
from gpusel.files.source import extension
from gpusel.text import cell_text, visible

if TYPE_CHECKING:
    import pandas as pd

TABLE_FORMATS = (".tsv", ".csv", ".json")
_SPARE_COLUMNS = (
    ("mean_in_class", "mean_in_rest"),
    ("p_value",),
    ("detected_in_class", "detected_in_rest"),
    ("score",),
)
"""What a narrow terminal does without, first to last."""
_FORMULA = re.compile(r"\s*(?:[=@]|[+-](?![\d.]*$))")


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
    for given in taken[:]:  # A 10x matrix has its names in the files beside it.
        if given.is_dir() or extension(given) == ".mtx":
            beside = (given if given.is_dir() else given.parent).glob("*.tsv")
            taken += [file for file in beside if file.stem.endswith(("barcodes", "features", "genes"))]
    for path, formats in targets:
        if path is None:
            continue
        if formats and path.suffix.lower() not in formats:
            raise ValueError(f"Cannot tell how to write {path}: end its name with {' or '.join(formats)}.")
        if not path.parent.is_dir() or path.is_dir():
            raise ValueError(
                f"Cannot write {path}: {'it is a folder' if path.is_dir() else 'no such folder'}."
            )
        if not os.access(path if path.exists() and not path.is_file() else path.resolve().parent, os.W_OK):
            raise ValueError(f"Cannot write {path}: its folder is read-only; choose another.")
        if path.exists() and not os.access(path, os.W_OK):
            raise ValueError(f"Cannot write {path}: it is read-only; choose another name.")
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
        # Windows would write in its code page, which lacks many letters.
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8")
        try:
            write_delimited(table, sys.stdout, "\t")
            sys.stdout.flush()
        except BrokenPipeError:  # The reader, such as `head`, has seen enough.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = Console()
    for omitted in range(len(_SPARE_COLUMNS) + 1):
        left_out = [name for names in _SPARE_COLUMNS[:omitted] for name in names if name in table]
        kept = table.drop(columns=left_out)
        headings = [visible(name).replace("_", " ") for name in kept.columns]
        rows = [[cell_text(value) for value in row] for row in kept.itertuples(index=False)]
        gap, widths = _layout(headings, rows, console.width)
        if gap > 1 or widths[0] is not None:
            break
    shown = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, gap - 1))
    for heading, dtype, width in zip(headings, kept.dtypes, widths, strict=True):
        justify: Any = "right" if dtype.kind in "iuf" else "left"
        shown.add_column(Text(heading), justify=justify, overflow="fold", width=width)
    for row in rows:
        shown.add_row(*map(Text, row))
    console.print(shown)
    if left_out:
        say(f"The terminal has no room for {', '.join(left_out)}; -o FILE writes every column.")


def _layout(headings: list[str], rows: list[list[str]], room: int) -> tuple[int, list[int | None]]:
    """The gap between columns, and their widths. To fit, lines break between words before inside one."""
    from rich.cells import cell_len

    columns = list(zip(headings, *rows, strict=True))
    free: list[int | None] = [None] * len(columns)
    if sum(max(map(cell_len, column)) + 2 for column in columns) - 2 <= room:
        return 2, free
    widths = [max(map(cell_len, " ".join(column).split()), default=1) for column in columns]
    spare = room - sum(widths) - len(columns) + 1
    if spare < 0:
        return 1, free
    for position, column in enumerate(columns):
        more = min(spare, max(widths[position], *map(cell_len, column[1:]), 0) - widths[position])
        widths[position], spare = widths[position] + more, spare - more
    return 1, [*widths]


def write_delimited(
    table: "pd.DataFrame", target: Path | TextIO, separator: str, exact: bool = False
) -> None:
    """Unless `exact`, numbers have 12 digits, so that a score of 1 does not read 0.9999999999999998."""
    safe = table.copy(deep=False)
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind not in "biuf":
            safe.isetitem(position, table.iloc[:, position].astype(object).map(inert))
    header, digits = list(map(inert, table.columns)), None if exact else "%.12g"
    safe.to_csv(target, sep=separator, index=False, header=header, lineterminator="\n", float_format=digits)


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

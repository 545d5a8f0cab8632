"""The files that commands write beside their table: gene sets, the reduced matrix and the report."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np

from gpusel.cli.options import Input, option
from gpusel.cli.output import inert, say, write_delimited
from gpusel.files import Dataset
from gpusel.files.atomic import atomic_path

if TYPE_CHECKING:
    from gpusel.methods.selection import Selection
    from gpusel.picked import PickedValues

MATRIX_FORMATS = (".tsv", ".csv", ".npz")
Report = Annotated[Path | None, option("Write a page with pictures: .html.", metavar="FILE")]


def report_target(path: Path | None) -> tuple[Path | None, tuple[str, ...]]:
    """For `check_targets`. Without matplotlib this fails now, and not after the work."""
    if path is not None:
        import_module("gpusel.report")
    return path, (".html", ".htm")


def write_report(path: Path, source: Input, result: Any, **design: Any) -> None:
    """`result` is an Evaluation, or the PickedValues of a selection. `design` names the columns adjusted for."""
    from gpusel import report
    from gpusel.picked import PickedValues

    # The page is for passing on, so it has the names of the files and not their folders.
    given = {name: getattr(value, "name", value) for name, value in (vars(source) | design).items() if value}
    make: Any = report.selection_page if isinstance(result, PickedValues) else report.evaluation_page
    with _writing(path) as temporary:
        temporary.write_text(make(result, given), "utf-8")


def write_gene_sets(picked: "Selection", path: Path) -> None:
    """One set for each class and direction, by symbol where there is one."""
    table = picked.to_frame()
    names = table["gene"]
    if "symbol" in table:
        names = table["symbol"].where(table["symbol"].fillna("") != "", names)
    sets: dict[str, dict[Any, None]] = {}
    for name, row in zip(names, table.to_dict("records"), strict=True):
        for title in _set_titles(picked, row):
            sets.setdefault(title, {})[name] = None
    rows = [[title, f"gpusel {picked.method}", *sets[title]] for title in sorted(sets)]
    with _writing(path) as temporary:
        temporary.write_text("".join("\t".join(inert(str(c)) for c in row) + "\n" for row in rows), "utf-8")


def _set_titles(picked: "Selection", row: dict[Any, Any]) -> list[str]:
    """With two classes, a gene that is down in one is up in the other, so it is in the sets of both."""
    if picked.classes is None:
        return [picked.method]
    label, direction = str(row["class"]), row["direction"]
    titles, mirrored = [f"{label}_{direction}"], {"up": "down", "down": "up"}.get(direction)
    if len(picked.classes) == 2 and picked.settings["reference"] is None:
        (other,) = set(map(str, picked.classes)) - {label}
        titles += [f"{other}_{mirrored}"] * (
            mirrored is not None and picked.settings["direction"] in ("both", mirrored)
        )
    return titles


def write_matrix(data: Dataset, values: "PickedValues", path: Path) -> None:
    """Samples as rows, with their labels.

    The values are those that were scored: a few genes' counts could not be normalised later.
    """
    import pandas as pd

    picked = values.picked
    X = values.dense(picked.indices)
    with _writing(path) as temporary:
        if path.suffix.lower() == ".npz":
            named = {"genes": picked.genes, "symbols": picked.symbols}
            named |= {"samples": data.samples, "y": data.y, "train": data.train}
            arrays: dict[str, Any] = {
                name: np.where(pd.isna(a), "", a).astype(str) if a.dtype == object else a
                for name, a in named.items()
                if a is not None
            }
            with temporary.open("wb") as file:
                np.savez(file, X=X, **arrays)
        else:
            front = {"sample": np.arange(len(X)) if data.samples is None else data.samples, "class": data.y}
            first = pd.DataFrame({name: column for name, column in front.items() if column is not None})
            table = pd.concat([first, pd.DataFrame(X, columns=picked.genes)], axis=1)
            write_delimited(table, temporary, "," if path.suffix.lower() == ".csv" else "\t", exact=True)


@contextmanager
def _writing(path: Path) -> Iterator[Path]:
    with atomic_path(path) as temporary:
        yield temporary
    say(f"Wrote {path}.")

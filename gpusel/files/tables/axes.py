"""Decide which rows and columns of a table are genes, samples and annotations."""

import re
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpusel.files import names
from gpusel.files.dataset import Dataset
from gpusel.files.request import Request
from gpusel.files.tables import margins
from gpusel.files.tables.margins import Table, TextColumns
from gpusel.files.tables.parsing import MISSING, NUMBER, not_a_number


def annotation_columns(header: NDArray[Any], request: Request) -> NDArray[np.bool_]:
    """The columns whose heading says that they hold no expression values, even if they hold numbers."""
    plain = names.plain(header)
    known = f"{names.ANY_ID}|{names.GENE_FACT}|{names.LABEL}|{names.COVARIATE}|{names.SUMMARY}"
    known += f"|{names.CELL_FACT}"
    asked = [name for name in (request.label_column, request.gene_symbols, *request.annotations) if name]
    found = names.looks_like(plain, known)
    # Deep in a wide table, a short word such as y or run is a gene.
    found[12:-12] &= ~names.looks_like(plain[12:-12], ".{1,3}") if found[12:-12].any() else False
    found |= names.among(plain, names.plain(asked))
    for end in (slice(8), slice(-8, None)):
        found[end] |= names.looks_like(header[end], names.COUNTER)
    if request.known_genes is not None and found.any():
        found &= ~names.among(header, request.known_genes)
    return found


def holds_ids(header: NDArray[Any], first: Any, request: Request) -> bool:
    """Whether a first column of numbers holds ids."""
    cells = first.to_pylist()
    if not header[0] or names.looks_like(first, r"0\d+").any():
        return True
    if not names.looks_like(first, r"\d+").all() or len(set(cells)) < 0.9 * len(cells):
        return False
    if request.sheet and len(header) > 1:
        listed = names.among(header, request.sheet.cells)
        if listed[1:].any():
            return (
                not listed[0]
                and not names.among(names.loose(header[:1]), names.loose(request.sheet.cells))[0]
            )
    return bool(re.search(r"[a-z_ .]I[Dd]$|[_ .]id$", header[0])) or (
        len(cells) > 3 and names.counts_rows(cells)
    )


def refuse_numbers_as_text(suspects: TextColumns, text: TextColumns, request: Request) -> None:
    """Values that a few stray words have made a text column must not pass for an annotation."""
    known = annotation_columns(np.array([name for name, _ in suspects], object), request)
    for name, cells in compress(suspects, ~known):
        present = ~names.among(cells, MISSING)
        words = present & ~names.looks_like(cells, NUMBER)
        if 2 * words.sum() < present.sum():
            if words.any():
                raise not_a_number(cells[words.argmax()], text[0][1][words.argmax()], name)
            raise ValueError(f"column {name!r} holds numbers as text; store it as numbers or remove it")


def to_dataset(table: Table, request: Request) -> Dataset:
    """Turn the table so that samples are rows, and name everything."""
    table, notes = margins.without_extras(table)
    if not table.values.size:
        raise ValueError("it has no columns of numbers; give an expression table")
    genes_in = request.genes_in or _orientation(table, request)
    if genes_in == "rows":
        table = margins.take_last_label_rows(table, request)
        if table.columns is not None and (odd := margins.unlike_the_samples(table, request)).any():
            notes.append(
                f"Neither counts nor in the sheet, so left out: {names.listing(table.columns[odd])}."
            )
            table = margins.without_columns(table, odd)
    ids = _id_column(table, request, genes_in)
    rows = None if ids is None else table.text[ids][1]
    others = [pair for i, pair in enumerate(table.text) if i != ids]
    if not request.genes_in:
        notes.append(f"Genes are in {genes_in}.")
    if (
        genes_in == "rows"
        and table.columns is not None
        and (empty := margins.empty_columns(table.values)).any()
    ):
        notes.append(f"Empty columns were left out: {names.listing(table.columns[empty])}.")
        table = margins.without_columns(table, empty)
    if others:
        kind = "samples" if genes_in == "rows" else "genes"
        notes.append(f"Columns that are not {kind}: {names.listing((name for name, _ in others), 12)}.")
    if genes_in == "columns":
        symbols = pick_symbols(table.by_column, table.columns, request)
        annotations = {name: column for name, column in table.text if name}
        return Dataset(table.values, table.columns, rows, symbols, None, tuple(notes), None, annotations)
    symbols = pick_symbols(dict(table.text if request.gene_symbols else others), rows, request)
    return Dataset(table.values.T, rows, table.columns, symbols, None, tuple(notes), None, table.by_column)


def pick_symbols(columns: Any, genes: NDArray[Any] | None, request: Request) -> NDArray[Any] | None:
    """The symbols among the per-gene columns. A gene without one keeps its id."""
    headings = [str(name) for name in columns]
    if request.gene_symbols:
        if (name := names.find_column(request.gene_symbols, headings)) is None:
            have = names.listing(headings, 20) or "none"
            raise ValueError(f"it has no gene column {request.gene_symbols!r}; its gene columns are {have}")
    elif (found := names.headed(headings, names.SYMBOL)).any():
        name = headings[found.argmax()]
    else:
        return None
    symbols = np.array([str(symbol) for symbol in columns[name]], object)
    return symbols if genes is None else np.where(names.among(symbols, [*MISSING, "---"]), genes, symbols)


def _id_column(table: Table, request: Request, genes_in: str) -> int | None:
    """The position among the text columns of the one that names the rows."""
    usable = [
        i
        for i, (name, _) in enumerate(table.text)
        if name != request.label_column
        and not names.is_headed(name, f"{names.LABEL}|{names.COVARIATE}|{names.GENE_FACT}|{names.SUMMARY}")
        and not names.is_headed(name, names.CELL_FACT)
        and not names.looks_like([name], names.COUNTER)[0]
    ]
    if genes_in == "columns":
        # A column with repeats holds classes, unless it is headed as the names.
        usable = [
            i
            for i in usable
            if len(set(table.text[i][1])) > 0.9 * len(table.values)
            or names.is_headed(table.text[i][0], f"|{names.ANY_ID}")
            or (request.sheet and names.among(table.text[i][1], request.sheet.cells).all())
        ]
    if len(usable) < 2:
        return usable[0] if usable else None
    name, first = table.text[usable[0]]
    if genes_in == "columns" and (sheet := request.sheet):
        if not name and names.counts_rows(first):  # The sheet may have row numbers too, in another order.
            usable = usable[1:]
        return max(usable, key=lambda i: names.among(table.text[i][1], sheet.cells).sum())
    if names.is_headed(name, names.SYMBOL):  # Ids tell genes apart better, wherever their column is.
        return next((i for i in usable if names.is_headed(table.text[i][0], "geneid|ensembl.*")), usable[0])
    counts_rows = not names.is_headed(name, names.GENE_ID) and list(first[:3]) in (list("012"), list("123"))
    return usable[counts_rows]


def _orientation(table: Table, request: Request) -> str:
    """Where the genes are, by the strongest evidence that points one way."""
    across = names.texts([] if table.columns is None else table.columns)
    down = [names.texts(cells) for _, cells in table.text[:3]]
    headings = [name for name, _ in table.text]

    def lean(share: Any, least: float = 0.0) -> int:
        """Positive if the names down the side have the larger share, negative if the headings do."""
        side, top = max((share(cells) for cells in down), default=0), share(across) if len(across) else 0
        return int(np.sign(float(side) - float(top))) if max(side, top) > least else 0

    def evidence() -> Any:
        """Positive for genes in rows."""
        if (sheet := request.sheet) and len(sheet.rows[0]) > 1:
            yield -lean(lambda ids: names.among(ids, sheet.cells).mean(), 0.25)
            yield -lean(lambda ids: names.among(names.loose(ids), names.loose(sheet.cells)).mean(), 0.25)
        if request.known_genes is not None:
            yield lean(lambda ids: names.among(request.known_genes, ids).mean())
        if request.label_column:
            yield names.find_column(request.label_column, table.by_column) is not None
            yield -(names.find_column(request.label_column, headings) is not None)
        yield lean(lambda ids: names.looks_like(ids[:50_000], names.GENE).any())
        yield -lean(lambda ids: names.looks_like(ids[:1000], names.SAMPLE).mean(), 0.5)
        yield bool(table.by_column) or names.headed(headings, f"{names.GENE_ID}|chr|length|strand").any()
        yield -int(names.headed(headings, f"{names.SAMPLE_ID}|{names.LABEL}").any())
        if sheet and len(sheet.rows[0]) > 1:
            yield -lean(lambda ids: names.among(ids, sheet.cells).mean())
            if len(across) and down:
                raise ValueError(
                    f"no name in {sheet.name} ({names.listing(row[0] for row in sheet.rows)}) is among its "
                    f"columns ({names.listing(across)}) or rows ({names.listing(down[0])}); "
                    "use the same names"
                )

    for vote in evidence():
        if vote:
            return "rows" if vote > 0 else "columns"
    return request.orientation_by_size(table.values.shape)

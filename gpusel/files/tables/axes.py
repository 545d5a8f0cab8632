"""Decide which rows and columns of a table are genes, samples and annotations."""

from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa

from gpusel.errors import InputError, Name, Option
from gpusel.files import names
from gpusel.files.dataset import Dataset
from gpusel.files.names import Texts
from gpusel.files.request import Axis, Request
from gpusel.files.tables import long, margins, measures, strays
from gpusel.files.tables.table import Table, pick_symbols

_NOT_NAMES = "|".join((names.LABEL, names.COVARIATE, names.GENE_FACT, names.SUMMARY, names.CELL_FACT))


def to_dataset(table: Table, request: Request) -> Dataset:
    """Turn the table so that samples are rows, and name everything."""
    _check_options(table, request)
    if keys := long.key_columns(table, request):
        return long.pivot(table, keys, request)
    table, notes = margins.without_extras(table, request)
    if not table.values.size:
        table.check()
        raise InputError("it has no columns of numbers; give an expression table")
    if (
        table.columns is not None
        and table.columns[1:].size
        and names.headed(table.columns, names.MEASURE).all()
    ):
        raise measures.one_sample(table.columns)
    genes_in = request.genes_in or _orientation(table, request)
    if not request.genes_in:
        notes.append(f"Genes are in {genes_in}.")
    return (_genes_in_rows if genes_in == "rows" else _genes_in_columns)(table, request, notes)


def _check_options(table: Table, request: Request) -> None:
    """Refuse a name that is no column or row, since a misspelt one would change nothing."""
    for option in ("ignore_column", "keep_column"):
        for name in getattr(request, option):
            lines = [table.headings, list(table.by_column), *(cells for _, cells in table.text[:2])]
            lines.append([] if table.columns is None else table.columns)
            if not any(margins.named_among(line, [name]).any() for line in lines) and not request.in_sheet(
                name
            ):
                raise InputError(f"it has no column or row {name!r}; check ", Name(option))


def _genes_in_rows(table: Table, request: Request, notes: list[str]) -> Dataset:
    key = _gene_column(table, request)
    if key is not None:
        table = margins.take_label_rows(table, table.text[key][1], request)
    if table.by_column and not request.genes_in:
        notes.append(f"Rows that are not genes: {names.listing(table.by_column, 12)}.")
    others = [pair for i, pair in enumerate(table.text) if i != key]
    aside = [name for name, _ in others]
    if table.columns is None:
        table.check()
    else:
        table, dropped = _only_samples(table, request)
        aside += dropped
    if aside:
        notes.append(f"Columns that are not samples: {names.listing(aside, 12)}.")
    genes = None if key is None else table.text[key][1]
    if genes is not None:
        strays.refuse(genes[strays.among_gene_rows(genes, request)], "gene", "row", request)
        for name, cells in others:  # cBioPortal leaves the symbol blank where a gene has only a number.
            if (genes == "").any() and names.is_headed(name, names.GENE_ID):
                genes = np.where(genes == "", cells, genes)
        if (genes == "").all():
            raise InputError(
                "the column that should name its genes is empty; name another with ", Option("gene_column")
            )
    symbols = pick_symbols(dict(table.text if request.gene_symbols else others), genes, request)
    return Dataset(
        table.values.T, genes, table.columns, symbols, notes=tuple(notes), annotations=dict(table.by_column)
    )


def _only_samples(table: Table, request: Request) -> tuple[Table, list[str]]:
    """The table with only its samples' columns of numbers, and the headings of those left out."""
    columns = table.columns
    assert columns is not None
    dropped = measures.other_measures(columns, request)
    listed = request.listed(columns) | margins.vouched_for(columns, request)
    odd = np.zeros_like(dropped)
    odd[~dropped] = strays.among_samples(columns[~dropped], table.values[: strays.ROWS, ~dropped])
    unneeded = columns[dropped].tolist()
    if request.listed(columns).sum() > 1:
        # The sheet says which columns are samples. Of the rest, only those that look like them are kept.
        numbered = names.looks_like(columns, r".*\d.*")
        odd |= ~numbered & numbered[listed].all()
        dropped |= ~listed & (odd | names.among(columns, list(table.flaws)))
        unneeded = [*columns[dropped], *(name for name in table.headings if not request.listed([name])[0])]
    table.check(unneeded)
    dropped |= table.empty_columns()
    strays.refuse(columns[odd & ~dropped & ~listed], "sample", "column", request)
    return table.without_columns(dropped) if dropped.any() else table, columns[dropped].tolist()


def _genes_in_columns(table: Table, request: Request, notes: list[str]) -> Dataset:
    for option in ("gene_column", "value_column"):
        if getattr(request, option):
            raise InputError(Name(option), " does not apply to a table with genes in columns; leave it out")
    table.check()
    key = _sample_column(table, request)
    if others := [name for i, name in enumerate(table.headings) if i != key]:
        notes.append(f"Columns that are not genes: {names.listing(others, 12)}.")
    if table.columns is not None and not request.known_genes:
        odd = table.columns[strays.among_genes(table.columns, table.values)]
        # A column that the sheet has too is compared with the sheet's once the samples are matched.
        strays.refuse(odd[[not request.in_sheet(name) for name in odd]], "gene", "column", request)
    columns = zip(names.told_apart(table.headings), table.text, strict=True)
    return Dataset(
        table.values,
        table.columns,
        None if key is None else table.text[key][1],
        pick_symbols(table.by_column, table.columns, request),
        notes=tuple(notes),
        annotations={heading: cells for heading, (name, cells) in columns if name},
    )


def _naming_columns(table: Table, request: Request, also: str = "") -> list[int]:
    """The text columns that may name the rows. Row numbers come last. `also` matches more headings to allow."""
    described = [*filter(None, [request.label_column]), *request.ignore_column]
    unfit = names.headed(table.headings, _NOT_NAMES) | names.looks_like(table.headings, names.COUNTER)
    unfit &= ~names.headed(table.headings, also)
    usable = np.flatnonzero(~unfit & ~margins.named_among(table.headings, described)).tolist()

    def numbers_rows(i: int) -> bool:
        name, cells = table.text[i]
        if names.is_headed(name, f"{names.GENE_ID}|{names.SAMPLE_ID}"):
            return False
        if not names.is_headed(name, f"|{names.ANY_ID}"):
            return bool(names.looks_like(cells, r"\d+").all())
        return names.counts_rows(cells) or list(cells[:3]) in (list("012"), list("123"))

    return sorted(usable, key=numbers_rows)


def _distinct_share(cells: Texts) -> float:
    return len(names.texts(cells).unique()) / len(cells)


def _gene_column(table: Table, request: Request) -> int | None:
    """Where in `text` the names of the genes are."""
    if request.gene_column:
        return table.position(request.gene_column)
    if not (usable := _naming_columns(table, request, also="target")):
        return None
    if names.is_headed(table.headings[usable[0]], names.SYMBOL):  # Ids tell genes apart better than symbols.
        return next((i for i in usable if names.is_headed(table.headings[i], "geneid|ensembl.*")), usable[0])
    shares = {i: _distinct_share(table.text[i][1]) for i in usable}
    for i, share in shares.items():
        if names.is_headed(table.headings[i], f"|{names.GENE_ID}") or share > max(
            0.5, 0.8 * max(shares.values())
        ):
            return i
    if len(usable) == 1 and names.is_headed(table.headings[usable[0]], names.ANY_ID):
        return usable[0]
    raise InputError(
        f"each of its text columns ({names.listing(table.headings)}) repeats as categories do; "
        "name the one with the genes with ",
        Option("gene_column"),
    )


def _sample_column(table: Table, request: Request) -> int | None:
    """Where in `text` the names of the samples are."""
    if request.sample_column and names.find_column(request.sample_column, table.headings) is not None:
        return table.position(request.sample_column)
    usable = _naming_columns(table, request)
    distinct = [i for i in usable if _distinct_share(table.text[i][1]) > 0.9]
    # A column with repeats holds classes, unless its heading or the sheet says that it holds names.
    usable = distinct + [
        i
        for i in usable
        if i not in distinct
        and (names.is_headed(table.headings[i], f"|{names.ANY_ID}") or request.listed(table.text[i][1]).all())
    ]
    named = [i for i in usable if table.headings[i] or not names.counts_rows(table.text[i][1])]
    if not (listed := [i for i in named if 2 * request.listed(table.text[i][1]).sum() >= len(table.values)]):
        return max(named or usable, key=lambda i: request.listed(table.text[i][1]).sum(), default=None)
    # Columns that hold the same names in another order, such as a sample's partner, give other labels.
    first = table.text[listed[0]][1]
    rivals = [
        i for i in listed[1:] if (names.among(table.text[i][1], first) & (table.text[i][1] != first)).any()
    ]
    rivals = [listed[0], *rivals]
    headed = [i for i in rivals if names.is_headed(table.headings[i], f"|{names.THE_SAMPLE}")]
    if len(rivals) > 1 and len(headed) != 1:
        raise InputError(
            f"its columns {names.listing(table.headings[i] for i in rivals)} may each name the samples; choose with ",
            Option("sample_column"),
        )
    return (headed or rivals)[0]


def _orientation(table: Table, request: Request) -> Axis:
    """Where the genes are, by the strongest evidence that points one way."""
    across = names.texts([] if table.columns is None else table.columns)
    down = [names.texts(cells) for _, cells in table.text[:3]]

    def lean(share: Callable[[pa.Array], float], least: float = 0.0) -> int:
        """Positive if the names down the side have the larger share, negative if the headings do."""
        side, top = max((share(cells) for cells in down), default=0), share(across) if len(across) else 0
        return int(np.sign(float(side) - float(top))) if max(side, top) > least else 0

    def is_column(name: str | None) -> int:
        return int(bool(name and names.find_column(name, table.headings)))

    def evidence() -> Iterator[int]:
        """Each vote is positive for genes in rows, and negative for genes in columns."""
        yield int(bool(request.gene_column or request.value_column)) or -is_column(request.sample_column)
        yield -lean(lambda ids: request.listed(ids[:50_000]).mean(), 0.25)
        if request.known_genes:
            yield lean(lambda ids: names.among(request.known_genes, ids).mean())
        yield int(bool(request.label_column and names.find_column(request.label_column, table.by_column)))
        yield -is_column(request.label_column)
        yield lean(lambda ids: names.looks_like(ids[:50_000], names.GENE).any() * 1.0)
        yield -lean(lambda ids: names.looks_like(ids[:1000], names.SAMPLE).mean(), 0.5)
        yield bool(
            table.by_column or names.headed(table.headings, f"{names.GENE_ID}|chr|length|strand").any()
        )
        yield -int(names.headed(table.headings, f"{names.SAMPLE_ID}|{names.LABEL}").any())
        yield any(margins.may_describe_samples(ids[: margins.EDGE], request).any() for ids in down[:1])
        yield -lean(lambda ids: request.listed(ids).mean())
        if len(request.sheet_names) and len(across) and down:
            sheet = request.sheets[0]
            raise InputError(
                f"no name in {sheet.name} ({names.listing(row[0] for row in sheet.rows)}) is among its "
                f"columns ({names.listing(across)}) or rows ({names.listing(down[0])}); use the same names, or pass ",
                Option("genes_in"),
            )

    for vote in evidence():
        if vote:
            return "rows" if vote > 0 else "columns"
    return request.orientation_by_size(table.values.shape)

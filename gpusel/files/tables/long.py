"""Long tables, which have one row for each gene in each sample."""

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from gpusel.errors import InputError, Option, Part
from gpusel.files import names
from gpusel.files.dataset import Dataset
from gpusel.files.names import Texts
from gpusel.files.request import Request, column_named
from gpusel.files.tables.measures import which_measure
from gpusel.files.tables.table import Table, Values, as_text, pick_symbols

Codes = NDArray[np.intp]
_MOST_COLUMNS = 60  # A table with more columns of numbers than this is wide.


def factorize(cells: Texts) -> tuple[Codes, Texts]:
    """Each cell's position among the distinct cells, and those cells in order of first appearance."""
    encoded = pc.dictionary_encode(names.texts(cells))
    return encoded.indices.to_numpy().astype(np.intp), encoded.dictionary.to_numpy(zero_copy_only=False)


def _follows(cells: Codes | Values, codes: Codes) -> bool:
    """Whether rows with the same code have the same cell."""
    last = np.empty(codes.max() + 1, cells.dtype)
    last[codes] = cells
    return np.array_equal(last[codes], cells, equal_nan=True)


def key_columns(table: Table, request: Request) -> tuple[int, int] | None:
    """Where in `text` the genes and the samples of a long table are, or None if the table is wide."""
    if table.columns is None or not 0 < len(table.columns) <= _MOST_COLUMNS or len(table.text) < 2:
        return None
    measured = (
        request.value_column in table.columns or names.headed(table.columns, names.MEASURE).mean() >= 0.25
    )
    if request.genes_in and not measured:
        return None
    coded = {i: factorize(cells) for i, (_, cells) in enumerate(table.text)}
    sizes = {i: len(distinct) for i, (_, distinct) in coded.items()}
    repeating = [i for i, size in sizes.items() if size < 0.75 * len(table.values)]

    def find(option: str | None, heading: str, spelling: str) -> list[int]:
        if option and names.find_column(option, table.headings) is not None:
            return [i for i in repeating if i == table.position(option)]
        named = [i for i in repeating if names.is_headed(table.headings[i], heading)]
        return named or [i for i in repeating if names.looks_like(coded[i][1], spelling).mean() > 0.5]

    genes = find(request.gene_column, names.GENE_ID, names.GENE)
    samples = find(request.sample_column, names.SAMPLE_ID, names.SAMPLE)
    listed = [i for i in repeating if i not in genes and request.listed(coded[i][1]).mean() > 0.5]
    # The two keys of a long table tell every row apart.
    pairs = [(g, s) for g in genes or repeating for s in samples or listed or repeating if g != s]
    unique = [(g, s) for g, s in pairs if _distinct_pairs(coded[g][0], coded[s][0])]
    if genes and samples and pairs:
        return (unique or pairs)[0]
    # Under other headings, the table is known by its many rows, few numbers and lack of a name for each row.
    named = any(
        i not in repeating and not names.counts_rows(cells) for i, (_, cells) in enumerate(table.text)
    )
    narrow = unique and not named and 4 * len(table.columns) <= min(12, len(table.values))
    if not narrow and not (measured and pairs):
        return None
    if len(unique) == 1:
        return unique[0]
    raise InputError(
        f"it looks like a long table, with a row for each gene in each sample; say which of "
        f"{names.listing((table.headings[i] for i in repeating), 12)} name them, with ",
        Option("gene_column"),
        " and ",
        Option("sample_column"),
    )


def _distinct_pairs(genes: Codes, samples: Codes) -> bool:
    return len(pc.unique(samples * (genes.max() + 1) + genes)) == len(genes)


def pivot(table: Table, keys: tuple[int, int], request: Request) -> Dataset:
    """Spread the rows into a matrix. Columns that follow the sample become annotations."""
    if (nameless := (table.text[keys[0]][1] == "") | (table.text[keys[1]][1] == "")).any():
        extra = np.isnan(table.values).all(1) | names.headed(table.text[0][1], names.SUMMARY)
        if (nameless & ~extra).any():
            raise InputError(
                f"{(nameless & ~extra).sum():,} of its rows lack a gene or a sample; remove them"
            )
        table = table.without_rows(nameless)
    assert table.columns is not None
    (gene, genes), (sample, samples) = (factorize(table.text[i][1]) for i in keys)
    gene_heading, sample_heading = (table.headings[i] for i in keys)
    what = f"a long table, with genes in {gene_heading!r} and samples in {sample_heading!r}"
    numbers = dict(zip(table.columns.tolist(), table.values.T, strict=True))
    if request.value_column:
        measures = [column_named(request.value_column, numbers, "column of numbers")]
    else:
        measures = [
            name for name, cells in numbers.items() if not (_follows(cells, sample) or _follows(cells, gene))
        ]
        if len(measures := measures or list(numbers)) > 1:
            raise InputError(f"it is {what}, and ", *which_measure(measures).args)
    table.check(unneeded=set(table.flaws) - set(measures))
    X, notes = spread(sample, gene, numbers[measures[0]], samples, genes, request, by_file=False)
    # These are rows at which each sample and each gene appears.
    sample_rows, gene_rows = np.empty(len(samples), np.intp), np.empty(len(genes), np.intp)
    sample_rows[sample] = gene_rows[gene] = np.arange(len(gene))
    annotations, per_gene = {}, {}
    for name, cells in table.text:
        codes = factorize(cells)[0]
        if _follows(codes, sample):
            annotations[name] = cells[sample_rows]
        elif _follows(codes, gene):
            per_gene[name] = cells[gene_rows]
        elif names.is_headed(name, names.LABEL) or name == request.label_column:
            row = np.argmax(cells[sample_rows][sample] != cells)
            raise InputError(f"sample {samples[sample[row]]!r} has several values of {name!r}; give it one")
    for name, values in numbers.items():
        if name != measures[0] and name not in table.flaws and _follows(values, sample):
            annotations[name] = as_text(values[sample_rows])
    if not request.gene_symbols:
        per_gene.pop(gene_heading, None)
    symbols = pick_symbols(per_gene, genes, request)
    return Dataset(
        X,
        genes,
        samples,
        symbols,
        notes=(f"Read {measures[0]!r} of {what}.", *notes),
        annotations=annotations,
    )


def spread(
    sample: Codes, gene: Codes, values: Values, samples: Texts, genes: Texts, request: Request, by_file: bool
) -> tuple[Values, list[str]]:
    """The matrix of shape (n_samples, n_genes) that has each value at its sample and gene, and any note."""
    seen = np.zeros((len(samples), len(genes)), bool)
    seen[sample, gene] = True
    if (listed := int(seen.sum())) < len(values):
        pairs, times = np.unique(sample * len(genes) + gene, return_counts=True)
        row, column = divmod(int(pairs[times.argmax()]), len(genes))
        raise InputError(
            f"gene {genes[column]!r} is listed more than once for sample {samples[row]!r}; remove the repeats, "
            "or name a column that tells them apart with ",
            Option("gene_column"),
            *(() if by_file else (" or ", Option("sample_column"))),
        )
    notes = []
    if absent := seen.size - listed:
        row, column = divmod(int(seen.argmin()), len(genes))
        gap = f"{absent:,} of {seen.size:,} values are not listed, such as {genes[column]!r} in {samples[row]!r}"
        # A table that has zeros or negative values did not leave rows out for being zero.
        if request.absent is None and (by_file or not (values <= 0).any()):
            fix: list[Part] = ["pass ", Option("absent", "zero"), " if zeros were left out, or "]
            fix += [Option("absent", "missing"), " if they were not measured"]
            raise InputError(f"the samples list different genes: {gap}; ", *fix)
        notes.append(f"{gap}; they are read as {request.absent or 'missing'}.")
    X = np.full(seen.shape, 0.0 if request.absent == "zero" else np.nan)
    X[sample, gene] = values
    return X, notes

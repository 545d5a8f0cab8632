"""Find the columns of numbers that are unlike the genes or samples around them.

A stray may be a clinical measurement, which would be picked as the best gene, or it may be a gene with an
odd name. The reader does not choose between these: it stops and asks.
"""

from collections import Counter

import numpy as np
import pyarrow.compute as pc

from gpusel.errors import InputError, Option
from gpusel.files import names
from gpusel.files.names import Texts
from gpusel.files.request import Request
from gpusel.files.tables.margins import may_describe_samples, near_edge, vouched_for
from gpusel.files.tables.table import Values
from gpusel.types import Mask

_MOST = 60  # More names than this of one sort are part of the data, however odd they are.
# The kind of a column's values is judged from this many rows, or from fewer if they hold more cells than this.
ROWS, _CELLS = 50, 1 << 20
_WORDS = (
    "age|rin|rep|bmi|psa|tmb|pmi|ldh|msi|kps|ecog|gleason|weight|height|purity|ploidy|survival|survived"
    "|months?|days?|years?|weeks?|hours?|time|event|dead|death|alive|relapse|recurrence|censor(ed)?|follow.?up"
    "|scores?\\d*|percent|pct|ratio|fraction|depth|reads|counts?|size|concentration|volume|smok(er|ing)|total"
    "|status|batch|stage|grade|dose|viability|passage|date|temperature|library|mean|median|average|sd|stdev"
    "|variance|peptides?|coverage|fold.?change"
)
# A name has one of those words in it, or starts with the abbreviation of a survival time.
_MEASUREMENT = rf"(.*[^a-z0-9])?({_WORDS})([^a-z0-9].*)?|(os|pfs|pfi|dfs|rfs|dss)([^a-z0-9].*)?"
# A name is written as prose is: a lower-case word, a long capitalised word, or several words.
_PROSE = r"[a-z]{4,}[A-Za-z]*|[A-Z][a-z][A-Za-z]{6,}|[A-Za-z]+[ _.(]+(.*[ _.(])?[A-Za-z][a-z]{2,}\)?|[A-Z]+ [A-Z ]+"


def _few(odd: Mask, share: float) -> Mask:
    """The odd ones, provided that they are few enough to be exceptions."""
    return odd if odd.sum() <= min(_MOST, share * len(odd)) else np.zeros_like(odd)


def _unlike_in_kind(columns: Texts, values: Values) -> Mask:
    """Fractions or negatives among counts, codes among counts, and whole numbers among fractions."""
    head = values[: min(ROWS, max(16, _CELLS // values.shape[1]))]
    if len(head) < 4:
        return np.zeros(len(columns), bool)
    uncountable = ((head > np.floor(head)) | (head < 0)).mean(0)
    # A rare gene has only small whole values on most scales, so it says nothing about the scale.
    small, common = ~(head > 4).any(0), (head > 0).mean(0) > 0.3
    whole = (uncountable == 0) & (np.fmax.reduce(head) > np.fmin.reduce(head))
    edge, positive = near_edge(len(columns)), ~(head <= 0).any(0)
    if 4 * (uncountable > 0).sum() <= (~small).sum() + 1:
        coded = whole & common & small & (positive | ~(head > 1).any(0))  # Codes are 1, 2, 3 or 0, 1.
        odd = (uncountable > 0.25) | (coded & edge & (small.sum() <= 3))
    else:
        odd = whole & common & (edge | positive) & (whole.sum() <= 5)
    if odd.any():  # A name with a number in it, made as others are, vouches for its values.
        shapes = names.texts(columns)
        for pattern, mark in (("[A-Z]+", "A"), ("[a-z]+", "a"), (r"\d+", "0")):
            shapes = pc.replace_substring_regex(shapes, pattern, mark)
        odd &= ~(names.among(shapes, shapes.filter(~odd)) & names.looks_like(shapes, ".*0.*"))
    return _few(odd, 0.25)


def _unlike_in_name(columns: Texts, accession: str) -> Mask:
    """Measurements, and names that are not accessions where the others are."""
    measured = names.looks_like(columns, _MEASUREMENT)
    measured &= near_edge(len(columns)) | ~names.among(columns, names.ALSO_GENES)
    return _few(measured, 0.7) | _few(~names.looks_like(columns, accession), 0.4)


def among_genes(columns: Texts, values: Values) -> Mask:
    """The strays in a table of shape (n_samples, n_genes)."""
    prose = names.looks_like(columns, _PROSE, ignore_case=False)
    if names.looks_like(columns, "[^a-z]*", ignore_case=False).mean() > 0.8:  # Human symbols are in capitals.
        prose |= names.looks_like(columns, "[A-Z][a-z]{3,}", ignore_case=False) & near_edge(len(columns))
    prose[prose] = ~names.looks_like(columns[prose], "(gene|probe|marker).*|.*rna.*")
    times = Counter(columns[prose])  # Genes may repeat, and measurements do not.
    prose[prose] = [times[name] == 1 for name in columns[prose]]
    named = _unlike_in_name(columns, rf"{names.GENE_ACCESSION}|AFFX.*|ERCC.\d+|[\d._-]*") | _few(prose, 0.34)
    return named | _unlike_in_kind(columns, values)


def among_samples(columns: Texts, values: Values) -> Mask:
    """The strays in a table of shape (n_genes, n_samples)."""
    numbered = names.looks_like(columns, r".*\d.*")
    prose = names.looks_like(columns, _PROSE, ignore_case=False) & ~numbered
    named = _unlike_in_name(columns, rf"{names.SAMPLE_ACCESSION}|\d+")
    if (prose | numbered).all():
        named |= _few(prose, 0.25)
    named &= ~numbered  # Samples are often named for their dose or day, and then have a number too.
    return named | _unlike_in_kind(columns, values)


def among_gene_rows(ids: Texts, request: Request) -> Mask:
    """Rows near either end that are named as measurements of the samples."""
    odd = near_edge(len(ids))
    edge = ids[odd]
    measured = names.looks_like(edge, _MEASUREMENT) & ~names.among(edge, names.ALSO_GENES)
    odd[odd] = _few(measured | may_describe_samples(edge, request), 0.5)
    return odd


def refuse(strays: Texts, noun: str, line: str, request: Request) -> None:
    """Stop at the strays that the caller has not vouched for. `noun` is "gene" or "sample"."""
    if len(strays := strays[~vouched_for(strays, request)]):
        subject = (
            f"the {line}s {names.listing(strays, 20)} are" if strays[1:].size else f"{line} {strays[0]!r} is"
        )
        raise InputError(
            f"{subject} unlike the {noun}s, by name or kind of values; pass ",
            Option("ignore_column", strays[0]),
            f" if it is not a {noun}, or ",
            Option("keep_column", strays[0]),
            " if it is",
        )

"""From a command's options and the sample sheet to the batches, covariates and reference of a study."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

import gpusel
from gpusel.cli.options import Comparison, Resources
from gpusel.cli.output import say
from gpusel.errors import InputError, Option
from gpusel.files import Dataset
from gpusel.files.labels.choosing import named
from gpusel.inputs.design import DesignError
from gpusel.types import Positions

_GROUPING = re.compile(
    r"batch|donor|patient|subject|individual|participant|animal|mouse|litter|pair|replicate|cell.?line|"
    r"orig.ident|flow.?cell|(?<![a-z])(?:ind|lane|plate|run|site|cent(?:er|re)|chip|pool|library|sample)(?![a-z])",
    re.IGNORECASE,
)
"""The headings of columns that usually group samples by where they came from."""
_CELLS = 20
"""A donor with this many rows is taken to have cells, and not samples."""


@contextmanager
def designed(
    data: Dataset, comparison: Comparison, resources: Resources
) -> Iterator[tuple[Dataset, dict[str, Any]]]:
    """The data to analyse, and the keywords `batch`, `covariates` and `reference` for it. Says what it chose.

    An error about a batch that the user did not ask for gains the option that turns it off.
    """
    if comparison.no_batch and comparison.batch_column is not None:
        raise ValueError("Pass either --batch-column or --no-batch, not both.")
    if data.y is None and (comparison.replicate_column or comparison.reference or comparison.covariate):
        raise ValueError("That comparison needs classes: pass --labels or --label-column.")
    batch = comparison.batch_column and named(data.annotations, comparison.batch_column)
    covariates = [named(data.annotations, name) for name in comparison.covariate or []]
    replicate = comparison.replicate_column and named(data.annotations, comparison.replicate_column)
    if replicate:
        data = _summed(data, replicate, [name for name in (batch, *covariates) if name], resources)
    by_default = batch is None and data.y is not None and not comparison.no_batch
    if by_default:
        batch = _default_batch(data, replicate, covariates)
    if batch is not None:
        levels = _codes(data, batch).max() + 1
        say(
            f"Adjusting for {batch!r}, which has {levels:,} values{'; --no-batch turns that off' * by_default}."
        )
    if covariates:
        say(f"Adjusting for the covariate{'s' * (len(covariates) > 1)} {', '.join(map(repr, covariates))}.")
    if data.y is not None and not comparison.no_batch:
        _say_other_groupings(data, [batch, replicate, *covariates], suggest_sums=not replicate)
    try:
        yield (
            data,
            {"batch": batch, "covariates": covariates or None, "reference": comparison.reference or None},
        )
    except DesignError as error:
        if not by_default or error.term != "batch":
            raise
        raise InputError(
            *error.args, f" To ignore the column {batch!r} all the same, pass ", Option("no_batch"), "."
        ) from error


def _summed(data: Dataset, replicate: str, needed: list[str], resources: Resources) -> Dataset:
    """One sample for each replicate and class."""
    by = {replicate: data.annotations[replicate], "class" + "_" * (replicate == "class"): data.y}
    summed = gpusel.pseudobulk(data, by, **resources.arguments())
    for name in needed:
        if name not in summed.annotations:
            raise ValueError(
                f"The column {name!r} differs between cells of one {replicate!r}, which are summed."
            )
    for note in summed.notes:
        say(note)
    return replace(summed, y=summed.annotations.pop(list(by)[1]))


def _codes(data: Dataset, name: str | None = None) -> Positions:
    """A column, or by default the labels, as codes for the samples that have a label."""
    import pandas as pd

    column = pd.Series(data.y if name is None else data.annotations[name])
    return pd.factorize(column if data.y is None else column[pd.notna(data.y)], use_na_sentinel=False)[0]


def _n_pairs(first: Positions, second: Positions) -> int:
    """How many distinct pairs of codes there are."""
    return len(np.unique(first * (second.max() + 1) + second))


def _default_batch(data: Dataset, replicate: str | None, covariates: list[str]) -> str | None:
    """Replicates that span classes are pairs. Failing that, it is a column named batch that is not the labels."""
    import pandas as pd

    if replicate and _n_pairs(own := _codes(data, replicate), _codes(data)) > own.max() + 1:
        return replicate
    labels = pd.Series(data.y).astype(str)
    alike = [
        name for name, column in data.annotations.items() if pd.Series(column).astype(str).equals(labels)
    ]
    for name in data.annotations:
        if str(name).strip().casefold() == "batch" and name not in covariates and alike != [name]:
            return name if _codes(data, name).any() else None
    return None


def _say_other_groupings(data: Dataset, used: list[str | None], suggest_sums: bool) -> None:
    """Name the columns that look like donors or batches: by their heading, or because they pair the classes."""
    labels, found, has_cells = _codes(data), [], False
    for name in data.annotations:
        by_heading = bool(_GROUPING.search(str(name)))
        if name in used or not (by_heading or len(labels) <= 2000):
            continue
        codes = _codes(data, name)
        n_values, n_cells = int(codes.max()) + 1, _n_pairs(codes, labels)
        pairs = n_values >= 3 and n_cells == len(labels) == n_values * (labels.max() + 1)
        if (
            (by_heading or pairs)
            and 1 < n_values < len(labels)
            and not n_cells == n_values == labels.max() + 1
        ):
            found.append(repr(name))
            has_cells |= len(labels) >= _CELLS * n_values
    if found:
        sums = ", and --replicate-column compares conditions across donors" * (has_cells and suggest_sums)
        say(
            f"Not adjusted for {', '.join(found)}, which may be donors or batches; --batch-column does that{sums}."
        )

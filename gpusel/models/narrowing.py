"""The picked genes as a small data set of their own, which is all that a classifier reads."""

from dataclasses import replace

import numpy as np

from gpusel.engine.steps import Unlog
from gpusel.engine.view import View
from gpusel.inputs.design import Design
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.preparing import Preparation, Values, fit_values, normalized
from gpusel.types import Positions


def assembled(raw: View, design: Design, how: Preparation, values: Values) -> Prepared:
    """A `Prepared` that shares no statistics with any other."""
    return Prepared(raw.matrix, design=design, how=how, raw=raw, values=values)


def narrowed(prepared: Prepared, columns: Positions) -> Prepared:
    """Only these genes, in rising order, without batches or a reference. Totals stay those of all genes."""
    if not len(columns):  # Any one gene keeps the shapes valid where none is read.
        columns = np.arange(1)
    design = Design(prepared.groups, prepared.classes)
    sparse = prepared.raw.matrix.source.sparse
    share = prepared.detections()[columns].mean() / design.groups.size if sparse else 1
    raw = prepared.raw.take(columns).in_memory(share)
    how = replace(prepared.how, target_sum=prepared.target_sum)
    return assembled(raw, design, how, fit_values(raw, design.groups, how, prepared.values.survey))


def holds_counts(prepared: Prepared) -> bool:
    """Whether the values are abundances that were normalised, here or as `log(1 + x)` beforehand."""
    return prepared.target_sum is not None or (prepared.low.min() == 0 and prepared.log_base() is not None)


def on_own_counts(narrow: Prepared, genes: Positions, log_base: float | None) -> Prepared:
    """Some genes, in rising order, normalised by their own total, as on an assay that measures no others.

    If the values are logarithms to `log_base`, those are undone. The earlier total then cancels.
    """
    raw = narrow.raw.take(genes)
    raw = raw if log_base is None else raw.then(Unlog(log_base))
    how = Preparation("log", None, narrow.how.missing)
    return assembled(raw, narrow.design, how, fit_values(raw, narrow.groups, how))


def unfilled(prepared: Prepared) -> View:
    """Every sample, held out or not, normalised as the training samples were. NaN is still there."""
    samples, target = prepared.values.survey.samples, prepared.target_sum
    return (
        prepared.raw if samples is None or target is None else normalized(prepared.raw, samples.total, target)
    )

"""Preparing the training samples of each split, and picking genes from them alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import numpy as np

from gpusel.engine.job import Totals, Window
from gpusel.errors import InputError
from gpusel.inputs.design import Design
from gpusel.methods.call import Call
from gpusel.methods.registry import resolved
from gpusel.models.narrowing import assembled
from gpusel.models.splits import Split
from gpusel.statistics.collecting import Stratum, as_moments
from gpusel.statistics.jobs import MomentsJob
from gpusel.statistics.prepared import Prepared
from gpusel.statistics.subsets import Subset, reduce_each
from gpusel.types import Mask, Positions

_MOST_PARTS = 20
_LEAST_CELL = 8
"""With fewer samples than this in a class and fold, merging their moments takes longer than reading them."""


class Fold(NamedTuple):
    """What the training samples of one split give."""

    split: Split
    prepared: Prepared
    """The training samples, without batches, covariates or a reference."""
    present: Positions
    """For each class that they have, its code among all classes."""
    picks: list[Positions]
    """Each method's genes in pick order. Filters may leave fewer than k, or none."""
    as_designed: bool
    """False if the training samples could not support the whole design, so that part of it was set aside."""


def with_default_for(call: Call, splits: Sequence[Split]) -> Call:
    """The call itself or, if its method is a default that the smallest split cannot use, one with that split's."""
    design = call.study.design
    smallest = Design(design.groups, design.classes).only(min(splits, key=lambda s: s.train.sum()).train)[0]
    method = call.methods[0]
    if design.covariates is not None or method.suits(smallest) or not method.suits(design):
        return call
    return replace(call, methods=resolved(None, smallest, call.request.options))


def folds(call: Call, whole: Prepared, splits: Sequence[Split]) -> Iterator[Fold]:
    """Each split in turn. The call's `k` must be a number that all samples together can give."""
    how = replace(whole.how, log_base=whole.log_base()) if call.methods else whole.how
    plain = assembled(whole.raw, Design(whole.groups, whole.classes), how, whole.values)
    for run in _runs(splits, whole.groups.size):
        for split, (prepared, present) in zip(run, _training_samples(plain, run), strict=True):
            yield Fold(split, prepared, present, *_picked(call, whole, prepared, split.train))


def _runs(splits: Sequence[Split], n_labelled: int) -> Iterator[Sequence[Split]]:
    """The splits in order. Those that deal the samples into folds come together, and any other comes alone."""
    first = 0
    while first < len(splits):
        tested, length = np.zeros_like(splits[0].test), 1
        for nth, (train, test) in enumerate(splits[first : first + _MOST_PARTS]):
            if np.count_nonzero(train | test) < n_labelled or (tested & test).any():
                break
            tested |= test
            if np.count_nonzero(tested) == n_labelled:
                length = nth + 1
        yield splits[first : first + length]
        first += length


def _training_samples(whole: Prepared, run: Sequence[Split]) -> Iterator[tuple[Prepared, Positions]]:
    """Where no value depends on the split, one pass sums every fold, and a split's moments are the others'."""
    values, groups, backend = whole.values, whole.groups, whole.backend
    refitted = values.fills is not None or (values.target_sum and whole.how.target_sum is None)
    cells = len(run) * groups.n_classes
    with backend.activate():
        size = 3 * len(run) * MomentsJob(groups).output_bytes(Window.whole(whole.shape))
        fits = backend.block_bytes(size) == size
    if len(run) == 1 or refitted or groups.size < _LEAST_CELL * cells or not fits:
        yield from (whole.only(split.train) for split in run)
        return
    jobs = [MomentsJob(groups.only(split.test)) for split in run]
    parts = reduce_each(whole.view, [Subset(None, job) for job in jobs])
    with backend.activate():
        window = Window.whole(whole.shape)
        parts = [job.aligned(part, window, parts[0]) for job, part in zip(jobs, parts, strict=True)]
    for nth, split in enumerate(run):
        design, present = whole.design.only(split.train)
        if len(present) < groups.n_classes:
            yield whole.only(split.train)
            continue
        with backend.activate():
            others = parts[:nth] + parts[nth + 1 :]
            found: Totals = {
                name: reduce(
                    getattr(backend.xp, output.merge), [p[name] for p in others[1:]], others[0][name].copy()
                )
                for name, output in jobs[0].outputs().items()
            }
        (moments,) = as_moments(whole.view, [Stratum(None, design.groups)], [found], values.dropped)
        yield assembled(whole.raw, design, whole.how, replace(values, moments=moments)), present


def _picked(call: Call, whole: Prepared, fold: Prepared, train: Mask) -> tuple[list[Positions], bool]:
    """A sound design may not survive a split, as when a class loses the batches that it shared.

    The genes then come from the batches that can still be compared or, failing that, are not adjusted.
    """
    design = whole.design
    if not call.methods:
        return [], True
    if design.batches is None and design.covariates is None and design.reference is None:
        return _picks(call, fold), True
    try:
        return _picks(call, fold.redesigned(design.only(train)[0])), True
    except InputError:
        whole.held(("sound", *(m.name for m in call.methods)), lambda: bool(call.scores(whole)))
    for simpler, rows in (
        (design, _comparable(design, train)),
        (replace(design, batches=None, covariates=None), train),
    ):
        if np.count_nonzero(design.groups.only(rows).sizes) > 1:
            try:
                return _picks(call, fold.redesigned(simpler.only(rows)[0])), False
            except InputError:
                continue
    return _picks(call, fold), False


def _comparable(design: Design, train: Mask) -> Mask:
    """The training samples of the batches that hold two classes or, if there is one, the reference."""
    if design.batches is None:
        return train
    present = replace(design, groups=design.groups.only(train)).cell_sizes() > 0
    shared = present.sum(axis=0) > 1 if design.reference is None else present[design.reference]
    return train & shared[design.batches.groups.codes]


def _picks(call: Call, fold: Prepared) -> list[Positions]:
    pool = call.request.pool(fold)
    assert isinstance(call.request.k, int | np.integer)
    if not (k := min(call.request.k, int(pool.free.sum()) + len(pool.forced))):
        return [np.empty(0, dtype=np.int64) for _ in call.methods]
    scores = replace(call, request=replace(call.request, k=k)).scores(fold)
    return [scores.picked(method.name).indices for method in call.methods]

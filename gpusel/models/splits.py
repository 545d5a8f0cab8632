"""From what a caller passes as cv, groups or train to training and test samples."""

from collections.abc import Iterable, Iterator
from copy import copy
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from gpusel.checks import whole_number
from gpusel.errors import InputError, InputTypeError, Name
from gpusel.inputs.design import Design
from gpusel.inputs.labels import per_sample
from gpusel.inputs.matrix import Data
from gpusel.types import Mask, Positions
from gpusel_kernels.arrays import to_host
from gpusel_kernels.groups import Groups

MAX_SPLITS = 10_000
_FOLDS = 5
_FEW_SAMPLES = 200
_ENOUGH = 2000
"""This many held-out samples give an error rate to about a point."""
_Pairs = Iterable[tuple[Any, Any]]


class Split(NamedTuple):
    """Masks over the samples. They do not overlap, and mark only samples with a label."""

    train: Mask
    test: Mask


def make_splits(
    data: Data, labels: Groups, cv: Any, repeats: int, groups: Any, train: Any, seed: int
) -> list[Split]:
    owners = None if groups is None else _group_codes(groups, data, labels)
    if train is not None and cv is not None:
        raise InputError("Pass either ", Name("cv"), " or ", Name("train"), ", not both.")
    cv = 5 if cv is None and train is None else cv
    if repeats > 1 and not isinstance(cv, Integral):
        raise InputError(
            Name("repeats"), " needs a number of folds; a splitter or a given split is used once."
        )
    pairs: _Pairs
    if train is not None:
        mask = np.asarray(per_sample(train, data, "train").tolist())
        if mask.dtype != bool:
            raise InputTypeError(
                Name("train"), " must hold True for each training sample and False for each test sample."
            )
        pairs = [(mask, ~mask)]
    elif isinstance(cv, Integral):
        pairs = _stratified(labels, whole_number("The number of folds", cv, 2), repeats, owners, seed)
    elif hasattr(cv, "get_n_splits"):
        pairs = _from_splitter(cv, labels, owners, seed)
    elif isinstance(cv, Iterable) and not isinstance(cv, str):
        pairs = cv
    else:
        raise InputTypeError(
            Name("cv"), f" must be a number of folds, a splitter or (train, test) pairs, not {cv!r}."
        )
    splits: list[Split] = []
    for pair in pairs:
        if len(splits) == MAX_SPLITS:
            raise InputError(f"That makes more than {MAX_SPLITS:,} splits. Use fewer folds or repeats.")
        splits.append(_checked(pair, labels, owners))
    if not splits:
        raise InputError(Name("cv"), " gives no splits. If it is a generator, it has been used up.")
    return splits


def pairs_of(design: Design) -> Positions | None:
    """Each sample's pair, if the batches are pairs: three or more of them, with one sample of a class at most.

    A sample resembles its partner of the other class, so a split that parts them scores below chance.
    """
    batches = design.batches
    paired = batches is not None and batches.groups.n_classes >= 3 and design.cell_sizes().max() == 1
    return batches.groups.codes if batches is not None and paired else None


def held_out(data: Data, labels: Groups, groups: Any, seed: int) -> list[Split]:
    """Splits from which to estimate an error rate: folds dealt several times for few samples, and fewer for many.

    Those that leave under two classes to train on are passed over, so a tiny study may get none.
    """
    owners = None if groups is None else _group_codes(groups, data, labels)
    units = labels.size if owners is None else len(np.unique(owners[labels.rows]))
    repeats = 3 if labels.size < _FEW_SAMPLES else 1
    splits, tested = [], 0
    for train, test in _stratified(labels, min(_FOLDS, units), repeats, owners, seed):
        split = Split(train & (labels.codes >= 0), test)
        # Groups may differ much in how hard they are, so every one of them is tested.
        if np.count_nonzero(labels.only(split.train).sizes) > 1 and (tested < _ENOUGH or owners is not None):
            splits.append(split)
            tested += int(test.sum())
    return splits


def _group_codes(groups: Any, data: Data, labels: Groups) -> Positions:
    import pandas as pd

    codes = pd.factorize(per_sample(groups, data, "groups"), sort=True)[0]
    if len(lacking := labels.rows[codes[labels.rows] < 0]):
        raise InputError(
            Name("groups"), f" has no value for {data.matrix.describe(0, lacking[0])}; give it one."
        )
    return codes


def _stratified(
    labels: Groups, n_folds: int, repeats: int, owners: Positions | None, seed: int
) -> Iterator[tuple[Mask, Mask]]:
    """Each class is shuffled and dealt to the folds in turn, so a class may be smaller than their number."""
    units, noun = (labels.rows, "labelled samples") if owners is None else (owners[labels.rows], "groups")
    if n_folds > (count := len(units if owners is None else np.unique(units))):
        raise InputError(f"There are {n_folds:,} folds, but only {count:,} {noun}. Use fewer folds.")
    rng = np.random.default_rng(seed)
    for _ in range(repeats):
        folds = np.full(len(labels.codes), -1)
        if owners is None:
            shuffled = rng.permutation(labels.rows)
            by_class = Groups(labels.codes[shuffled], labels.n_classes).order
            folds[shuffled[by_class]] = np.arange(count) % n_folds
        else:
            folds[labels.rows] = _deal_groups(labels, units, n_folds, rng)
        for fold in range(n_folds):
            yield folds != fold, folds == fold


def _deal_groups(labels: Groups, units: Positions, n_folds: int, rng: np.random.Generator) -> Positions:
    """Largest first, each group joins the fold that holds the least of its classes, else the smallest."""
    _, units = np.unique(units, return_inverse=True)
    sizes = np.bincount(units)
    members = np.split(labels.codes[labels.rows][np.argsort(units)], np.cumsum(sizes)[:-1])
    order = rng.permutation(len(sizes))
    held, filled = np.zeros((labels.n_classes, n_folds)), np.zeros(n_folds)
    folds = np.empty(len(sizes), dtype=int)
    for group in order[np.argsort(-np.log2(sizes[order]).astype(int), kind="stable")]:
        codes, counts = np.unique(members[group], return_counts=True)
        shares = counts / labels.sizes[codes]
        folds[group] = fold = np.lexsort((filled, shares @ held[codes]))[0]
        held[codes, fold] += shares
        filled[fold] += sizes[group]
    return folds[units]


def _from_splitter(splitter: Any, labels: Groups, owners: Positions | None, seed: int) -> _Pairs:
    if hasattr(splitter, "test_fold"):  # PredefinedSplit counts the samples without a label too
        return splitter.split()
    if getattr(splitter, "random_state", seed) is None:
        splitter = copy(splitter)
        splitter.random_state = seed
    rows = labels.rows
    pairs = splitter.split(
        np.zeros((len(rows), 1)), labels.codes[rows], None if owners is None else owners[rows]
    )
    return ((rows[train], rows[test]) for train, test in pairs)


def _checked(pair: Any, labels: Groups, owners: Positions | None) -> Split:
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise InputTypeError("Each item of cv must be a (train, test) pair. Pass a single mask as train=.")
    train, test = (_as_mask(rows, len(labels.codes)) & (labels.codes >= 0) for rows in pair)
    if (both := train & test).any():
        raise InputError(f"A split has sample {both.argmax()} in both its training and its test samples.")
    if not test.any():
        raise InputError("A split has no labelled test sample.")
    if np.count_nonzero(labels.only(train).sizes) < 2:
        raise InputError("A split has fewer than two classes among its training samples.")
    if owners is not None and np.isin(owners[test], owners[train]).any():
        raise InputError(
            "A split has one group in both its training and its test samples. "
            "Use a number of folds, or a splitter that heeds groups, such as GroupKFold."
        )
    return Split(train, test)


def _as_mask(rows: Any, n_samples: int) -> Mask:
    rows = np.asarray(to_host(rows))
    if rows.dtype == bool and rows.shape == (n_samples,):
        return rows
    mask = np.zeros(n_samples, dtype=bool)
    if rows.ndim == 1 and rows.dtype.kind in "iu":
        mask[rows[(rows >= 0) & (rows < n_samples)]] = True
    if mask.sum() != rows.size:
        raise InputError(
            f"Each side of a split must be distinct rows from 0 to {n_samples - 1:,}, or a mask."
        )
    return mask

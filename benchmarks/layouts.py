"""Containers and shapes that nothing was tuned on, and the memory that a call takes."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars as pl

import gpusel
from benchmarks.measuring import Row, race
from gpusel.bench.run import size_in_bytes
from gpusel.bench.workloads import WORKLOADS, Workload


def _with_classes(count):
    return lambda X, y: (X, np.random.default_rng(0).permutation(len(y)) % count)


def _as(convert):
    return lambda X, y: (convert(X), y)


def _counts(X):
    return type(X)((np.expm1(X.data).astype(np.int32), X.indices, X.indptr), X.shape)


VARIANTS = {
    "cohort": {
        "float64": _as(lambda X: X.astype(np.float64)),
        "int32 counts": _as(lambda X: X.astype(np.int32)),
        "int64 counts": _as(lambda X: X.astype(np.int64)),
        "Fortran order": _as(np.asfortranarray),
        "pandas frame": _as(pd.DataFrame),
        "pandas frame of separate columns": _as(lambda X: pd.concat(map(pd.Series, X.T), axis=1)),
        "polars frame": _as(pl.from_numpy),
        "2 classes": _with_classes(2),
        "2,000 classes": _with_classes(2000),
        "1,000,000 x 50": lambda X, y: Workload(1_000_000, 50, 10).make(),
        "30 x 500,000": lambda X, y: Workload(30, 500_000, 3).make(),
    },
    "cells": {
        "CSC": _as(lambda X: X.tocsc()),
        "float64": _as(lambda X: X.astype(np.float64)),
        "int32 counts": _as(_counts),
    },
}
_TUNED = {"method": "balanced_region", "normalize": None, "backend": "cpu"}
_STATISTICS_COUNT = ("2,000 classes", "30 x 500,000")
_STATISTICS_BYTES = 32
"""For each class and gene: four counts, a sum and a score."""


def layouts():
    """Other layouts: time per byte of `balanced_region`"""
    for name, variants in VARIANTS.items():
        X, y = WORKLOADS[name].make()
        for variant, convert in variants.items():
            other, labels = convert(X, y)
            is_frame = hasattr(other, "columns")
            size = X.nbytes if is_frame else size_in_bytes(other)
            size += (variant in _STATISTICS_COUNT) * _STATISTICS_BYTES * (labels.max() + 1) * other.shape[1]
            calls = [partial(gpusel.select, *data, **_TUNED) for data in [(other, labels), (X, y)]]
            ours, tuned = race(dict(enumerate(calls))).values()
            ratio = (ours / size) / (tuned / size_in_bytes(X))
            yield Row(
                variant if variant[0] in "13" else f"{name}: {variant}", name, ratio, "<=", 2, ours, tuned
            )
            del other, calls


def memory():
    """Extra memory: the peak of a call, results included"""
    for name in "cohort", "cells":
        X, y = WORKLOADS[name].make()
        X = abs(X)
        for job, options in [
            ("default method", {}),
            ("all nine", {"methods": "all"}),
            ('`normalize="log"`', {"normalize": "log"}),
            ("`numpy` backend", {"backend": "numpy"}),
        ]:
            call = partial(gpusel.score, X, y, **{"backend": "cpu", **options})
            call()
            tracemalloc.start()
            call()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            yield Row(f"{name}: {job}", f"X, {size_in_bytes(X) / 1e6:,.0f} MB", peak / 1e6, "<=", unit=" MB")
